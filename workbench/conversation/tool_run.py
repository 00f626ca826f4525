"""A tool at work: what it writes, and the sub-agents that it runs."""

import asyncio
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from workbench.conversation.agent import Agent
from workbench.conversation.calls import Call
from workbench.conversation.history import add_plainly
from workbench.conversation.masked import require_unmasked_state
from workbench.conversation.reports import Response
from workbench.core.changes import plan
from workbench.core.errors import AgentError, ModelError, StateError
from workbench.core.messages import Message
from workbench.core.paths import PathLike
from workbench.core.steps import CallEnded, CallStarted, StateChanged, ToolFinished
from workbench.core.view import View

if TYPE_CHECKING:
    from workbench.conversation.turn import Turn


class ToolRun:
    """The `ToolScope` of one call. A call that was resumed enters the sub-agents that it had started again."""

    def __init__(self, turn: "Turn", call: Call) -> None:
        self._turn, self._host, self._call = turn, turn.host, call
        self._earlier = self._host.subagents_of(call.id) if call.resumed else []
        self._subagents: list[asyncio.Event] = []
        self._interruption: Exception | None = None
        self.ended = False
        self.may_pause = self._host.gate is not None

    @property
    def view(self) -> View:
        return self._turn.view

    async def result(self) -> ToolFinished:
        if self._call.request is None:
            raise TypeError("Only a tool call can be run")
        try:
            result = await self._turn.agent.call_tool(self.view, self._call.request, self)
            for finished in self._subagents:
                await finished.wait()
        finally:
            self.ended = True
        if self._interruption:
            raise self._interruption
        return result

    def _require_running(self) -> None:
        if self.ended or self._interruption:
            raise StateError(f"{self._call.name} has ended, so it can no longer change the state or run an agent")

    async def write(self, updates: list[tuple[PathLike, Any]]) -> None:
        self._require_running()
        turn = self._turn
        if turn.call is None or not (turn.hooks_on and turn.agent.info.watches_updates):
            await self._host.write(self._call, updates)
            return
        async with self._host.journal.change():  # The loop tells the main agent of every write.
            before = self.view
            if step := await self._host.write(self._call, updates):
                require_unmasked_state(self.view)
                await turn.agent.context_updated(before, step.changes)

    async def delegate(self, agent: Agent, messages: Sequence[Message]) -> Response:
        self._require_running()
        self._host.journal.redactor.add(agent.info.keys)
        self._subagents.append(finished := asyncio.Event())
        try:
            return await self._run_subagent(agent, messages)
        except (AgentError, ModelError):
            raise
        except Exception as error:
            # A pause that was left, a refusal or a fault of the store is not the tool's to catch and go on from.
            self._interruption = error
            raise asyncio.CancelledError from error
        finally:
            finished.set()

    async def _run_subagent(self, agent: Agent, messages: Sequence[Message]) -> Response:
        host, call = self._host, Call("agent", agent.info.name, self._call)
        turn = dataclasses.replace(self._turn, agent=agent, call=call, system_prompt=None)
        if earlier := next((step for step in self._earlier if step.name == call.name), None):
            self._earlier.remove(earlier)
            end = self._end_of(earlier)
            call.id, call.resumed = earlier.number, not (end and (end.error or end.cancelled))
            if end and call.resumed:
                return await turn.parsed(Response(turn.view.history.last or Message("assistant")))
        await host.begin(call)
        try:
            if not turn.view.history.count:
                await self._brief(call, agent, messages)
            response = await turn.conduct(turn)
            if response.stop_reason == "nothing_to_do":
                response = await turn.parsed(Response(turn.view.history.last or response.message))
        except (AgentError, ModelError, asyncio.CancelledError) as error:
            await host.cancel_calls(call.id, "Cancelled: the agent was stopped.")
            await host.end(call, _ended_by(error))
            raise
        await host.end(call, CallEnded())
        return response

    def _end_of(self, started: CallStarted) -> CallEnded | None:
        ends = (step for step in self.view.steps(started.number) if isinstance(step, CallEnded))
        return next((step for step in ends if step.call == started.number), None)

    async def _brief(self, call: Call, agent: Agent, messages: Sequence[Message]) -> None:
        """The run has one state, so a sub-agent's own context only adds the keys that it lacks."""
        host, state = self._host, self.view.state
        async with host.journal.change():
            for message in messages:
                add_plainly(host.journal, message, call.id)
            if seeds := plan(state, [((key,), value) for key, value in agent.info.context.items() if key not in state]):
                await host.add(StateChanged(changes=seeds, by=call.name), call)


def _ended_by(error: BaseException) -> CallEnded:
    if isinstance(error, asyncio.CancelledError):
        return CallEnded(cancelled=True)
    return CallEnded(error=str(error) or type(error).__name__)
