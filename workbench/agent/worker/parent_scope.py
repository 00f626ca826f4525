"""The scope of a tool in the worker, whose run is in the parent process."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from workbench.agent.worker.pipe import Fault, Packet
from workbench.agent.worker.protocol import Description
from workbench.conversation.agent import Agent
from workbench.conversation.reports import Response, StopReason
from workbench.core.changes import Change
from workbench.core.messages import Message
from workbench.core.paths import PathLike, parse_path
from workbench.core.view import View


class ParentScope:
    may_pause = True
    ended = False

    def __init__(
        self,
        view: View,
        ask: Callable[[str, Any], Awaitable[tuple[View, Packet]]],
        lend: Callable[[Agent], AbstractContextManager[Description]],
    ) -> None:
        self.view, self._ask, self._lend = view, ask, lend

    async def _request(self, op: str, body: Any) -> Packet:
        self.view, answer = await self._ask(op, body)
        if answer.op == "refused":
            raise answer.read(Fault).error()
        if answer.op == "interrupted":
            raise asyncio.CancelledError
        return answer

    async def write(self, updates: list[tuple[PathLike, Any]]) -> None:
        await self._request("write", [Change(parse_path(path), new=value) for path, value in updates])

    async def delegate(self, agent: Agent, messages: Sequence[Message]) -> Response:
        with self._lend(agent) as description:
            answer = await self._request("delegate", [description, messages])
        message, stop_reason = answer.read(tuple[Message, StopReason])
        is_parsed = agent.info.structured and stop_reason == "done"
        return Response(message, stop_reason, await agent.parse(message.content) if is_parsed else None)
