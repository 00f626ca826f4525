"""Searching every session's messages as the user types."""

import asyncio
from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from workbench.debugger.upkeep import find_messages
from workbench.store.search import Hit
from workbench.ui.bench import Bench
from workbench.ui.lines import Line
from workbench.ui.spans import Span, note


def hit_line(hit: Hit) -> Line:
    below = [note(f"step {hit.step} · {hit.title}")]
    return Line(("hit", hit.ref, hit.step), [Span(hit.snippet)], below=below, tip=hit.snippet)


class MessageFinder:
    """Only the latest search reports, and only while its owner exists."""

    def __init__(self, owner: QWidget, bench: Bench, limit: int, report: Callable[[list[Hit]], object]) -> None:
        self._bench, self._limit, self._report = bench, limit, report
        self._task: asyncio.Task[None] | None = None
        owner.destroyed.connect(lambda: self.find(""))

    def find(self, text: str) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._bench.spawn(self._find(text), "search") if text.strip() else None

    async def _find(self, text: str) -> None:
        self._report(await find_messages(self._bench.store, text, self._limit))
