"""The nodes of the state tree, made only as they are opened. A long container is split into ranges."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from workbench.core.paths import Key, Path
from workbench.core.values import encode

Matches: TypeAlias = "dict[Key, Matches] | None"
"""The children that a filter keeps, each with its own; None keeps all."""
RANGE = 100
_MOST_MATCHES = 300


class Node:
    """A value, or with `part` set, a range of its container's children. `name` tells it from its siblings."""

    __slots__ = ("children", "keys", "matches", "name", "parent", "part", "path", "row", "value")

    def __init__(self, parent: "Node | None", name: object, path: Path, value: Any, matches: Matches) -> None:
        self.parent, self.name, self.path, self.value, self.matches = parent, name, path, value, matches
        self.row = 0
        self.part: range | None = None
        self.keys: Sequence[Key] = ()
        self.children: list[Node] | None = None

    @property
    def size(self) -> int:
        if self.part is not None:
            return len(self.part)
        return len(self.value if self.matches is None else self.matches) if isinstance(self.value, dict | list) else 0

    @property
    def identity(self) -> tuple[Path, object]:
        return self.path, self.part and self.name

    def fresh_children(self) -> list["Node"]:
        if not self.size:
            return []
        if self.part is None:
            shown = self.value if self.matches is None else self.matches
            self.keys = range(len(shown)) if isinstance(shown, list) else list(shown)
        part = self.part or range(len(self.keys))
        if len(part) <= RANGE:
            keys = (self.keys[place] for place in part)
            return [
                Node(self, key, (*self.path, key), self.value[key], self.matches and self.matches[key]) for key in keys
            ]
        width = RANGE
        while width * RANGE < len(part):
            width *= RANGE
        return [self._range(part[start : start + width], width) for start in range(0, len(part), width)]

    def _range(self, part: range, width: int) -> "Node":
        node = Node(self, (part.start, width), self.path, self.value, self.matches)
        node.part, node.keys = part, self.keys
        return node

    def holds(self, key: Key) -> bool:
        return self.name == key if self.part is None else key in self.keys[self.part.start : self.part.stop]


def find_matches(tree: Any, text: str) -> Matches:
    """The keys and values that hold the text, with the containers that lead to them."""
    wanted = text.casefold()
    spelled = encode(wanted)[1:-1].decode()
    found = 0

    def search(value: Any) -> Matches:
        nonlocal found
        kept: dict[Key, Matches] = {}
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if found >= _MOST_MATCHES:
                break
            inside = wanted in item.casefold() if isinstance(item, str) else spelled in encode(item).decode().casefold()
            if (isinstance(key, str) and wanted in key.casefold()) or (inside and not isinstance(item, dict | list)):
                kept[key] = None
                found += 1
            elif inside and (below := search(item)):
                kept[key] = below
        return kept

    return search(tree) if text else None
