"""The state at any step: the nearest snapshot plus the changes since."""

from dataclasses import dataclass

import msgspec

from workbench.core.changes import apply_changes
from workbench.core.steps import Started, StateChanged, decode_step
from workbench.core.values import EMPTY, Tree, encode
from workbench.store.lineage import Lineage

# A snapshot is due once the changes since the last one weigh a quarter of it. That bounds a seek by the size of
# the state, and the snapshots by four times the changes.
_SHARE = 4
_LEAST_BYTES = 6144


@dataclass(frozen=True, slots=True)
class Trees:
    """Shared between readers: never change these."""

    number: int
    state: Tree
    metadata: Tree


class States:
    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._base = self._latest = Trees(-1, EMPTY, EMPTY)

    def at(self, number: int) -> Trees:
        if number != self._latest.number:
            nearest = self._nearest_snapshot(number)
            start = self._latest if nearest <= self._latest.number <= number else self._snapshot(nearest)
            steps = self._lineage.steps(start.number + 1, number, kinds=["state"])
            trees = {"state": start.state, "metadata": start.metadata}
            for scope, tree in trees.items():
                changes = (c for s in steps if isinstance(s, StateChanged) and s.scope == scope for c in s.changes)
                trees[scope] = apply_changes(tree, changes)
            self._latest = Trees(number, **trees)
        return self._latest

    def _nearest_snapshot(self, number: int) -> int:
        rows = self._lineage.select("number", 0, number, table="snapshots", backwards=True, limit=1)
        return int(rows[0][0]) if rows else 0

    def _snapshot(self, number: int) -> Trees:
        if number != self._base.number:
            body = self._lineage.select("body", number, number, table="snapshots" if number else "steps")[0][0]
            if number:
                self._base = Trees(number, *msgspec.json.decode(body))
            elif isinstance(start := decode_step(body), Started):
                self._base = Trees(0, start.state, start.metadata)
        return self._base

    def allowance(self, number: int) -> int:
        """How many more bytes of changes may follow a step before a snapshot is due."""
        nearest = self._nearest_snapshot(number)
        size = self._lineage.select("length(body)", nearest, nearest, table="snapshots" if nearest else "steps")[0][0]
        since = self._lineage.select("length(body)", nearest + 1, number, kinds=["state"])
        return int(max(size // _SHARE, _LEAST_BYTES) - sum(length for (length,) in since))

    def take_snapshot(self, branch: int, number: int) -> None:
        trees = self.at(number)
        self._lineage.db.run(
            "INSERT INTO snapshots VALUES (?, ?, ?)", (branch, number, encode([trees.state, trees.metadata]))
        )
