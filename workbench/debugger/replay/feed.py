"""Puts what the recording gives into the loop: the user's messages and edits, hooks' writes and the like."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from workbench.conversation.loop import ConversationLoop
from workbench.core.changes import redo
from workbench.core.steps import (
    Failed,
    Interrupted,
    MessageAdded,
    ModelReplied,
    PromptSet,
    StateChanged,
    Step,
    ToolStarted,
)
from workbench.debugger.replay.stand_in import StandIn
from workbench.debugger.replay.tape import Given, Span

S = TypeVar("S", bound=Step)


def as_recorded(step: S) -> S:
    """The step for a replay's branch. What the user wrote stays marked as edited."""
    step = replace(step, origin="edited" if step.origin == "edited" else "recorded", time=0.0, replaces=False)
    # With its original, an edited reply would count as paid for once more.
    return replace(step, original=None) if isinstance(step, ModelReplied) else step


def outlasts_its_call(given: Given) -> bool:
    """Whether something still holds when the call or reply that it followed is not made again."""
    return isinstance(given, StateChanged | PromptSet) or (
        isinstance(given, MessageAdded) and given.message.role == "system"
    )


class Feed:
    """Each step goes in once, however often it is queued."""

    def __init__(self, loop: ConversationLoop, agent: StandIn) -> None:
        self._loop, self._agent = loop, agent
        self._queue: list[Given] = []
        self._seen: set[int] = set()

    def queue(self, given: Iterable[Given]) -> None:
        for each in given:
            if each.number not in self._seen:
                self._seen.add(each.number)
                self._queue.append(each)

    async def flush(self) -> None:
        if self._queue:
            given, self._queue = self._queue, []
            await self._loop.add_steps(step for each in given for step in self._steps(each))

    def _steps(self, given: Given) -> Iterator[Step]:
        view = self._loop.get_view()
        match given:
            case Span():
                if view.open_call(given.call.id) or not self._agent.live_model:
                    yield from self._span(given)
            case StateChanged():
                if changes := redo(getattr(view, given.scope), given.changes):
                    yield replace(as_recorded(given), changes=changes)
            case PromptSet():
                if step := self._agent.not_its_own(given):
                    yield as_recorded(step)
            case Failed() | Interrupted() if self._agent.live_model:
                pass
            case _:
                yield as_recorded(given)

    def _span(self, span: Span) -> Iterator[Step]:
        call, started = span.call, self._loop.get_view().length
        yield ToolStarted(call_id=call.id, name=call.name, args=span.args, by=call.name, origin="recorded")
        for write in span.writes:
            yield from self._steps(write)
        yield replace(as_recorded(span.result), span=self._loop.get_view().length - started)
