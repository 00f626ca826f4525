"""One conversation of the program, as an activity that the window can watch, pause and edit."""

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol

from msgspec.structs import replace

from workbench.conversation.gate import Decision, Point
from workbench.core.errors import InputError
from workbench.core.messages import ToolCall
from workbench.core.steps import USER, ModelReplied, PromptSet, StateChanged, message_of, now
from workbench.core.values import EMPTY, Tree
from workbench.core.view import View
from workbench.debugger import forks
from workbench.debugger.activity import Stream
from workbench.debugger.breakpoints import TITLES
from workbench.debugger.edits import Edit, live_step
from workbench.debugger.gate import DebugGate
from workbench.recorder.branch import Branch
from workbench.recorder.client import Client
from workbench.recorder.history import History


class Asking(Protocol):
    client: Client

    async def adopt(self, client: Client) -> None:
        """Answer a retry in place of the request that it repeats."""

    async def ended(self) -> None: ...


class Conversation:
    """It is busy during a request, and while the program runs the tools of the last reply.

    `asking` is the exchange in hand. `asked` is the last request and `reply` its answer, `delivered` if the program
    was still there for it. `reported` is the state as the program last knew it. `next_answer` is a reply that the
    user wrote before the request came. `replayed` is the recorded call that was served last.
    """

    def __init__(
        self, branch: Branch, history: History, gate: DebugGate, stream: Stream, on_change: Callable[[], object]
    ) -> None:
        self.branch, self.history, self.gate, self.stream = branch, history, gate, stream
        self.asking: Asking | None = None
        self.asked = b""
        self.reply: ModelReplied | None = None
        self.delivered = False
        self.reported: Tree = EMPTY
        self.next_answer: ModelReplied | None = None
        self.replayed: object = None
        self.on_busy: Callable[[], object] = lambda: None
        self._on_change = on_change
        self._task: asyncio.Task[Any] | None = None
        self._turn = asyncio.Lock()
        self._idle = asyncio.Event()
        self._idle.set()
        gate.seen = branch.view.length

    @property
    def view(self) -> View:
        return self.branch.view

    @property
    def busy(self) -> bool:
        return not self._idle.is_set()

    @property
    def working(self) -> bool:
        return self._turn.locked()

    async def wait(self) -> None:
        await self._idle.wait()

    async def stop(self) -> None:
        """Fail the request in hand. The program runs on, and may send another."""
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])
        self.rest()

    def rest(self) -> None:
        if self.busy and not self.working:
            self._idle.set()
            self._on_change()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """The right to write and to pause, which `stop` takes away by cancelling the task."""
        tools_run = False
        try:
            async with self._turn:
                self._task = asyncio.current_task()
                self._idle.clear()
                self.on_busy()
                try:
                    with self.branch.holding():
                        yield
                finally:
                    self._task = None
                    self.stream.begin(-1)
            tools_run = bool(self.view.open_calls) and self.delivered
        finally:
            if not tools_run:
                self.rest()
            self._on_change()

    def save(self) -> None:
        if self.stream.length >= 0:  # State may change while a reply streams.
            self.stream.length = self.view.length
        self.branch.save()
        self._on_change()

    def could_pause(self, *places: str) -> bool:
        gate = self.gate
        wanted = gate.breakpoints and any(each.enabled and each.when in places for each in gate.breakpoints.all)
        return gate.can_ask and bool(gate.stepping or wanted)

    async def ask(self, point: Point, note: str = "") -> Decision:
        if self.could_pause(*TITLES):
            self.save()
        return await self.gate.watch(point, note) or Decision()

    async def apply(self, edit: Edit) -> StateChanged | None:
        """State is never part of a request, so an edit need not wait for a gate."""
        self.branch.catch_up()
        if step := live_step(edit, self.view, self.branch.stored().db.redactor):
            self.branch.thread.add(replace(step, time=now()))
            self._changed()
        return step

    def _changed(self) -> None:
        if pause := self.gate.pause:
            self.gate.pause = replace(pause, point=dataclasses.replace(pause.point, view=self.view))
        self.save()

    def edit_prompt(self, text: str) -> None:
        text = self.branch.stored().db.redactor.unmask(text)
        self.branch.thread.add(PromptSet(system=text, source="edit", origin="edited", by=USER, time=now()))
        self.history.stale = len(self.history.entries)
        self._changed()

    def edit_message(self, number: int, text: str | None, calls: Sequence[ToolCall] | None = None) -> None:
        """Go on in a fork where a message is changed or, with no text, removed. The later steps are kept."""
        session = self.branch.stored()
        step = session.step(number)
        message = message_of(step)
        index = next((index for index, entry in enumerate(self.history.entries) if entry.step == number), None)
        if index is None and (isinstance(step, PromptSet) or (message and message.role == "system")):
            self.edit_prompt(text or "")
            return
        if index is None or message is None:
            raise InputError(f"Step {number} is not a message")
        with session.transaction():
            if text is None:
                fork = forks.remove_message(session, number)
            else:
                fork = forks.edit_message(session, number, text, calls)
            later = session.steps(number + 1)
            fork.append([replace(step, origin="recorded") if step.origin == "live" else step for step in later])
        self.history.replace(index, message_of(next(fork.revealed_steps(number, number))))
        self.branch.move_to(fork)
        self._changed()
