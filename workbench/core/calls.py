"""The tree of calls that a branch's steps describe."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, TypeAlias, TypeVar

import msgspec
from msgspec.structs import replace

from workbench.core.steps import (
    MAIN,
    MODEL,
    CallEnded,
    CallStarted,
    Failed,
    ModelReplied,
    Step,
    ToolFinished,
    ToolStarted,
)
from workbench.core.totals import Totals

CallKind: TypeAlias = Literal["model", "tool", "node", "agent"]
S = TypeVar("S", bound=Step)


class CallSummary(msgspec.Struct, kw_only=True):
    """One call. `id` is the step that started it; a model call is a single step.

    `start` is in Unix seconds, 0 if unknown. `seconds` is None while it has no end. `totals` include all under it.
    """

    id: int
    parent: int | None
    depth: int
    kind: CallKind
    name: str
    start: float
    seconds: float | None = None
    error: str = ""
    totals: Totals = msgspec.field(default_factory=Totals)


def summarise_calls(steps: Iterable[Step]) -> list[CallSummary]:
    """Each call followed by those under it, in the order in which they were stored."""
    calls: dict[int, CallSummary] = {}
    children: dict[int | None, list[CallSummary]] = {}
    for step in steps:
        owner = calls.get(step.call)
        if started := _started(step, owner):
            calls[started.id] = started
            children.setdefault(started.parent, []).append(started)
        elif owner and isinstance(step, ToolFinished | CallEnded):
            owner.seconds, owner.error = step.seconds, step.error
        counted = started or owner
        while counted:
            counted.totals.add(step)
            counted = calls.get(counted.parent or MAIN)
    return list(_in_order(children))


def _started(step: Step, parent: CallSummary | None) -> CallSummary | None:
    def call(kind: CallKind, name: str, seconds: float | None = None, error: str = "") -> CallSummary:
        return CallSummary(
            id=step.number,
            parent=parent.id if parent else None,
            depth=parent.depth + 1 if parent else 0,
            kind=kind,
            name=name,
            start=step.time and step.time - (seconds or 0),
            seconds=seconds,
            error=error,
        )

    match step:
        case ModelReplied():
            return call("model", step.model or MODEL, step.seconds)
        case Failed() if step.by == MODEL:
            return call("model", MODEL, 0.0, step.text)
        case ToolStarted():
            return call("tool", step.name)
        case CallStarted():
            return call(step.type, step.name)
    return None


def _in_order(children: dict[int | None, list[CallSummary]]) -> Iterator[CallSummary]:
    waiting = children.get(None, [])[::-1]
    while waiting:
        yield (call := waiting.pop())
        waiting += reversed(children.get(call.id, []))


def moved(step: S, numbers: Mapping[int, int]) -> S:
    """A step in a log that is numbered afresh. `numbers` maps the old numbers to the new."""
    call, agent = numbers.get(step.call, MAIN), numbers.get(step.agent, MAIN)
    return replace(step, number=numbers.get(step.number, 0), call=call, agent=agent, replaces=False)
