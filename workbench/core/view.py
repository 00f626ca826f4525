"""What a branch's steps add up to. Advancing is constant work, and earlier views stay as they were."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, overload

import msgspec

from workbench.core.changes import Change, apply_changes
from workbench.core.messages import Message, Reasoning, ToolCall, ToolSpec
from workbench.core.steps import (
    Cleared,
    MessageAdded,
    ModelReplied,
    PromptSet,
    PromptSource,
    Scope,
    Started,
    StateChanged,
    Step,
    ToolFinished,
    ToolStarted,
)
from workbench.core.totals import Totals
from workbench.core.values import EMPTY, Tree, freeze


class Messages(Sequence[Message]):
    """A read-only window on a list that only grows, after an optional leading message."""

    __slots__ = ("_lead", "_log", "_start", "_stop")

    def __init__(self, log: list[Message], start: int, stop: int, lead: tuple[Message, ...] = ()) -> None:
        self._log, self._start, self._stop, self._lead = log, start, stop, lead

    def __len__(self) -> int:
        return len(self._lead) + self._stop - self._start

    def __iter__(self) -> Iterator[Message]:
        return chain(self._lead, islice(self._log, self._start, self._stop))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[i] for i in place]
        return self._lead[place] if place < len(self._lead) else self._log[self._start + place - len(self._lead)]


class Prompt(msgspec.Struct, frozen=True):
    """What a request carries beside the history. With the source "history", `system` is unused."""

    system: str = ""
    source: PromptSource = "history"
    tools: tuple[ToolSpec, ...] = ()
    model: str = ""
    options: Tree = msgspec.field(default_factory=dict)

    def after(self, step: PromptSet) -> "Prompt":
        given = {name: value for name in self.__struct_fields__ if (value := getattr(step, name)) is not None}
        return msgspec.structs.replace(self, **given)

    def step_to(self, new: "Prompt") -> PromptSet | None:
        """The step that stores only what differs, if anything does."""
        if new == self:
            return None
        fields = self.__struct_fields__
        return PromptSet(**{name: value for name in fields if (value := getattr(new, name)) != getattr(self, name)})


class View(msgspec.Struct):
    """`length` counts steps. `open_calls` have no result yet; `running` is the one among them that has started.

    Sealed reasoning in the first `stale` messages predates a change of prompt, tools or model. `plain` says that
    the history is known to need no repair. `masks` are those of all the steps. `cut_off` are the calls in which the
    last reply broke off.
    """

    length: int = 0
    state: Tree = msgspec.field(default_factory=lambda: EMPTY)
    metadata: Tree = msgspec.field(default_factory=lambda: EMPTY)
    prompt: Prompt = Prompt()
    totals: Totals = msgspec.field(default_factory=Totals)
    open_calls: tuple[ToolCall, ...] = ()
    running: ToolStarted | None = None
    cut_off: tuple[ToolCall, ...] = ()
    masks: frozenset[str] = frozenset()
    stale: int = 0
    plain: bool = True
    count: int = 0
    log: list[Message] = []
    trail: list[Step] = []
    call_ids: set[str] = set()

    @property
    def messages(self) -> Messages:
        return Messages(self.log, 0, self.count)

    def steps(self, start: int = 0) -> list[Step]:
        return self.trail[start : self.length]

    def steps_back(self) -> Iterator[Step]:
        return (self.trail[number] for number in reversed(range(self.length)))

    @property
    def last(self) -> Message | None:
        return self.log[self.count - 1] if self.count else None

    @property
    def has_system_message(self) -> bool:
        return self.count > 0 and self.log[0].role == "system"

    @property
    def system_prompt(self) -> str:
        if self.prompt.source != "history":
            return self.prompt.system
        return self.log[0].content if self.has_system_message else ""

    @property
    def unfinished(self) -> bool:
        """Whether a call or a message is waiting for its answer."""
        return bool(self.open_calls) or ((last := self.last) is not None and last.role in ("user", "tool"))

    def open_call(self, call_id: str | None) -> ToolCall | None:
        return next((call for call in self.open_calls if call.id == call_id), None)

    def after(self, *steps: Step) -> "View":
        """The changes of all the steps are applied together, so a large container is copied once."""
        new = msgspec.structs.replace(self, totals=msgspec.structs.replace(self.totals))
        if len(self.trail) != self.length:  # Another view has already grown the shared lists.
            new.trail, new.log = self.steps(), self.log[: self.count]
        new.trail += steps
        new.length += len(steps)
        changes: dict[Scope, list[Change]] = {}
        for step in steps:
            new.totals.add(step)
            if step.masks:
                new.masks = new.masks.union(step.masks)
            if isinstance(step, StateChanged):
                changes.setdefault(step.scope, []).extend(step.changes)
            else:
                new._take(step)
        for scope, made in changes.items():
            setattr(new, scope, apply_changes(getattr(new, scope), made))
        return new

    def _take(self, step: Step) -> None:
        match step:
            case ModelReplied():
                self._add(step.message)
                self.cut_off = step.cut_off
            case MessageAdded() | ToolFinished():
                self._add(step.message)
            case ToolStarted():
                self.running = step
            case PromptSet():
                sealing, self.prompt = _sealing(self), self.prompt.after(step)
                if _sealing(self) != sealing:
                    self.stale = self.count
            case Started():
                self.state, self.metadata = freeze(step.state), freeze(step.metadata)
            case Cleared():
                self.log = [message for message in self.messages if message.role == "system"]
                self.count, self.open_calls, self.running, self.stale = len(self.log), (), None, 0

    def _add(self, message: Message) -> None:
        self.log.append(message)
        self.count += 1
        if message.role == "tool":
            answered = self.open_call(message.tool_call_id)
            self.plain &= answered is not None
            if answered is not None:
                place = self.open_calls.index(answered)
                self.open_calls = self.open_calls[:place] + self.open_calls[place + 1 :]
            self.running = None
            return
        self.plain &= not self.open_calls and any(not isinstance(part, Reasoning) for part in message.parts)
        for part in message.parts:
            if isinstance(part, ToolCall):
                self.plain &= part.id not in self.call_ids and part.id.replace("_", "").isalnum() and not part.invalid
                self.call_ids.add(part.id)
            elif isinstance(part, Reasoning) and part.sealed:
                self.plain = False
        if message.role == "assistant" or message.is_turn:
            self.open_calls, self.running = tuple(message.tool_calls), None


def _sealing(view: View) -> tuple[object, ...]:
    return view.system_prompt, view.prompt.tools, view.prompt.model


def fold(steps: Iterable[Step], view: View | None = None) -> View:
    view = view or View()
    return view.after(*given) if (given := list(steps)) else view
