"""A recording's steps, sorted into turns, replies and tool calls."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from msgspec.structs import replace

from workbench.core.messages import Message, ToolCall
from workbench.core.recording import FORMAT
from workbench.core.steps import (
    USER,
    Cleared,
    Failed,
    MessageAdded,
    ModelReplied,
    StateChanged,
    Step,
    ToolFinished,
    ToolStarted,
    vouched,
)
from workbench.core.values import Tree
from workbench.core.view import Prompt, View
from workbench.store import Session

_NO_CHANGE = StateChanged(changes=())


@dataclass(slots=True, eq=False)
class Span:
    """A tool call and its outcome. `asked` is the step that made the call, and `args` are the user's, if any."""

    call: ToolCall
    asked: int
    args: Tree | None
    writes: list[StateChanged]
    result: ToolFinished
    after: list["Given"] = field(default_factory=list)

    @property
    def number(self) -> int:
        return self.result.number

    @property
    def ran(self) -> bool:
        return answered_itself(self.result)


def answered_itself(result: ToolFinished) -> bool:
    """Whether a result came from the tool, even if the user then corrected it, and not from the user or a stop."""
    return not result.cancelled and (result.origin != "edited" or result.original is not None)


Given: TypeAlias = Step | Span  # A span is given where its result came too late for the loop to ask for it.


@dataclass(slots=True, eq=False)
class Reply:
    """A model's reply with the prompt that it answered, and for each of its calls the span, if it has one."""

    step: ModelReplied
    system: str
    prompt: Prompt
    spans: list[Span | None]
    after: list[Given] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Turn:
    """`carried` is a reply from before the tape's start whose calls are still open. `failed`: the turn ends in
    an error. `open_ended`: a live model goes on where the recorded turn breaks off.
    """

    first: int
    lead: list[Given] = field(default_factory=list)
    carried: Reply | None = None
    replies: list[Reply] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    failed: bool = False
    open_ended: bool = False

    def given(self) -> Iterator[Given]:
        for reply in filter(None, [self.carried, *self.replies]):
            yield from reply.after
            for span in filter(None, reply.spans):
                yield from span.after


@dataclass(slots=True)
class Tape:
    """`foreign`: another program wrote the recording, so it may lack a prompt, tool schemas or state."""

    foreign: bool
    turns: list[Turn]
    calls: list[ToolCall] = field(default_factory=list)
    has_system: bool = False
    has_tools: bool = False
    has_state: bool = False


async def read_tape(recording: Session, start: int, end: int | None = None) -> Tape:
    """The steps from `start` to `end`, both included."""
    reader = _Reader(Tape(recording.info.format not in ("", FORMAT), [Turn(start)]))
    for page in recording.lineage.pages(0, recording.head if end is None else end):
        for step in map(vouched, map(recording.db.redactor.reveal, page)):
            if step.number == start:
                reader.carry_open_calls()
            if step.number >= start:
                reader.take(step)
            reader.advance(step)
        await asyncio.sleep(0)
    if reader.view.length == start:
        reader.carry_open_calls()
    reader.abandon_call()
    return reader.tape


class _Reader:
    def __init__(self, tape: Tape) -> None:
        self.tape, self.view = tape, View()
        self._given = tape.turns[0].lead
        self._reply: Reply | None = None
        self._calls: dict[str, tuple[ToolCall, int]] = {}
        self._started: ToolStarted | None = None
        self._inside: list[Step] = []

    def advance(self, step: Step) -> None:
        """The view follows the history and the prompt. It has no use for the state, which may be large."""
        tape = self.tape
        self.view = view = self.view.after(_NO_CHANGE if isinstance(step, StateChanged) else step)
        if isinstance(step, ModelReplied):
            tape.calls += step.message.tool_calls
            self._calls |= {call.id: (call, step.number) for call in step.message.tool_calls}
            tape.has_system = tape.has_system or bool(view.system_prompt)
        tape.has_tools |= bool(view.prompt.tools)
        tape.has_state |= bool(view.state) or (
            isinstance(step, StateChanged) and step.scope == "state" and step.by != USER
        )

    def carry_open_calls(self) -> None:
        if calls := self.view.open_calls:
            step = ModelReplied(message=Message("assistant", calls), number=self.view.length - 1)
            self.tape.turns[0].carried = self._begin(step)

    def take(self, step: Step) -> None:
        if isinstance(step, ToolFinished):
            self._finish(step)
        elif self._started and not isinstance(step, ToolStarted | ModelReplied | MessageAdded | Cleared):
            self._inside.append(step)
        else:
            self.abandon_call()
            self._take_outside_call(step)

    def _take_outside_call(self, step: Step) -> None:
        turn = self.tape.turns[-1]
        if isinstance(step, ToolStarted):
            self._started = step
        elif isinstance(step, ModelReplied):
            turn.replies.append(self._begin(step))
            turn.failed = False
        elif self._opens_turn(step):
            self.tape.turns.append(Turn(step.number, [step]))
            self._reply, self._given = None, self.tape.turns[-1].lead
        else:
            self._given.append(step)
            turn.failed |= isinstance(step, Failed)

    def _opens_turn(self, step: Step) -> bool:
        if self._reply is None:
            return False
        if isinstance(step, MessageAdded):
            message = step.message
            return message.is_turn or message.role == "assistant" or (message.role == "user" and not self._reply.spans)
        return isinstance(step, Cleared)

    def _begin(self, step: ModelReplied) -> Reply:
        self._reply = Reply(step, self.view.system_prompt, self.view.prompt, [None] * len(step.message.tool_calls))
        self._given = self._reply.after
        return self._reply

    def abandon_call(self) -> None:
        """A call that never finished leaves only what it wrote."""
        self._given += [replace(step, span=0) for step in self._inside]
        self._started, self._inside = None, []

    def _finish(self, result: ToolFinished) -> None:
        call_id, reply = result.message.tool_call_id or "", self._reply
        call, asked = self._calls.get(call_id, (ToolCall(result.message.tool_name or "", id=call_id), result.number))
        writes = [step for step in self._inside if isinstance(step, StateChanged) and step.span]
        others: list[Given] = [step for step in self._inside if not (isinstance(step, StateChanged) and step.span)]
        span = Span(call, asked, self._started.args if self._started else None, writes, result)
        self._started, self._inside = None, []
        self.tape.turns[-1].spans.append(span)
        for place, made in enumerate(reply.step.message.tool_calls if reply else ()):
            if reply and made.id == call_id and reply.spans[place] is None:
                span.call, span.after, reply.spans[place] = made, others, span
                self._given = others
                return
        self._given += [span, *others]
