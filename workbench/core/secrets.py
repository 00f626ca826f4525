"""Keep keys out of what is written: the ones known by value, and well-known shapes in exports."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import msgspec

from workbench.core.errors import WorkbenchError
from workbench.core.values import clean_text, encode

T = TypeVar("T")

MASK = "[secret]"
MIN_LENGTH = 16

_SECRET_NAME = re.compile(
    r"(api|access|secret|private|subscription)[-_]?key|(^|[-_])(key|token|secret|pass(word|wd|phrase)?|pat|auth)s?($|[-_])"
    r"|authorization|credential|cookie|password|_pwd$|(?-i:[a-z](Key|Token|Secret|Password)$)",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"[-_](path|file|dir|sock|url|uri|endpoint|name|id|env)$", re.IGNORECASE)
_USER_INFO = re.compile(r"://([^/@\s]+)@")
_IN_QUERY = re.compile(r"[?&][\w-]*(?:key|token|secret|sig|auth|password)\w*=([^&#\s]+)", re.IGNORECASE)
_SCHEME = r"(?i:(?:Bearer|Basic|Token)\s+)?"
# A setting inside a value: `--api-key=…`, `-e API_KEY=…`, `--header "Authorization: Bearer …"`.
_PAIR = re.compile(rf"(?<![^,;=])\s*([\w-]+)[:=](?=\s*({_SCHEME}[^\s,;]+)(?:$|[,;]))")
_JSON_VALUE = re.compile(rb'"(?>(?:[^"\\]++|\\.)*)"|-?\d[\d.eE+-]*')


def find_secrets(settings: Any, name: str = "") -> Iterator[str]:
    """The keys in an environment, headers, options or server settings: by their names, and inside URLs."""
    if isinstance(settings, Mapping):
        for key, value in settings.items():
            yield from find_secrets(value, str(key))
    elif isinstance(settings, list | tuple):
        for before, item in zip([name, *settings], settings, strict=False):
            yield from find_secrets(item, before if isinstance(before, str) and before.startswith("-") else name)
    elif isinstance(settings, str):
        named = [(name, settings), *_PAIR.findall(settings)]
        found = [re.sub(f"^{_SCHEME}", "", value.strip()) for key, value in named if _is_secret(key)]
        yield from (secret for secret in dict.fromkeys([*found, *_in_urls(settings)]) if len(secret) >= MIN_LENGTH)


def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NAMES_A_PLACE.search(name)


def _in_urls(text: str) -> Iterator[str]:
    for value in _IN_QUERY.findall(text):
        yield from (unquote(value), value)
    for login in _USER_INFO.findall(text):
        if len(password := login.split(":", 1)[-1]) >= MIN_LENGTH:
            header = base64.b64encode(clean_text(unquote(login)).encode()).decode()  # What a client makes of it.
            yield from (unquote(password), password, header)


class Secrets:
    """Keys known by value."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values: set[str] = set()
        self._spellings: list[str] = []
        self._in_json: list[bytes] = []
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        if new := {value for value in values if len(value) >= MIN_LENGTH} - self.values:
            self.values |= new
            spellings = {
                form
                for value in map(clean_text, self.values)
                for form in (value, quote(value), quote(value, safe=""), json.dumps(value, ensure_ascii=False)[1:-1])
            }
            self._spellings = sorted(spellings, key=len, reverse=True)
            self._in_json = [encode(spelling)[1:-1] for spelling in spellings]

    def mask(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    def mask_error(self, error: WorkbenchError) -> None:
        error.args, error.traceback = (self.mask(str(error)),), self.mask(error.traceback)

    def unfinished(self, text: str) -> str:
        """The longest end of a text that could be the start of a key."""
        longest = max(map(len, self._spellings), default=0)
        initials = {spelling[0] for spelling in self._spellings}
        ends = (text[start:] for start in range(max(len(text) - longest, 0), len(text)) if text[start] in initials)
        return next((end for end in ends if any(spelling.startswith(end) for spelling in self._spellings)), "")

    def mask_json(self, data: bytes) -> bytes:
        """JSON as `encode` writes it, still valid afterwards. Without a key in it, it is the very same object."""
        return _JSON_VALUE.sub(self._mask_match, data) if self._occur_in(data) else data

    def masked(self, value: T) -> T:
        """A struct without these keys."""
        data = encode(value) if self.values else b""
        return msgspec.json.decode(self.mask_json(data), type=type(value)) if self._occur_in(data) else value

    def _occur_in(self, data: bytes) -> bool:
        return any(spelling in data for spelling in self._in_json)

    def _mask_match(self, match: re.Match[bytes]) -> bytes:
        token = match[0]
        if not self._occur_in(token):
            return token
        return encode(self.mask(json.loads(token) if token.startswith(b'"') else token.decode()))


class StreamMask:
    """Masks text that comes in pieces. What may be the start of a key is held back until the next piece tells."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._held = secrets, ""

    def feed(self, piece: str) -> str:
        text = self._secrets.mask(self._held + piece)
        self._held = self._secrets.unfinished(text)
        return text.removesuffix(self._held)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held
