"""What masks look like, and refusing to hand one to running code."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from workbench.core.errors import MaskedValueError
from workbench.core.paths import Path, format_path
from workbench.core.values import encode

UNNAMED = "[secret]"
"""What format version 1 stored for any key."""
REFERENCE = re.compile(r"\[secret:(?P<name>[\w-]+):(?P<check>[0-9a-f]{4,8})(?P<number>:number)?\]", re.ASCII)
REDACTED = re.compile(r"\[redacted(?: \d+)?\]")
ANY_MASK = re.compile(rf"{REFERENCE.pattern}|{REDACTED.pattern}|{re.escape(UNNAMED)}", re.ASCII)


def masks_in(value: Any, masks: Collection[str]) -> list[str]:
    data = encode(value) if masks else b""
    return [mask for mask in sorted(masks) if mask.encode() in data]


def masked_paths(value: Any, masks: Collection[str], path: Path = ()) -> Iterator[Path]:
    """The leaves of a JSON value that hold a mask, or whose key does."""
    if not masks_in(value, masks):
        return
    if not isinstance(value, dict | list):
        yield path
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from [(*path, key)] if masks_in(key, masks) else masked_paths(item, masks, (*path, key))


def explain(mask: str) -> str:
    if reference := REFERENCE.fullmatch(mask):
        return f"the key {reference['name']}, which is not set here or has another value now"
    if mask == UNNAMED:
        return f"{mask}, which Workbench 0.1 stored in place of a key without noting which"
    return f"{mask}, where a value was masked for an export"


def require_unmasked(what: str, value: Any, masks: Collection[str]) -> None:
    """Raise if a JSON value that is about to go to running code holds any of these masks."""
    if found := masks_in(value, masks):
        path = format_path(next(masked_paths(value, found[:1])))
        remedy = "Set the key as it was, or edit that value" if REFERENCE.fullmatch(found[0]) else "Edit that value"
        raise MaskedValueError(f"{what} holds, at {path}, {explain(found[0])}. {remedy} to go on")
