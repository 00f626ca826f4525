"""Edits that reach a conversation while it may be in the middle of a turn."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Iterable

from workbench.conversation.gate import Point
from workbench.core.errors import WorkbenchError
from workbench.core.keys.redactor import Redactor
from workbench.core.steps import StateChanged, Step
from workbench.core.view import View
from workbench.debugger.edits import Edit, live_step


class LiveEdits:
    def __init__(
        self, view: Callable[[], View], add_steps: Callable[[Iterable[Step]], Awaitable[None]], redactor: Redactor
    ) -> None:
        self._view, self._add_steps, self._redactor = view, add_steps, redactor
        self._waiting: list[tuple[Edit, asyncio.Future[StateChanged | None]]] = []

    async def apply(self, edit: Edit, *, mid_step: bool) -> StateChanged | None:
        """While a model or a tool is at work, the edit waits for the next gate."""
        if not mid_step:
            return await self._now(edit)
        applied = asyncio.Future[StateChanged | None]()
        self._waiting.append((edit, applied))
        return await applied

    async def _now(self, edit: Edit) -> StateChanged | None:
        await self._add_steps([])  # Takes in what others have stored.
        if step := live_step(edit, self._view(), self._redactor):
            await self._add_steps([step])
        return step

    async def flush(self) -> None:
        while self._waiting:
            edit, applied = self._waiting.pop(0)
            if not applied.done():
                try:
                    applied.set_result(await self._now(edit))
                except WorkbenchError as error:
                    applied.set_exception(error)

    async def on_reach(self, point: Point) -> Point:
        if not self._waiting:
            return point
        await self.flush()
        return dataclasses.replace(point, view=self._view().of(point.view.agent))
