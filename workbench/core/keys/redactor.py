"""Replacing known keys by references, and putting them back."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from workbench.core.changes import Change
from workbench.core.errors import WorkbenchError
from workbench.core.keys.finding import LONG, Key
from workbench.core.keys.masks import REFERENCE
from workbench.core.steps import Step
from workbench.core.values import clean_text, encode

T = TypeVar("T")
S = TypeVar("S", bound=Step)
_FIXED_WORDS = frozenset({"role", "wire", "origin", "finish", "scope", "source", "type", "masks"})


@lru_cache(maxsize=1024)
def _check(value: str) -> str:
    """Digits that tell whether a key is still the same. A short one could be guessed, so it gets too few to test by."""
    digest = hashlib.pbkdf2_hmac("sha256", value.encode(), b"workbench key", 10_000)
    return digest[: 4 if len(value) >= LONG else 2].hex()


def _spellings(value: str) -> set[str]:
    in_json = (json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    return {value, quote(value), quote(value, safe=""), *in_json}


def _rewrite(value: Any, leaf: Callable[[Any], Any]) -> Any:
    """A copy of a JSON value or a struct, with `leaf` applied to its texts, its keys and the numbers in its JSON."""
    match value:
        case dict():
            return {leaf(key): _rewrite(item, leaf) for key, item in value.items()}
        case list() | tuple():
            items = [_rewrite(item, leaf) for item in value]
            return tuple(items) if isinstance(value, tuple) else items
        case Change():
            path = tuple(leaf(key) if isinstance(key, str) else key for key in value.path)
            return Change(path, _rewrite(value.old, leaf), _rewrite(value.new, leaf))
        case msgspec.Struct():
            fields = msgspec.structs.asdict(value)
            free = [name for name, item in fields.items() if name not in _FIXED_WORDS and not isinstance(item, int)]
            return type(value)(**fields | {name: _rewrite(fields[name], leaf) for name in free})
        case _:
            return leaf(value) if type(value) in (str, int) else value


class Redactor:
    """The keys that a process knows. Each spelling of one (in a URL, inside JSON text) has its own reference."""

    def __init__(self, keys: Iterable[Key] = ()) -> None:
        self.keys: list[Key] = []
        self._names: dict[str, list[str]] = {}
        self._in_json: list[bytes] = []
        self.add(keys)

    def add(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if key.value and key not in self.keys:
                self.keys.append(key)
                name = re.sub(r"[^A-Za-z0-9_-]", "_", key.name).strip("-") or "key"
                spellings = _spellings(clean_text(key.value))
                self._in_json = [*self._in_json, *(encode(new)[1:-1] for new in spellings - self._names.keys())]
                # Replaced and not changed, since the thread that relays an agent's log reads it.
                self._names = self._names | {each: [*self._names.get(each, ()), name] for each in spellings}

    def occur_in(self, data: bytes) -> bool:
        """Whether JSON, as `encode` writes it, holds a key."""
        return any(spelling in data for spelling in self._in_json)

    def mask(self, text: str) -> str:
        """Text to show, with a reference for each key."""
        masked: str = self._mask_leaf(set(), b"", text)
        return masked

    def masked(self, value: T) -> T:
        """The same for a JSON value or a struct. Without a key in it, it is the very same object."""
        if not (self.keys and self.occur_in(encode(value))):
            return value
        copy: T = _rewrite(value, partial(self._mask_leaf, set(), b""))
        return copy

    def mask_error(self, error: WorkbenchError) -> None:
        error.args, error.traceback = (self.mask(str(error)),), self.mask(error.traceback)

    def conceal(self, step: S) -> S:
        """A step as it may be written: its keys are references, which its `masks` list."""
        if not (self.keys and self.occur_in(data := encode(step))):
            return step
        masks = set(step.masks)
        concealed: S = _rewrite(step, partial(self._mask_leaf, masks, data))
        return replace(concealed, masks=tuple(sorted(masks)))

    def _mask_leaf(self, masks: set[str], around: bytes, leaf: str | int) -> Any:
        """New references go into `masks`. None is used that `around` already holds as ordinary text."""

        def reference(value: str, suffix: str = "") -> str:
            name = self._names[value][0]
            while (text := f"[secret:{name}:{_check(value)}{suffix}]") not in masks and text.encode() in around:
                name += "-"
            masks.add(text)
            return text

        if isinstance(leaf, int):
            return reference(str(leaf), ":number") if str(leaf) in self._names else leaf
        present = sorted((value for value in self._names if value in leaf), key=len, reverse=True)
        if not present:
            return leaf
        pattern = "|".join(map(re.escape, [*masks, *present]))
        return re.sub(pattern, lambda match: reference(match[0]) if match[0] in present else match[0], leaf)

    def value_of(self, mask: str) -> str | None:
        """The key behind a reference. A long one is known again under any name."""
        if not (reference := REFERENCE.fullmatch(mask)):
            return None
        name, check = reference["name"].rstrip("-"), reference["check"]
        named = [value for value, names in self._names.items() if name in names]
        for candidates in (named, [value for value in self._names if len(value) >= LONG]):
            if matching := [value for value in candidates if _check(value) == check]:
                return matching[0] if len(matching) == 1 else None
        return None

    def reveal(self, step: S) -> S:
        """A stored step as running code is to see it. Its `masks` are left with what could not be put back."""
        known = {mask: value for mask in step.masks if (value := self.value_of(mask)) is not None}
        if not known:
            return step
        revealed: S = _rewrite(step, partial(_reveal_leaf, known))
        return replace(revealed, masks=tuple(mask for mask in step.masks if mask not in known))

    def unmask(self, value: T) -> T:
        """Text or JSON that was shown masked, as the user left it, with the keys back that are known here."""
        written = {match[0] for match in REFERENCE.finditer(encode(value).decode())}
        known = {mask: key for mask in written if (key := self.value_of(mask)) is not None}
        unmasked: T = _rewrite(value, partial(_reveal_leaf, known)) if known else value
        return unmasked

    def unfinished(self, text: str) -> str:
        """The longest end of a text that could be the start of a key."""
        longest = max(map(len, self._names), default=0)
        initials = {spelling[0] for spelling in self._names}
        ends = (text[start:] for start in range(max(len(text) - longest, 0), len(text)) if text[start] in initials)
        return next((end for end in ends if any(spelling.startswith(end) for spelling in self._names)), "")


def _reveal_leaf(known: dict[str, str], leaf: str | int) -> str | int:
    if isinstance(leaf, int):
        return leaf
    if leaf in known and leaf.endswith(":number]"):
        return int(known[leaf])
    return REFERENCE.sub(lambda match: known.get(match[0], match[0]), leaf)


def with_typed_references(step: S) -> S:
    """A step that the user wrote while looking at masked text, so that each reference in it is meant as one."""
    written = {match[0] for match in REFERENCE.finditer(encode(step).decode())}
    return replace(step, masks=tuple(sorted({*step.masks, *written}))) if written else step


class StreamMask:
    """Masks text that comes in pieces. What may be the start of a key is held back until the next piece tells."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor, self._held = redactor, ""

    def feed(self, piece: str) -> str:
        text = self._redactor.mask(self._held + piece)
        self._held = self._redactor.unfinished(text)
        return text.removesuffix(self._held)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held
