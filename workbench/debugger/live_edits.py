"""Edits that reach a conversation loop while it may be in the middle of a turn."""

import asyncio
import dataclasses

from workbench.conversation.gate import Point
from workbench.conversation.loop import ConversationLoop
from workbench.core.errors import WorkbenchError
from workbench.core.keys.redactor import Redactor
from workbench.core.steps import StateChanged
from workbench.debugger.edits import Edit, live_step


class LiveEdits:
    def __init__(self, loop: ConversationLoop, redactor: Redactor) -> None:
        self._loop, self._redactor = loop, redactor
        self._waiting: list[tuple[Edit, asyncio.Future[StateChanged | None]]] = []

    async def apply(self, edit: Edit, *, mid_step: bool) -> StateChanged | None:
        """While a model or a tool is at work, the edit waits for the next gate."""
        if not mid_step:
            return await self._now(edit)
        applied = asyncio.Future[StateChanged | None]()
        self._waiting.append((edit, applied))
        return await applied

    async def _now(self, edit: Edit) -> StateChanged | None:
        await self._loop.add_steps([])  # Takes in what others have stored.
        if step := live_step(edit, self._loop.get_view(), self._redactor):
            await self._loop.add_steps([step])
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
        return dataclasses.replace(point, view=self._loop.get_view())
