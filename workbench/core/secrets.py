"""Keep keys out of what is written: the ones known by value, and well-known shapes in exports."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from workbench.core.values import encode

MASK = "[secret]"
MIN_LENGTH = 16

_SECRET_NAME = re.compile(
    r"(api|access|secret|private|subscription)[-_]?key|(^|[-_])(key|token|secret|password|passwd|pat|auth)s?($|[-_])"
    r"|authorization|credential|cookie|(?-i:[a-z](Key|Token|Secret|Password)$)",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"[-_](path|file|dir|sock|url|uri|endpoint|name|id|env)$", re.IGNORECASE)
_IN_URL = re.compile(r"://(?:[^/:@\s]*:)?([^/@\s]+)@|[?&][\w-]*(?:key|token|secret|sig|auth)\w*=([^&#\s]+)", re.I)


def find_secrets(settings: Any, name: str = "") -> Iterator[str]:
    """The keys in an environment, headers, options or server settings: by their names, and inside URLs."""
    if isinstance(settings, Mapping):
        for key, value in settings.items():
            yield from find_secrets(value, str(key))
    elif isinstance(settings, list | tuple):
        for before, item in zip([name, *settings], settings, strict=False):
            flag, equals, value = str(item).partition("=")
            if equals and flag.startswith("-"):
                yield from find_secrets(value, flag)
            yield from find_secrets(item, before if isinstance(before, str) and before.startswith("-") else name)
    elif isinstance(settings, str):
        found = [unquote(user or query) for user, query in _IN_URL.findall(settings)]
        if _SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name):
            found.append(re.sub(r"^(Bearer|Basic|Token)\s+", "", settings.strip(), flags=re.IGNORECASE))
        yield from (secret for secret in found if len(secret) >= MIN_LENGTH)


class Secrets:
    """Keys known by value."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values: set[str] = set()
        self._spellings: list[bytes] = []
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        if new := {value for value in values if len(value) >= MIN_LENGTH} - self.values:
            self.values |= new
            plain = {
                encode(form)[1:-1] for value in self.values for form in (value, quote(value, safe="", errors="ignore"))
            }
            nested = {encode(spelling.decode())[1:-1] for spelling in plain}
            self._spellings = sorted(plain | nested, key=len, reverse=True)

    def mask_json(self, data: bytes) -> bytes:
        for spelling in self._spellings:
            data = data.replace(spelling, MASK.encode())
        return data

    def mask(self, text: str) -> str:
        for value in sorted(self.values, key=len, reverse=True):
            text = text.replace(value, MASK)
        return text
