"""Paths into a JSON tree: dotted text such as `cart.items.0.sku` or `cart.items[0]["sku"]`, or a tuple of keys."""

import json
import re
from collections.abc import Iterable
from typing import Any, TypeAlias

from msgspec import UNSET

from workbench.core.errors import StateError
from workbench.core.limits import MAX_DEPTH

Key: TypeAlias = str | int
Path: TypeAlias = tuple[Key, ...]
PathLike: TypeAlias = str | Path

_ESCAPE = r"\\[.\\\[=]"
_INDEX = r"(?:0|-?[1-9][0-9]{0,17})"
_SUBSCRIPT = rf"""\[(?:{_INDEX}|"(?:[^"\\]|\\.)*"|'[^']*')\]"""
# Brackets that hold anything else, or that do not end a key, are part of the key: `tags[]`, `[0-9]+`, `a[0]b`.
_SEGMENT = re.compile(rf"((?:{_ESCAPE}|[^.])*?)((?:{_SUBSCRIPT})*)(\.|\Z)", re.DOTALL)
_ASSIGNMENT = re.compile(rf"((?>(?:{_ESCAPE}|{_SUBSCRIPT}|[^=])+))=(.*)", re.DOTALL)
_NEEDS_ESCAPE = re.compile(rf"""[.\\=]|\[(?={_INDEX}\]|["'])""")


def parse_path(path: PathLike) -> Path:
    """Split text into keys; empty text is the root.

    A key follows a dot, or is a number or quoted text in brackets. A backslash escapes `.`, `[`, `=` or itself.
    """
    if isinstance(path, str):
        keys: Path = _split(path) if path else ()
    elif isinstance(path, tuple) and all(type(key) in (str, int) for key in path):
        keys = path
    else:
        raise StateError(f"A path is dotted text or a tuple of keys, not {path!r}")
    if len(keys) > MAX_DEPTH:
        raise StateError(f"The path is nested more than {MAX_DEPTH} deep")
    return keys


def _split(text: str) -> Path:
    plain = text.split(".")
    if "\\" not in text and "[" not in text and "" not in plain:
        return tuple(plain)
    keys: list[Key] = []
    for name, subscripts, dot in _SEGMENT.findall(text):
        if not (name or subscripts):
            raise StateError(f'The path {text!r} has an empty key; write that as [""], and a dot inside a key as \\.')
        if name:
            keys.append(re.sub(_ESCAPE, lambda escape: escape[0][1], name))
        keys += [_subscript_key(each[1:-1]) for each in re.findall(_SUBSCRIPT, subscripts, re.DOTALL)]
        if not dot:
            break
    return tuple(keys)


def _subscript_key(text: str) -> Key:
    """A JSON number or string. Other quoted text is taken as it stands."""
    try:
        key: Key = json.loads(text, strict=False)
    except ValueError:
        return text[1:-1]
    return key


def split_assignment(text: str) -> tuple[str, str] | None:
    """The two sides of `PATH=VALUE`, at the first `=` that is neither quoted nor escaped."""
    match = _ASSIGNMENT.fullmatch(text)
    return (match[1], match[2]) if match else None


def format_path(path: Iterable[Key]) -> str:
    """Text that `parse_path` reads as the same place.

    It escapes rather than quotes: a path is also offered as an ignore rule, where `["k=v"]` would match every k and v.
    """
    pieces = ("." + _NEEDS_ESCAPE.sub(_escaped, str(key)) if key != "" else '[""]' for key in path)
    return "".join(pieces).removeprefix(".")


def _escaped(match: re.Match[str]) -> str:
    return "\\" + match[0]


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
