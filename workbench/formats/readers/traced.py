"""A traced agent: its model calls and the tool runs between them, paired up as the model saw them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from workbench.core.assembler import Fit, SeenRequest, Transcript, key_of
from workbench.core.builder import Thread
from workbench.core.messages import Message, ToolCall, ToolReturn, ToolSpec
from workbench.formats.readers.frameworks import elapsed


@dataclass
class ModelCall:
    """`details` are the reply's fields for `Thread.message`."""

    inputs: list[Message]
    outputs: list[Message]
    start: float = 0.0
    end: float = 0.0
    tools: Sequence[ToolSpec] = ()
    details: dict[str, Any] = field(default_factory=dict)
    error: str = ""

    def __post_init__(self) -> None:
        self.request = SeenRequest.traced(self.inputs)


@dataclass
class ToolRun:
    call: ToolCall
    result: Message
    start: float
    end: float


def _paired(messages: list[Message], calls: Sequence[ToolCall]) -> list[Message]:
    """Some tracers make up ids that differ between calls and their results. Then only the order can be trusted."""
    results = [message.result for message in messages[: len(calls)] if message.result]
    if len(results) != len(calls) or {result.call_id for result in results} == {call.id for call in calls}:
        return messages
    answers = [
        replace(message, parts=(replace(result, call_id=call.id), *message.parts[1:])) if result.call_id else message
        for message, result, call in zip(messages, results, calls, strict=False)
    ]
    return [*answers, *messages[len(calls) :]]


class Chain:
    """One conversation. A tool's run waits for the next call, whose copy of the result is what the model saw."""

    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self.transcript = Transcript()
        self._runs: list[ToolRun] = []
        self._unasked: set[str] = set()

    def fit(self, call: ModelCall) -> Fit | None:
        """How a call goes on from this conversation, or None if it belongs to another."""
        sent = call.request.history
        answers_a_call = sent and self.thread.view.history.open_call(sent[0].tool_call_id)
        return self.transcript.fit(call.request) or (Fit(continues=False) if answers_a_call else None)

    def add_call(self, call: ModelCall, fit: Fit | None = None) -> None:
        thread, transcript, request, fit = self.thread, self.transcript, call.request, fit or Fit()
        request.tools = tuple(call.tools)
        for item in transcript.opening(request, fit, thread.view.history):
            if isinstance(item, Message):
                thread.message(item, time=call.start)
            else:
                thread.add(replace(item, time=call.start))
        for message in _paired(request.history[fit.known :], thread.view.history.open_calls):
            self._add(message, call.start)
        if prompt := transcript.closing(request, thread.view.history):
            self.flush()
            thread.add(replace(prompt, time=call.start))
        transcript.take(request, fit)
        for place, message in enumerate(call.outputs, 1):
            self._add(message, call.end, **(call.details if place == len(call.outputs) else {}))
        if call.outputs:
            transcript.answered(key_of(call.outputs[-1]))
        if call.error:
            self.flush()
            thread.error(call.error, time=call.end)

    def waits_for(self, call: ToolCall, *, by_id: bool) -> ToolCall | None:
        """The open call that a run answers."""
        taken = [run.call.id for run in self._runs]
        free = [other for other in self.thread.view.history.open_calls if other.id not in taken]
        if by_id:
            return next((other for other in free if other.id == call.id), None)
        named = [other for other in free if other.name == call.name]
        return min(named, key=lambda other: other.args != call.args, default=None)

    def add_run(self, run: ToolRun, asked: ToolCall | None) -> None:
        """Where the reply that asked for a run was not recorded, one is made from the run."""
        if asked is None:
            self._add(Message("assistant", (run.call,)), run.start)
            asked = self.thread.view.history.open_calls[0] if self.thread.view.history.open_calls else run.call
            self._unasked.add(asked.id)
        self._runs.append(ToolRun(asked, run.result, run.start, run.end))

    def flush(self) -> None:
        while self._runs:
            self._finish(self._runs[0], self._runs[0].result)

    def _add(self, message: Message, time: float, **details: Any) -> None:
        ids = {call.id for call in message.tool_calls}
        if ids and ids <= self._unasked:
            return
        if result := message.result:
            runs = (
                run for run in self._runs if result.call_id in (run.call.id, "") and result.name in (run.call.name, "")
            )
            if run := next(runs, None):
                self._finish(run, message)
            elif result.call_id not in self._unasked:
                self.thread.result(message, time=time)
            return
        self.flush()
        self.thread.message(message, time=time, **details)
        if any(ids):
            self.transcript.calls.add(key_of(message))

    def _finish(self, run: ToolRun, message: Message) -> None:
        self._runs.remove(run)
        failed = any(part.is_error for part in (run.result.result, message.result) if part)
        result = ToolReturn(run.call.id, run.call.name, message.content, failed)
        answer = replace(message, parts=(result, *message.parts[1:]))
        self.thread.result(answer, time=run.end, seconds=elapsed(run.start, run.end))
