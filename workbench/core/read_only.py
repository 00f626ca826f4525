"""The state as the user's code gets it: read-only copies, made level by level as they are read.

A frozen list is not enough, since C code such as `heapq` writes into a list without asking it. Here such a write
lands in a copy, which no journal shares.
"""

import operator
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from workbench.core.paths import Path, format_path, lookup
from workbench.core.values import READ_ONLY, FrozenDict, FrozenList, Tree, same


class _DictCopy(FrozenDict):
    """`_baseline` is what it held when it was made or last written. A child is copied when it is first read."""

    __slots__ = ("__weakref__", "_baseline", "_has_children", "_place", "_source")
    _baseline: Tree
    _has_children: bool
    _place: "_Place"
    _source: Tree | None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """`dataclasses.asdict` and its like rebuild a container by calling its type."""
        return FrozenDict(*args, **kwargs)

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if type(value) in _SHARED and value is self._baseline.get(key):
            if not self._has_children:  # Until now the baseline was the shared source itself.
                self._baseline, self._has_children = dict(self._baseline), True
            value = self._baseline[key] = self._place.child(key).copy_of(value)
            dict.__setitem__(self, key, value)
        return value

    def __iter__(self) -> Iterator[str]:
        """Overriding this makes `dict(x)`, `{**x}`, `x | y` and `x.copy()` read through `__getitem__`."""
        return super().__iter__()

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 (this is `get`)

    def values(self) -> Any:
        self._copy_children()
        return super().values()

    def items(self) -> Any:
        self._copy_children()
        return super().items()

    def _copy_children(self) -> None:
        for key, value in super().items():
            if type(value) in _SHARED:
                self[key]

    def _contents(self) -> Tree:
        return dict(super().items())

    def _changed(self) -> bool:
        baseline = self._baseline
        return list(self) != list(baseline) or any(map(operator.is_not, super().values(), baseline.values()))


class _ListCopy(FrozenList):
    """Its items are copied with it, since `heappop`, slices and `+` take them without asking."""

    __slots__ = ("__weakref__", "_baseline", "_place", "_source")
    _baseline: list[Any]
    _place: "_Place"
    _source: list[Any] | None

    def __new__(cls, *args: Any) -> Any:
        return FrozenList(*args)

    def _contents(self) -> list[Any]:
        return self.copy()

    def _changed(self) -> bool:
        return len(self) != len(self._baseline) or any(map(operator.is_not, self, self._baseline))


_Copy: TypeAlias = _DictCopy | _ListCopy
Written: TypeAlias = list[tuple[_Copy, Any]]
# A state that was loaded from the store is frozen only at its top.
_SHARED = frozenset({FrozenDict, FrozenList, dict, list})


def _needs_copy(item: Any) -> bool:
    """A frozen object that holds no list, as most rows of a long list are, is safe to share."""
    if type(item) is FrozenDict:
        return not _SHARED.isdisjoint(map(type, item.values()))
    return type(item) in _SHARED


class _Place:
    """A path, with the copies that have been made of the values at it."""

    __slots__ = ("children", "copies", "path")

    def __init__(self, path: tuple[str, ...] = ()) -> None:
        self.path = path
        self.copies: list[_Copy] = []
        self.children: dict[str, _Place] = {}

    def child(self, key: str) -> "_Place":
        return self.children.get(key) or self.children.setdefault(key, _Place((*self.path, key)))

    def copy_of(self, source: Any) -> Any:
        """One value has one copy, so a write elsewhere in the state does not drop a change that is still to come."""
        for earlier in self.copies:
            if earlier._source is source:
                return earlier
        self.copies.append(copy := self._new_copy(source))
        return copy

    def _new_copy(self, source: Any) -> Any:
        copy: Any
        if isinstance(source, dict):
            copy, baseline = dict.__new__(_DictCopy), source
            dict.update(copy, source)
            copy._has_children = False
        else:
            copy, baseline = list.__new__(_ListCopy), self._copy_items(source)
            list.extend(copy, baseline)
        copy._place, copy._source, copy._baseline = self, source, baseline
        return copy

    def _copy_items(self, items: list[Any]) -> Any:
        if _SHARED.isdisjoint(map(type, items)):
            return items
        return [self.child(str(n)).copy_of(item) if _needs_copy(item) else item for n, item in enumerate(items)]

    def above(self, path: Path) -> Iterator["_Place"]:
        place = self
        for key in path:
            yield place
            if str(key) not in place.children:
                return
            place = place.children[str(key)]

    def under(self, path: Path = ()) -> list["_Place"]:
        """The place at a path and all below it, parents first."""
        if path:
            child = self.children.get(str(path[0]))
            return child.under(path[1:]) if child else []
        places = [self]
        for place in places:
            places += place.children.values()
        return places

    def forget_unreachable(self) -> None:
        """An unchanged copy that nothing else holds can never change, and a tool may write thousands of times."""
        changed = [copy for copy in self.copies if copy._changed()]
        references = list(map(weakref.ref, self.copies))
        self.copies = changed  # Holds them while the rest are let go.
        self.copies = [copy for reference in references if (copy := reference()) is not None]


class _Untracked(_Place):
    """Stands for every path where nobody will ask what changed, which makes a long list much cheaper to copy."""

    def child(self, key: str) -> _Place:
        return self

    def copy_of(self, source: Any) -> Any:
        return self._new_copy(source)


def read_only(state: Tree) -> Tree:
    """A copy for code that has no way to write the state."""
    copy: Tree = _Untracked().copy_of(state)
    return copy


class Copies:
    """The copies that one tool call was handed, so that a change made in place is either written or reported."""

    def __init__(self) -> None:
        self._root = _Place()

    @property
    def any_made(self) -> bool:
        return bool(self._root.copies or self._root.children)

    def of(self, state: Tree) -> Tree:
        copy: Tree = self._root.copy_of(state)
        return copy

    def written_by(self, paths: Iterable[Path], values: Iterable[Any]) -> Written:
        """The changed copies that a write replaces or holds, each with its present contents."""
        if not self.any_made:
            return []
        replaced = [copy for path in paths for place in self._root.under(path) for copy in place.copies]
        return [(copy, copy._contents()) for copy in (*replaced, *_copies_in(values)) if copy._changed()]

    def accept(self, written: Written) -> None:
        """Count these changes as stored. The copies, and those above them, no longer stand for their sources."""
        for copy, contents in written:
            copy._baseline, copy._source = contents, None
            for place in self._root.above(copy._place.path):
                for holder in place.copies:
                    holder._source = None

    def forget_outdated(self, paths: Iterable[Path]) -> None:
        if not self.any_made:
            return
        places = (place for path in paths for place in (*self._root.above(path), *self._root.under(path)))
        for place in dict.fromkeys(places):
            place.forget_unreachable()

    def refuse_unwritten(self, state: Tree) -> None:
        changed = [copy for place in self._root.under() for copy in place.copies if copy._changed()]
        for copy in changed:
            if not same(copy, lookup(state, copy._place.path)):
                name = format_path(copy._place.path) or "The state"
                raise TypeError(f"{name} was changed in place, and the change was not stored. {READ_ONLY}")


def _copies_in(values: Iterable[Any]) -> Iterator[_Copy]:
    for value in values:
        if isinstance(value, _Copy):
            yield value
        if isinstance(value, dict | list | tuple) and type(value) not in (FrozenDict, FrozenList):
            yield from _copies_in(dict.values(value) if isinstance(value, dict) else value)
