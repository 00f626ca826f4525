"""The user's edits of state and metadata."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import UNSET, Struct

from workbench.core.changes import Change, inverse, plan, redo
from workbench.core.errors import StateError
from workbench.core.keys.redactor import Redactor, with_typed_references
from workbench.core.paths import Path, PathLike, format_path, lookup, parse_path
from workbench.core.steps import USER, Scope, Started, StateChanged
from workbench.core.values import Tree, freeze
from workbench.core.view import View
from workbench.debugger import forks
from workbench.store import Branch


class Edit(Struct, frozen=True):
    """Worked out against a tree only when it applies, which during a turn is at the next gate."""

    changes: Callable[[Tree], tuple[Change, ...]]
    scope: Scope = "state"

    @classmethod
    def setting(cls, updates: Iterable[tuple[PathLike, Any]], scope: Scope = "state") -> "Edit":
        """Set each path in turn; the value UNSET deletes it."""
        wanted = list(updates)
        return cls(lambda tree: plan(tree, wanted), scope)

    @classmethod
    def renaming(cls, path: Path, key: str, scope: Scope = "state") -> "Edit":
        def changes(tree: Tree) -> tuple[Change, ...]:
            target = (*path[:-1], key)
            if target != path and lookup(tree, target) is not UNSET:
                raise StateError(f"{format_path(target)} already exists")
            return plan(tree, [(path, UNSET), (target, lookup(tree, path))]) if target != path else ()

        return cls(changes, scope)

    @classmethod
    def undoing(cls, step: StateChanged) -> "Edit":
        return cls(lambda tree: redo(tree, inverse(step.changes)), step.scope)

    def step(self, tree: Tree) -> StateChanged | None:
        changes = self.changes(tree)
        return StateChanged(changes=changes, scope=self.scope, by=USER, origin="edited") if changes else None


def live_step(edit: Edit, view: View, redactor: Redactor) -> StateChanged | None:
    """The step for a running conversation, whose state has its keys where the user was shown references."""
    step = edit.step(freeze(redactor.masked(getattr(view, edit.scope))))
    return step and redactor.reveal(with_typed_references(redactor.conceal(step)))


def must_exist(tree: Tree, path: PathLike) -> Any:
    if (value := lookup(tree, parse_path(path))) is UNSET:
        raise StateError(f"The state has nothing at {format_path(parse_path(path))}")
    return value


def edit_stored(branch: Branch, edit: Edit, at: int | None = None) -> tuple[Branch, StateChanged | None]:
    """At the head an edit is appended; earlier it forks. Returns the branch that has it, and its step."""
    with branch.transaction():
        if not branch.length:
            branch.append([Started()])
        at = branch.head if at is None else forks.call_end(branch, at)
        step = edit.step(getattr(branch.trees(at), edit.scope))
        if step is None:
            return branch, None
        if at < branch.head:
            branch = branch.fork(at, f"{step.changes[0].path[-1]} edited"[:60])
        forks.append_edit(branch, step)
    return branch, step
