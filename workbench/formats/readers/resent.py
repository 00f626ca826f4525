"""Rebuild a conversation from model calls that each send its history again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, TypeAlias

from msgspec.structs import replace

from workbench.core.builder import Thread
from workbench.core.messages import Message, ToolCall, ToolReturn, ToolSpec
from workbench.formats.readers.frameworks import elapsed

Key: TypeAlias = tuple[str, ...]


def key_of(message: Message) -> Key:
    """What stays the same when a framework sends a message again."""
    if calls := message.tool_calls:
        return ("calls", *(f"{call.name} {call.id}" for call in calls))
    return (message.role, message.tool_call_id or "", message.content.strip())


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
        self.system = list(takewhile(lambda message: message.role == "system", self.inputs))
        self.history = self.inputs[len(self.system) :]
        self.keys = [key_of(message) for message in self.history]

    @property
    def prompt(self) -> str:
        return "\n\n".join(message.content for message in self.system)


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
        self.prompt = ""
        self.reply: Key | None = None
        self._sent: list[Key] = []
        self._asked: set[Key] = set()
        self._runs: list[ToolRun] = []
        self._unasked: set[str] = set()

    def extended_by(self, call: ModelCall) -> bool:
        """Whether a call sends all of the last one's history, and then its reply."""
        return call.keys[: len(self._sent) + 1] == [*self._sent, self.reply]

    def known(self, call: ModelCall) -> int | None:
        """How much of a call's history is here already, or None if it belongs to another conversation."""
        sent = len(self._sent)
        if sent and call.keys[:sent] == self._sent:
            return sent + bool(self.reply and call.history[sent:] and call.history[sent].role == "assistant")
        for place in reversed(range(len(call.keys))):
            if call.keys[place] == self.reply or call.keys[place] in self._asked:
                return place + 1
        return 0 if call.history and self.thread.view.open_call(call.history[0].tool_call_id) else None

    def add_call(self, call: ModelCall, known: int = 0) -> None:
        thread = self.thread
        if not thread.view.count:
            for message in call.system:
                thread.message(message, time=call.start)
        elif call.prompt and call.prompt != self.prompt:
            thread.system(call.prompt, time=call.start)
        if call.tools:
            thread.tools(call.tools, time=call.start)
        if self.reply and known == len(self._sent) + 1 and call.keys[known - 1] != self.reply:
            thread.remark("The reply was sent back in other words", call.history[known - 1].content, time=call.start)
        for message in _paired(call.history[known:], thread.view.open_calls):
            self._add(message, call.start)
        for place, message in enumerate(call.outputs, 1):
            self._add(message, call.end, **(call.details if place == len(call.outputs) else {}))
        if call.error:
            self.flush()
            thread.error(call.error, time=call.end)
        self.prompt, self._sent = call.prompt or self.prompt, call.keys
        self.reply = key_of(call.outputs[-1]) if call.outputs else None

    def waits_for(self, call: ToolCall, *, by_id: bool) -> ToolCall | None:
        """The open call that a run answers."""
        taken = [run.call.id for run in self._runs]
        free = [other for other in self.thread.view.open_calls if other.id not in taken]
        if by_id:
            return next((other for other in free if other.id == call.id), None)
        named = [other for other in free if other.name == call.name]
        return min(named, key=lambda other: other.args != call.args, default=None)

    def add_run(self, run: ToolRun, asked: ToolCall | None) -> None:
        """Where the reply that asked for a run was not recorded, one is made from the run."""
        if asked is None:
            self._add(Message("assistant", (run.call,)), run.start)
            asked = self.thread.view.open_calls[0] if self.thread.view.open_calls else run.call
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
            self._asked.add(key_of(message))

    def _finish(self, run: ToolRun, message: Message) -> None:
        self._runs.remove(run)
        failed = any(part.is_error for part in (run.result.result, message.result) if part)
        result = ToolReturn(run.call.id, run.call.name, message.content, failed)
        answer = replace(message, parts=(result, *message.parts[1:]))
        self.thread.result(answer, time=run.end, seconds=elapsed(run.start, run.end))
