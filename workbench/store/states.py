"""The state at any step: the nearest snapshot plus the changes since."""

from collections.abc import Callable

import msgspec

from workbench.core.changes import apply_changes
from workbench.core.steps import Started, StateChanged
from workbench.core.values import EMPTY, Tree, encode
from workbench.store.lineage import Lineage

# A snapshot is due once the changes since the last one weigh a quarter of it. That bounds a seek by the size of
# the state, and the snapshots by four times the changes.
_SHARE = 4
_LEAST_BYTES = 6144


class Trees(msgspec.Struct, frozen=True):
    """Shared between readers: never change these."""

    number: int
    state: Tree
    metadata: Tree


_NOTHING = Trees(-1, EMPTY, EMPTY)


class States:
    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._latest, self._rollbacks = _NOTHING, lineage.db.rollbacks

    def at(self, number: int) -> Trees:
        if self._rollbacks != self._lineage.db.rollbacks:
            self._latest, self._rollbacks = _NOTHING, self._lineage.db.rollbacks
        if number != self._latest.number:
            self._latest = self._shared(number, self._seek)
        return self._latest

    def _shared(self, number: int, make: Callable[[int], Trees]) -> Trees:
        """A large state takes a while to decode, so what one branch has read serves its forks too."""
        recent, key = self._lineage.db.trees, (self._lineage.owner(number), number)
        recent.put(key, trees := recent.get(key) or make(number))
        return trees

    def _seek(self, number: int) -> Trees:
        nearest = self._nearest_snapshot(number)
        start = self._latest if nearest <= self._latest.number <= number else self._shared(nearest, self._snapshot)
        steps = self._lineage.steps(start.number + 1, number, kinds=["state"])
        trees = {"state": start.state, "metadata": start.metadata}
        for scope, tree in trees.items():
            changes = (c for s in steps if isinstance(s, StateChanged) and s.scope == scope for c in s.changes)
            trees[scope] = apply_changes(tree, changes)
        return Trees(number, **trees)

    def _nearest_snapshot(self, number: int) -> int:
        rows = self._lineage.select("number", 0, number, table="snapshots", backwards=True, limit=1)
        return int(rows[0][0]) if rows else 0

    def _snapshot(self, number: int) -> Trees:
        if number:
            return Trees(
                number, *msgspec.json.decode(self._lineage.select("body", number, number, table="snapshots")[0][0])
            )
        start = self._lineage.step(0)
        return Trees(0, start.state, start.metadata) if isinstance(start, Started) else Trees(0, EMPTY, EMPTY)

    def allowance(self, number: int) -> int:
        """How many more bytes of changes may follow a step before a snapshot is due."""
        nearest = self._nearest_snapshot(number)
        size = self._lineage.select("length(body)", nearest, nearest, table="snapshots" if nearest else "steps")[0][0]
        since = self._lineage.select("length(body)", nearest + 1, number, kinds=["state"])
        return _allowance(size) - sum(int(length) for (length,) in since)

    def take_snapshot(self, branch: int, number: int) -> int:
        """Returns the allowance after it."""
        trees = self.at(number)
        body = encode([trees.state, trees.metadata])
        self._lineage.db.run("INSERT INTO snapshots VALUES (?, ?, ?)", (branch, number, body))
        return _allowance(len(body))


def _allowance(snapshot_bytes: int) -> int:
    return max(snapshot_bytes // _SHARE, _LEAST_BYTES)
