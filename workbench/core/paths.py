"""Paths into a JSON tree: dotted text such as `cart.items.0.sku`, or a tuple of keys."""

import re
from collections.abc import Iterable
from typing import Any, TypeAlias

from msgspec import UNSET

from workbench.core.errors import StateError
from workbench.core.limits import MAX_DEPTH

Key: TypeAlias = str | int
Path: TypeAlias = tuple[Key, ...]
PathLike: TypeAlias = str | Path

_TOKEN = re.compile(r"\\([.\\])|(\.)|(.)", re.DOTALL)


def parse_path(path: PathLike) -> Path:
    """Split dotted text into keys. A backslash escapes a dot or a backslash; empty text is the root."""
    if isinstance(path, str):
        keys: Path = _split(path) if path else ()
        if "" in keys:
            raise StateError(f"The path {path!r} has an empty key; write a dot inside a key as \\.")
    elif isinstance(path, tuple) and all(type(key) in (str, int) for key in path):
        keys = path
    else:
        raise StateError(f"A path is dotted text or a tuple of keys, not {path!r}")
    if len(keys) > MAX_DEPTH:
        raise StateError(f"The path is nested more than {MAX_DEPTH} deep")
    return keys


def _split(text: str) -> Path:
    if "\\" not in text:
        return tuple(text.split("."))
    keys = [""]
    for escaped, dot, plain in _TOKEN.findall(text):
        if dot:
            keys.append("")
        else:
            keys[-1] += escaped or plain
    return tuple(keys)


def format_path(path: Iterable[Key]) -> str:
    return ".".join(str(key).replace("\\", "\\\\").replace(".", "\\.") for key in path)


def as_index(key: Key) -> int | None:
    """The list position that a key names, if it names one."""
    if isinstance(key, int):
        return key if key >= 0 else None
    return int(key) if key.isascii() and key.isdigit() and len(key) < 19 else None


def lookup(tree: Any, path: Path) -> Any:
    """The value at a path, or UNSET where there is none."""
    for key in path:
        if isinstance(tree, dict):
            tree = tree.get(str(key), UNSET)
        elif isinstance(tree, list) and (index := as_index(key)) is not None and index < len(tree):
            tree = tree[index]
        else:
            return UNSET
    return tree


def is_under(path: Path, ancestor: Path) -> bool:
    """Whether a path is at or below another."""
    start = path[: len(ancestor)]
    return start == ancestor or list(map(str, start)) == list(map(str, ancestor))


def overlaps(a: Path, b: Path) -> bool:
    return is_under(a, b) or is_under(b, a)
