"""One branch's steps in memory, changed all or nothing."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from msgspec.structs import replace

from workbench.conversation.handlers import OnSteps, fire
from workbench.conversation.ledger import Ledger
from workbench.core.errors import InputError
from workbench.core.keys.redactor import Redactor
from workbench.core.steps import StateChanged, Step, now
from workbench.core.view import View, fold

S = TypeVar("S", bound=Step)
_enclosing: ContextVar[tuple[object, ...]] = ContextVar("enclosing changes", default=())


class Journal:
    """The opening steps are committed with the first change, unless the ledger turns out to have its own."""

    def __init__(self, handlers: Sequence[OnSteps], opening: Iterable[Step]) -> None:
        ledgers = [handler for handler in handlers if isinstance(handler, Ledger)]
        if len(ledgers) > 1:
            raise InputError("These handlers belong to two stored sessions; a conversation can be saved to one")
        self.ledger = ledgers[0] if ledgers else None
        self.redactor = self.ledger.redactor if self.ledger else Redactor()
        self.session_id = self.ledger.ref if self.ledger else uuid.uuid4().hex
        self.on_write: Callable[[View, StateChanged], Awaitable[None]] | None = None
        self.committed = 0
        self._observers = [handler for handler in handlers if handler is not self.ledger]
        self._lock = asyncio.Lock()
        self._change: object | None = None
        self._loaded = self._held = False
        self.reopen(opening)

    def reopen(self, opening: Iterable[Step]) -> None:
        """Replace the opening steps, while nothing is committed."""
        self._view = View()
        for step in opening:
            self.add(step)

    @property
    def view(self) -> View:
        while not self._loaded and self._take_page():
            pass
        return self._view

    def _take_page(self) -> bool:
        steps = list(map(self.redactor.reveal, self.ledger.since(self.committed))) if self.ledger else []
        if steps:
            self._view = fold(steps, self._view if self.committed else None)
            self.committed = self._view.length
        self._loaded = not steps
        return not self._loaded

    async def catch_up(self) -> None:
        """Take in what others have stored, letting the event loop breathe between pages."""
        while self._change is None and self._take_page():
            await asyncio.sleep(0)

    def reveal_keys(self) -> None:
        """Put back the keys that have become known since their steps were read."""
        if self._change is None and any(map(self.redactor.value_of, self.view.masks)):
            # Every step is a new object, so that whoever mirrors the old ones can tell.
            self._view = fold(replace(self.redactor.reveal(step)) for step in self._view.steps())

    def move_to(self, stored: Iterable[Step]) -> None:
        """Go on from other steps, which the ledger now has."""
        self._view = fold(map(self.redactor.reveal, stored))
        self.committed = self._view.length

    @contextmanager
    def holding(self) -> Iterator[None]:
        with self.ledger.holding() if self.ledger else nullcontext():
            while self._change is None and self._take_page():
                pass
            self._held = True
            try:
                yield
            finally:
                self._held = False

    def add(self, step: S) -> S:
        """Number a step and apply it. Call this inside `change()`."""
        when = step.time if step.time or step.origin == "imported" else now()
        step = replace(self.redactor.reveal(step), number=self._view.length, time=when)
        self._view = self._view.after(step)
        return step

    @asynccontextmanager
    async def change(self, *, quiet: bool = False) -> AsyncIterator[None]:
        """Commit the steps added inside, or undo them on any error. A quiet change goes to the ledger alone.

        A change that a handler makes joins the change that fired the handler.
        """
        if self._change is not None and self._change in _enclosing.get():
            before = self._view
            try:
                yield
            except BaseException:
                self._view = before
                raise
            return
        async with self._lock:
            if not self._held:
                await self.catch_up()
            before, self._change = self._view, object()
            token = _enclosing.set((*_enclosing.get(), self._change))
            try:
                yield
                await self._commit(quiet)
            except BaseException:
                self._view = before
                raise
            finally:
                self._change = None
                _enclosing.reset(token)

    async def _commit(self, quiet: bool) -> None:
        seen = self.committed
        while not quiet and self._observers and seen < self._view.length:
            steps, seen = tuple(self._view.steps(seen)), self._view.length
            for observer in self._observers:
                await fire(observer, steps)
        if self.ledger and self.committed < self._view.length:
            self.ledger(self._view.steps(self.committed))
        self.committed = self._view.length
