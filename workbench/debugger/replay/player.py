"""Plays a tape through the loop: it is the loop's gate, and starts each turn."""

import asyncio
import dataclasses
from collections import deque
from contextlib import suppress

from workbench.conversation.gate import Decision, Point
from workbench.core.steps import ModelReplied, ToolFinished
from workbench.debugger.replay.cursor import BreaksOffError, Cursor
from workbench.debugger.replay.feed import outlasts_its_call
from workbench.debugger.replay.model_side import ModelSide
from workbench.debugger.replay.stage import Stage
from workbench.debugger.replay.tape import Turn
from workbench.debugger.replay.tool_side import ToolSide


class Player:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._model, self._tools = stage, ModelSide(stage), ToolSide(stage)
        stage.agent.prepare = self._model.prepare

    async def __call__(self, point: Point, /) -> Decision | None:
        stage, pending = self._stage, point.pending
        if isinstance(pending, ModelReplied):
            return await self._model.after(point, pending)
        if isinstance(pending, ToolFinished):
            return await self._tools.after(point, pending)
        if point.at == "model_error":
            return await stage.gate.watch(await stage.gate.reach(point))
        await asyncio.sleep(0)  # Recorded answers never wait, and would keep the event loop to themselves.
        if point.call is None:
            return await self._model.before(point)
        await stage.feed.flush()
        return await self._tools.before(dataclasses.replace(point, view=stage.loop.get_view()), point.call)

    async def play(self) -> None:
        stage = self._stage
        turns = stage.tape.turns
        if turns[-1].failed or not any(turn.replies for turn in turns):
            turns[-1].open_ended = True
        for turn in turns[: stage.plan.turns]:
            stage.cursor = Cursor(turn)
            await self._play_turn(turn)
        stage.referee.note(stage.changed_message())
        if stage.plan.live_model and stage.plan.turns is None and not stage.referee.report.live_replies:
            raise stage.referee.give_up("The model was never called: these steps hold no request for it to answer")

    async def _play_turn(self, turn: Turn) -> None:
        stage, cursor = self._stage, self._stage.cursor
        stage.loop.set_system_prompt(self._model.override)
        stage.feed.queue(turn.lead)
        if turn.carried:
            cursor.spans = deque(turn.carried.spans)
            stage.feed.queue(turn.carried.after)
        while True:
            await stage.feed.flush()
            if stage.loop.get_view().unfinished:
                with suppress(BreaksOffError):
                    await stage.loop.resume()
            if cursor.went_live or not cursor.on_script or not await self._bridge():
                break
        self._model.end_turn()
        stage.feed.queue(filter(outlasts_its_call, turn.given()))
        await stage.feed.flush()

    async def _bridge(self) -> bool:
        """Copy what the loop would never ask for, such as a second reply in a row. False at the turn's end."""
        stage, cursor = self._stage, self._stage.cursor
        for span in filter(None, cursor.spans):
            stage.feed.queue([span])
            self._tools.played(span)
        cursor.spans.clear()
        await stage.feed.flush()
        await asyncio.sleep(0)
        reply, view = cursor.upcoming, stage.loop.get_view()
        if reply and (view.open_calls or not view.unfinished):
            stage.feed.queue([reply.step])
            self._model.follow(reply.step.message, served=True)
        return reply is not None
