"""Provider keys from the system keyring. They are never written to a file of ours."""

import json
import os

_ENTRY = ("workbench", "provider keys")


def _saved() -> dict[str, str]:
    import keyring

    return dict(json.loads(keyring.get_password(*_ENTRY) or "{}"))


def load_keys() -> None:
    """Put saved keys into the environment, under any that it already has."""
    from keyring.errors import KeyringError

    try:
        saved = _saved()
    except KeyringError:
        return
    for name, value in saved.items():
        os.environ.setdefault(name, value)


def save_key(name: str, value: str) -> bool:
    """Use a key for this run, and keep it in the keyring if there is one. Says whether it was kept."""
    import keyring
    from keyring.errors import KeyringError

    os.environ[name] = value
    try:
        keyring.set_password(*_ENTRY, json.dumps({**_saved(), name: value}))
    except KeyringError:
        return False
    return True
