"""What the window is looking at, and the one place that tells the panels when it changes."""

import asyncio
import logging
import traceback
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from PySide6.QtCore import QObject, QTimer, Signal

from workbench.agent.launch import Launch
from workbench.conversation.tasks import Tasks
from workbench.core.errors import StoreError, WorkbenchError
from workbench.core.steps import Step
from workbench.debugger import forks
from workbench.debugger.activity import Activity
from workbench.debugger.debugger import Debugger, Options
from workbench.debugger.pauses import Pause
from workbench.store import Branch, Store

_FRAME_MS = 25
_POLL_MS = 300
_LOG_LINES = 5000

Offer = tuple[str, Callable[[], object]]


class Notice(Struct, frozen=True):
    """A message above the composer. `offers` are the next steps; `topic` lets whoever posted it take it back.

    It is out of sight while `applies` is false, as when it is about a branch that is not the open one.
    """

    text: str
    details: str = ""
    offers: Sequence[Offer] = ()
    problem: bool = True
    topic: str = ""
    applies: Callable[[], bool] = lambda: True


class Bench(QObject):
    """`opened`: another branch. `moved`: the cursor or the head. `changed`: anything, at most once a frame.

    `starting` is true for the first frame, which comes before any session is opened.

    `stored`: someone has written to the database. `annotated`: notes, branches or breakpoints may differ.
    """

    opened = Signal()
    moved = Signal()
    changed = Signal()
    stored = Signal()
    annotated = Signal()
    revealed = Signal(int)
    noticed = Signal()

    def __init__(self, store: Store, debug_port: int = 0) -> None:
        super().__init__()
        self.store = store
        self.log: deque[str] = deque(maxlen=_LOG_LINES)
        self.debugger = Debugger(
            store,
            Options(
                interactive=True,
                debug_port=debug_port,
                on_frame=lambda _: self.touch(),
                on_change=self.touch,
                on_log=self.log.append,
            ),
        )
        self.tasks = Tasks()
        self.branch: Branch | None = None
        self.launch = Launch()
        self.notice: Notice | None = None
        self.status = ""
        self.head = self.cursor = self.length = 0
        self._can_go_on: bool | None = None
        self.held_elsewhere = False
        self.starting = True
        self._pinned: int | None = None
        self._selected: int | None = None
        self._version: tuple[int, int] | None = None
        self._frame = QTimer(self, singleShot=True, interval=_FRAME_MS)
        self._frame.timeout.connect(self.refresh)
        self._poll = QTimer(self, interval=_POLL_MS)
        self._poll.timeout.connect(self.poll)
        self._poll.start()

    @property
    def activity(self) -> Activity | None:
        return self.debugger.activity(self.branch) if self.branch else None

    @property
    def pause(self) -> Pause | None:
        return activity.gate.pause if (activity := self.activity) else None

    @property
    def at_head(self) -> bool:
        return self.cursor == self.head

    @property
    def selected(self) -> int:
        return self.cursor if self._selected is None else min(self._selected, self.cursor)

    @property
    def has_selection(self) -> bool:
        return self._selected is not None

    @property
    def step(self) -> Step | None:
        """The selected step."""
        return self.branch.shared_step(self.selected) if self.branch and self.length else None

    def open(self, branch: Branch | None, at: int | None = None) -> None:
        if branch is None or self.branch is None or branch.ref != self.branch.ref:
            # A branch that is running already has its Session, whose writer holds it.
            running = getattr(self.debugger.activity(branch), "branch", None) if branch else None
            self.branch = running or branch
            self._pinned, self._selected, self.length = at, None, -1
            self.status = ""
            self._read()
            self.opened.emit()
            self.moved.emit()
            if branch:
                self.remember("last", branch.ref)
        if at is None:
            self.go_to(None)
        else:
            self.jump(at)

    def go_to(self, step: int | None) -> None:
        """Move the cursor. At the head, or with None, it follows new steps."""
        self._pinned = None if step is None or step >= self.head else max(step, 0)
        self._selected = None
        self.refresh()
        self.revealed.emit(-1)

    def jump(self, step: int) -> None:
        self.go_to(step)
        self.select(step)

    def select(self, step: int | None, *, reveal: bool = False) -> None:
        self._selected = step
        self.changed.emit()
        if reveal and step is not None:
            self.revealed.emit(step)

    def touch(self) -> None:
        """Refresh at the next frame, unless the bench has been closed."""
        if self._poll.isActive() and not self._frame.isActive():
            self._frame.start()

    def refresh(self) -> None:
        self._frame.stop()
        if self.branch and self.branch.name is None:  # It has been deleted.
            self.open(None)
            return
        if self._read():
            self.moved.emit()
        self.changed.emit()

    def _read(self) -> bool:
        branch, before = self.branch, (self.length, self.cursor)
        self.length = branch.length if branch else 0
        self.head = max(self.length - 1, 0)
        self.cursor = self.head if self._pinned is None else min(self._pinned, self.head)
        self.launch = Launch.decode(branch.launch) if branch else Launch()
        self.held_elsewhere = bool(branch and not self.activity and branch.writer.leased_by)
        if self.length != before[0]:
            self._can_go_on = None
        return (self.length, self.cursor) != before

    @property
    def can_go_on(self) -> bool:
        """Whether the branch has an open turn to finish, or later messages to resend."""
        if self._can_go_on is None and (branch := self.branch):
            self._can_go_on = forks.can_go_on(branch)
        return bool(self.branch and self._can_go_on)

    def poll(self) -> None:
        """Take in what this or another process has written."""
        with suppress(StoreError):
            if self.held_elsewhere and self.branch:
                self.branch.writer.recover()
            version = self.store.version
            if version != self._version or self.held_elsewhere:
                self._version = version
                self.refresh()
                self.stored.emit()
                self.annotated.emit()
            elif self.activity:
                self.refresh()

    def remember(self, key: str, value: Any) -> None:
        """Save a preference. One that cannot be saved is not worth an error."""
        with suppress(StoreError):
            self.store.save_setting(f"window:{key}", value)

    def recall(self, key: str) -> Any:
        return self.store.setting(f"window:{key}")

    def remember_recent(self, kind: str, item: Any) -> None:
        self.remember(kind, [item, *(other for other in self.recall(kind) or [] if other != item)][:8])

    def say(self, status: str) -> None:
        """Put a few words in the status bar."""
        self.status = status
        self.changed.emit()

    def post(self, notice: Notice | None) -> None:
        if notice != self.notice:
            self.notice = notice
            self.noticed.emit()

    def withdraw(self, topic: str = "") -> None:
        """Take back the notice on a topic; with none, the complaint about whatever was last tried."""
        if self.notice and self.notice.topic == topic and (topic or self.notice.problem):
            self.post(None)

    def fail(
        self, error: BaseException, *offers: Offer, topic: str = "", applies: Callable[[], bool] = lambda: True
    ) -> None:
        mask = self.store.redactor.mask
        if isinstance(error, WorkbenchError):
            self.post(Notice(mask(str(error)), mask(error.traceback), offers, topic=topic, applies=applies))
        else:
            details = mask("".join(traceback.format_exception(error)))
            logging.getLogger("workbench").error("%s", details)
            self.post(Notice(mask(f"Workbench hit a bug: {type(error).__name__}: {error}"), details))

    def spawn(self, work: Coroutine[Any, Any, object], name: str) -> asyncio.Task[None]:
        """Run work in the background; if it fails, say so above the composer."""

        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self.fail(error)
            self.refresh()
            self.poll()

        self.touch()
        task = self.tasks.spawn(guarded(), name)
        task.add_done_callback(lambda _: work.close())
        task.add_done_callback(lambda _: self.touch())  # A command may be disabled for as long as its task lives.
        return task

    def attempt(self, action: Callable[[], object], name: str = "command") -> None:
        """Do something now, or in the background if it is a coroutine, and report its failure."""
        try:
            result = action()
        except Exception as error:
            self.fail(error)
        else:
            if isinstance(result, Coroutine):
                self.spawn(result, name)
            else:
                self.poll()
                self.touch()

    async def aclose(self) -> None:
        self._poll.stop()
        self.blockSignals(True)
        await self.debugger.aclose()
        await self.tasks.aclose()
        self._frame.stop()
