"""Searching every session's messages as the user types."""

import asyncio
from collections.abc import Callable, Iterator

from PySide6.QtWidgets import QWidget

from workbench.debugger.upkeep import find_messages
from workbench.store import Store
from workbench.store.search import Hit
from workbench.ui.lines import Line, heading
from workbench.ui.segments import Segment, note
from workbench.ui.tasks import TaskRunner


class MessageFinder:
    """`on_change` is called when the hits go and when new ones come. Only the latest search reports, and only while
    its owner exists.
    """

    def __init__(
        self, owner: QWidget, store: Store, tasks: TaskRunner, limit: int, on_change: Callable[[], object]
    ) -> None:
        self.hits: list[Hit] = []
        self._store, self._tasks, self._limit, self._on_change = store, tasks, limit, on_change
        self._task: asyncio.Task[None] | None = None
        owner.destroyed.connect(lambda: self._cancel())

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def find(self, text: str) -> None:
        self._cancel()
        self.hits = []
        self._on_change()
        self._task = self._tasks.spawn(self._find(text), "search") if text.strip() else None

    async def _find(self, text: str) -> None:
        self.hits = await find_messages(self._store, text, self._limit)
        self._on_change()

    def lines(self) -> Iterator[Line]:
        if self.hits:
            yield heading("IN MESSAGES")
        for hit in self.hits:
            below = [note(f"step {hit.step} · {hit.title}")]
            yield Line(("hit", hit.ref, hit.step), [Segment(hit.snippet)], below=below, tip=hit.snippet)
