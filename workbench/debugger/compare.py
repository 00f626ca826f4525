"""Two branches side by side. Times, ids, origins, reasoning and the model's name are not compared."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from workbench.core import steps
from workbench.core.changes import Change, diff
from workbench.core.messages import Image, Message
from workbench.core.paths import format_path
from workbench.core.steps import Step
from workbench.core.totals import Totals
from workbench.core.values import to_json
from workbench.debugger.compare_alignment import Pair, Words, align, word_difference
from workbench.debugger.replay.differences import Comparer, Difference
from workbench.debugger.summaries import finish_mark, step_line
from workbench.store import Branch, Store
from workbench.store.lineage import kind_of

_encode = msgspec.json.Encoder(order="sorted").encode


class Row(msgspec.Struct, frozen=True, gc=False):
    """`a` and `b` are step numbers, and `left` and `right` those steps in a line. Changed rows have `words`."""

    status: Literal["same", "changed", "removed", "added"]
    a: int | None
    b: int | None
    kind: str
    left: str
    right: str
    words: Words = ()


@dataclass(frozen=True, slots=True)
class Side:
    """`totals` has the tokens, the cost and the seconds spent in models and tools."""

    ref: str
    title: str
    name: str
    models: list[str]
    totals: Totals


@dataclass(frozen=True, slots=True)
class Comparison:
    """`first_row` is the place in `rows` of `first_difference`, whose `recorded` is A's value and `actual` B's.

    `state` leads from A's last state to B's.
    """

    a: Side
    b: Side
    rows: list[Row]
    first_row: int | None
    first_difference: Difference | None
    state: list[Change]

    @property
    def same(self) -> bool:
        return self.first_row is None


def compare(store: Store, ref_a: str, ref_b: str) -> Comparison:
    sessions = store.open_session(ref_a), store.open_session(ref_b)
    a, b = ([step for step in branch.steps() if _shown(step)] for branch in sessions)
    rows: list[Row] = []
    first_row = first = None
    for i, j, equal in _aligned(a, b):
        left, right = None if i is None else a[i], None if j is None else b[j]
        if not equal and first_row is None:
            first_row, first = len(rows), _difference(left, right)
        rows.append(_row(left, right, equal))
    state = list(diff(sessions[0].trees().state, sessions[1].trees().state))
    return Comparison(_side(sessions[0], a), _side(sessions[1], b), rows, first_row, first, state)


def _shown(step: Step) -> bool:
    return not isinstance(step, steps.PromptSet) or bool(step.tools) or step.system is not None


def _side(branch: Branch, shown: Sequence[Step]) -> Side:
    models = dict.fromkeys(step.model for step in shown if isinstance(step, steps.ModelReplied) and step.model)
    return Side(branch.ref, branch.session.title, branch.name, list(models), branch.totals())


def _aligned(a: Sequence[Step], b: Sequence[Step]) -> Iterator[tuple[int | None, int | None, bool]]:
    """Equal steps are paired first; between them, steps of the same kind are paired as changed."""
    keys = ([(kind_of(step), _encode(_content(step))) for step in side] for side in (a, b))
    for equal, group in groupby(align(*keys), key=lambda pair: None not in pair):
        if equal:
            yield from ((i, j, True) for i, j in group)
        else:
            yield from ((i, j, False) for i, j in _alike(a, b, list(group)))


def _alike(a: Sequence[Step], b: Sequence[Step], gap: list[Pair]) -> Iterator[Pair]:
    left, right = [i for i, _ in gap if i is not None], [j for _, j in gap if j is not None]
    for i, j in align([_shape(a[i]) for i in left], [_shape(b[j]) for j in right]):
        yield None if i is None else left[i], None if j is None else right[j]


def _shape(step: Step) -> Hashable:
    return kind_of(step), step.by if step.call != step.agent else ""


def _content(step: Step) -> dict[str, Any]:
    match step:
        case steps.MessageAdded() | steps.ModelReplied() | steps.ToolFinished():
            return _message_content(step.message) | {"finish": getattr(step, "finish", "done")}
        case steps.Started():
            return {**step.state, **({"metadata": step.metadata} if step.metadata else {})}
        case steps.StateChanged():
            lead = () if step.scope == "state" else (step.scope,)
            return {format_path((*lead, *change.path)): _written(change) for change in step.changes}
        case steps.PromptSet():
            tools = {tool.name: [tool.description, tool.parameters] for tool in step.tools or ()}
            return {"system_prompt": step.system or "", "tools": tools}
        case steps.CallEnded():
            return {"name": step.by, "error": step.error, "cancelled": step.cancelled}
        case steps.ToolStarted():
            return {"tool": step.name, "args": step.args}
        case _:
            return {"content": step_line(step, 2000)}


def _written(change: Change) -> Any:
    return "[deleted]" if change.new is UNSET else change.new


def _message_content(message: Message) -> dict[str, Any]:
    return {
        "tool_calls": [[call.name, call.arguments if call.invalid else call.args] for call in message.tool_calls],
        "content": message.content,
        "is_error": bool(message.result and message.result.is_error),
        "attachments": [part.url for part in message.parts if isinstance(part, Image)],
    }


def _text(step: Step) -> str:
    if message := steps.message_of(step):
        calls = (f"{call.name}({call.arguments})" for call in message.tool_calls)
        return "\n".join(filter(None, [finish_mark(step), message.content, *calls]))
    lines = (f"{key}: {value if isinstance(value, str) else to_json(value)}" for key, value in _content(step).items())
    return "\n".join(lines)


def _row(a: Step | None, b: Step | None, equal: bool) -> Row:
    left = step_line(a) if a else ""
    if a and b:
        if equal:
            right = step_line(b) if isinstance(b, steps.StateChanged | steps.PromptSet) else left
            return Row("same", a.number, b.number, kind_of(a), left, right)
        return Row("changed", a.number, b.number, kind_of(a), left, step_line(b), word_difference(_text(a), _text(b)))
    if b:
        return Row("added", None, b.number, kind_of(b), "", step_line(b))
    return Row("removed", a.number if a else None, None, kind_of(a) if a else "", left, "")


def _difference(a: Step | None, b: Step | None) -> Difference | None:
    step = a or b
    if step is None:
        return None
    if isinstance(a, steps.MessageStep) and isinstance(b, steps.MessageStep):
        kind: Literal["reply", "request"] = "reply" if a.message.role == "assistant" else "request"
        if found := Comparer().messages(a.number, a.message, b.message, kind):
            return found
    if isinstance(step, steps.StateChanged) and (found := _state_difference(step, a, b)):
        return found
    if a and b and (changed := next(diff(_content(a), _content(b)), None)):
        about: Literal["state", "request"] = "state" if isinstance(a, steps.Started) else "request"
        return Difference(a.number, format_path(changed.path), changed.old, changed.new, about)
    return Difference(step.number, kind_of(step), step_line(a) if a else UNSET, step_line(b) if b else UNSET, "request")


def _state_difference(step: steps.StateChanged, a: Step | None, b: Step | None) -> Difference | None:
    """Where only one side wrote, the other still has the value from before that write."""
    left, right = (side.changes if isinstance(side, steps.StateChanged) else () for side in (a, b))
    before = {change.path: change.old for change in (*left, *right)}
    old, new = (before | {change.path: change.new for change in side} for side in (left, right))
    lead = () if step.scope == "state" else (step.scope,)
    for path in before:
        if change := next(diff(old[path], new[path], (*lead, *path)), None):
            by = step.by if step.call != step.agent else ""
            return Difference(step.number, format_path(change.path), change.old, change.new, "state", by)
    return None
