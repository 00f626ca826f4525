"""One branch of a recording on its own, without what the user edited out of it."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from msgspec import UNSET
from msgspec.structs import replace

from workbench.core.calls import moved
from workbench.core.changes import Change
from workbench.core.messages import ToolCall
from workbench.core.paths import Path, lookup
from workbench.core.recording import BranchRecord, Recording
from workbench.core.steps import ModelReplied, Remark, Started, StateChanged, Step, ToolFinished, ToolStarted
from workbench.core.view import View

EDITED_OUT = "[edited out]"

# A value with the keys that lead to it. List positions are left out, since they shift as a list changes.
_Leaf: TypeAlias = tuple[Path, type, Any]


def flatten(recording: Recording) -> Recording:
    steps = _without_old_values(_with_new_arguments(recording.lineage()))
    kept = [step for step in steps if not (isinstance(step, Remark) and step.origin == "edited")]
    numbers = {step.number: number for number, step in enumerate(kept)}
    notes = {numbers[number]: note for number, note in lineage_notes(recording).items() if number in numbers}
    name = recording.branches[recording.focus].name
    branch = BranchRecord(name=name, notes=notes, steps=[_renumbered(step, numbers) for step in kept])
    return replace(recording, focus=0, branches=[branch])


def lineage_notes(recording: Recording) -> dict[int, str]:
    """The notes on the steps of the branch in focus, those that it shares with its ancestors included."""
    branch = recording.branches[recording.focus]
    notes, upto = dict(branch.notes), branch.at
    while branch.parent is not None:
        branch = recording.branches[branch.parent]
        notes = {number: note for number, note in branch.notes.items() if number <= upto} | notes
        upto = min(upto, branch.at)
    return notes


def _renumbered(step: Step, numbers: dict[int, int]) -> Step:
    step = moved(step, numbers)
    return replace(step, original=None) if isinstance(step, ModelReplied | ToolFinished) else step


def _with_new_arguments(steps: list[Step]) -> list[Step]:
    """Where the user changed a call's arguments, put them in the reply that made the call."""
    made_in: dict[str, tuple[int, ModelReplied]] = {}
    for index, step in enumerate(steps):
        if isinstance(step, ModelReplied):
            made_in |= {call.id: (index, step) for call in step.message.tool_calls}
        elif isinstance(step, ToolStarted) and step.args is not None and step.call_id in made_in:
            place, reply = made_in[step.call_id]
            parts = tuple(
                part.with_args(step.args) if isinstance(part, ToolCall) and part.id == step.call_id else part
                for part in reply.message.parts
            )
            steps[place] = reply = replace(reply, message=replace(reply.message, parts=parts))
            made_in |= {call.id: (place, reply) for call in reply.message.tool_calls}
            steps[index] = replace(step, args=None)
    return steps


def _without_old_values(steps: list[Step]) -> list[Step]:
    """Blank each state value that an edit replaced or deleted, in the edit and in all the steps before it."""
    removed: dict[int, set[_Leaf]] = {}
    view = View()
    for step in steps:
        view = view.after(step)
        if isinstance(step, StateChanged) and step.origin == "edited":
            removed[step.number] = _removed(step, {step.scope: getattr(view, step.scope)})
    gone: set[_Leaf] = set()
    for index, step in reversed(list(enumerate(steps))):
        if isinstance(step, StateChanged) and (gone or step.number in removed):
            new = [_blanked(change.new, _keys(step, change), gone) for change in step.changes]
            gone |= removed.get(step.number, set())
            old = [_blanked(change.old, _keys(step, change), gone) for change in step.changes]
            steps[index] = replace(step, changes=tuple(map(Change, (change.path for change in step.changes), old, new)))
        elif isinstance(step, Started):
            state, metadata = _blanked(step.state, ("state",), gone), _blanked(step.metadata, ("metadata",), gone)
            steps[index] = replace(step, state=state, metadata=metadata)
    return steps


def _removed(edit: StateChanged, after: dict[str, Any]) -> set[_Leaf]:
    removed: set[_Leaf] = set()
    places: set[Path] = set()
    for change in edit.changes:
        removed.update(_leaves(change.old, _keys(edit, change)))
        first_list = next((index for index, key in enumerate(change.path) if isinstance(key, int)), None)
        places.add((edit.scope, *change.path[:first_list]))
    return removed.difference(*(_leaves(lookup(after, place), place) for place in places))


def _keys(step: StateChanged, change: Change) -> Path:
    return step.scope, *(key for key in change.path if isinstance(key, str))


def _leaves(value: Any, keys: Path) -> Iterator[_Leaf]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*keys, key))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, keys)
    elif value is not UNSET and value is not None:
        yield keys, type(value), value


def _blanked(value: Any, keys: Path, gone: set[_Leaf]) -> Any:
    if isinstance(value, dict):
        return {key: _blanked(item, (*keys, key), gone) for key, item in value.items()}
    if isinstance(value, list):
        return [_blanked(item, keys, gone) for item in value]
    return EDITED_OUT if (keys, type(value), value) in gone else value
