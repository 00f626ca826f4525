"""Turn messages that happened elsewhere into steps. Importers and the recorder both build through this."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from msgspec.structs import replace

from workbench.core.changes import plan
from workbench.core.messages import Message, ToolCall, ToolReturn, ToolSpec
from workbench.core.paths import PathLike
from workbench.core.recording import BranchRecord, Recording
from workbench.core.steps import (
    MODEL,
    USER,
    Failed,
    MessageAdded,
    ModelReplied,
    Origin,
    PromptSet,
    Remark,
    Scope,
    Started,
    StateChanged,
    Step,
    ToolFinished,
    ToolStarted,
)
from workbench.core.values import Tree, freeze
from workbench.core.view import View

Updates: TypeAlias = Iterable[tuple[PathLike, Any]]


class Thread:
    """The new steps of one branch. The same input always gives the same steps: no clock, no random ids."""

    def __init__(self, view: View | None = None, origin: Origin = "imported") -> None:
        self.view = view or View()
        self.origin = origin
        self.steps: list[Step] = []
        self._waiting: list[tuple[int, ToolCall]] = [(0, call) for call in self.view.open_calls]

    def add(self, step: Step) -> None:
        origin = self.origin if step.origin == "live" else step.origin
        step = replace(step, number=self.view.length, origin=origin, time=float(step.time))
        self.view = self.view.after(step)
        self.steps.append(step)

    def start(self, state: Tree | None = None, metadata: Tree | None = None, *, time: float = 0) -> None:
        self.add(Started(state=freeze(state or {}), metadata=freeze(metadata or {}), time=time))

    def message(self, message: Message, *, time: float = 0, **details: Any) -> None:
        """Add a message of any role; `details` are ModelReplied's fields, or the arguments of `result`."""
        if message.role == "tool":
            self.result(message, time=time, **details)
        elif message.role == "assistant":
            message = self._identified(message)
            self._waiting += [(self.view.length, call) for call in message.tool_calls]
            self.add(ModelReplied(message=message, time=time, **{"by": message.name or MODEL, **details}))
        else:
            self.add(MessageAdded(message=message, time=time, by=USER if message.is_turn else message.name))

    def _identified(self, message: Message) -> Message:
        if all(call.id for call in message.tool_calls):
            return message
        parts = [
            replace(part, id=f"call_{self.view.length}_{index}") if isinstance(part, ToolCall) and not part.id else part
            for index, part in enumerate(message.parts)
        ]
        return replace(message, parts=tuple(parts))

    def result(
        self, message: Message, *, time: float = 0, seconds: float = 0, writes: Updates = (), **details: Any
    ) -> None:
        """Add a tool's span. It answers the nearest open call with its id; lacking an id, its name; else any."""
        result = message.result or ToolReturn("", message.name)
        rest = message.parts[1:] if message.result else message.parts
        if call := self._take_call(result):
            result = replace(result, call_id=call.id, name=result.name or call.name)
        started = self.view.length
        self.add(ToolStarted(call_id=result.call_id, name=result.name, by=result.name, time=time and time - seconds))
        if changes := plan(self.view.state, writes):
            self.add(StateChanged(changes=changes, by=result.name, time=time, span=1))
        message = replace(message, parts=(result, *rest))
        span = self.view.length - started
        self.add(ToolFinished(message=message, by=result.name, time=time, seconds=seconds, span=span, **details))

    def _take_call(self, result: ToolReturn) -> ToolCall | None:
        fits = [
            (-reply, index)
            for index, (reply, call) in enumerate(self._waiting)
            if (call.id == result.call_id if result.call_id else result.name in ("", call.name))
        ]
        return self._waiting.pop(min(fits)[1])[1] if fits else None

    def tools(self, tools: Sequence[ToolSpec], *, time: float = 0) -> None:
        """Set the tool definitions; a step is added only if they changed."""
        if tuple(tools) != self.view.prompt.tools:
            self.add(PromptSet(tools=tuple(tools), time=time))

    def system(self, text: str, *, time: float = 0) -> None:
        """Replace the system prompt in mid-conversation; a step is added only if it changed."""
        if text != self.view.system_prompt:
            self.add(PromptSet(system=text, source="agent", time=time))

    def write(self, updates: Updates, *, by: str = "", time: float = 0, scope: Scope = "state") -> None:
        """Change the state outside a tool call. The path () is the whole tree, and the value UNSET deletes."""
        if changes := plan(getattr(self.view, scope), updates):
            self.add(StateChanged(changes=changes, scope=scope, by=by, time=time))

    def error(self, text: str, *, time: float = 0, traceback: str = "") -> None:
        self.add(Failed(text=text, traceback=traceback, time=time))

    def remark(self, text: str, data: Any = None, *, time: float = 0) -> None:
        self.add(Remark(text=text, data=freeze(data), time=time))


class RecordingBuilder:
    """One imported conversation: its main thread, forks of any thread, and sub-agents."""

    def __init__(self, state: Tree | None = None, metadata: Tree | None = None) -> None:
        self._branches: list[BranchRecord] = []
        self._places: dict[Thread, int] = {}
        self.main = self._open(Thread(), name="main")
        self.main.start(state, metadata)

    def _open(self, thread: Thread, **fields: Any) -> Thread:
        self._places[thread] = len(self._branches)
        self._branches.append(BranchRecord(steps=thread.steps, **fields))
        return thread

    def fork(self, parent: Thread, name: str = "") -> Thread:
        """A branch that leaves `parent` after the steps it has now. Both may go on."""
        name = name or f"branch {len(self._branches) + 1}"
        return self._open(Thread(parent.view), name=name, parent=self._places[parent], at=parent.view.length - 1)

    def subagent(self, name: str, state: Tree | None = None) -> Thread:
        thread = self._open(Thread(), name=name, subagent=True)
        thread.start(state)
        return thread

    def finish(self, *, id: str = "", title: str = "", agent: str = "", created: float = 0) -> Recording:
        created = created or next((step.time for step in self.main.steps if step.time), 0.0)
        return Recording(id=id, title=title, agent=agent, created=created, branches=self._branches)
