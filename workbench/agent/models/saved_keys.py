"""Provider keys from the system keyring. They are never written to a file of ours.

One entry holds them all as a JSON object. Where that is too long, the entry lists the entries that hold its parts.
"""

import json
import os
import uuid
from contextlib import suppress

_SERVICE, _USER = "workbench", "provider keys"
# Windows allows an entry 2,560 bytes, and keyring writes UTF-16. `json.dumps` gives ASCII, so two bytes a character.
_ENTRY_LENGTH = 1280


def _read() -> tuple[dict[str, str], list[str]]:
    """The saved keys, and the services of the entries that hold their parts."""
    import keyring

    head = json.loads(keyring.get_password(_SERVICE, _USER) or "{}")
    if isinstance(head, dict):
        return head, []
    parts = [keyring.get_password(service, _USER) or "" for service in head]
    # A part that was deleted by hand must not stop agents from loading, or keys from being saved again.
    return json.loads("".join(parts)) if all(parts) else {}, head


def _write(keys: dict[str, str], old_parts: list[str]) -> None:
    """New parts get new names and the list is written last, so a save that fails leaves the old keys whole."""
    import keyring

    text = json.dumps(keys)
    pieces = [text[start : start + _ENTRY_LENGTH] for start in range(0, len(text), _ENTRY_LENGTH)]
    # A service for each part, since on Windows the users of one service leave copies of each other behind.
    parts = {f"{_SERVICE} {uuid.uuid4().hex[:8]}": piece for piece in pieces} if len(pieces) > 1 else {}
    unused = list(parts)
    try:
        for service, piece in parts.items():
            keyring.set_password(service, _USER, piece)
        keyring.set_password(_SERVICE, _USER, json.dumps(list(parts)) if parts else text)
        unused = old_parts
    finally:
        for service in unused:
            with suppress(keyring.errors.KeyringError):
                keyring.delete_password(service, _USER)


def load_keys() -> None:
    """Put saved keys into the environment, under any that it already has."""
    from keyring.errors import KeyringError

    try:
        saved, _ = _read()
    except KeyringError:
        return
    for name, value in saved.items():
        os.environ.setdefault(name, value)


def save_key(name: str, value: str) -> bool:
    """Use a key for this run, and keep it in the keyring if there is one. Says whether it was kept."""
    from keyring.errors import KeyringError

    os.environ[name] = value
    try:
        saved, parts = _read()
        _write({**saved, name: value}, parts)
    except KeyringError:
        return False
    return True
