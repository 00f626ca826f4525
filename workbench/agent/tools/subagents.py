"""An agent that is asked to respond from inside a tool, and so becomes a sub-agent of that tool's run."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from workbench.conversation.agent import Agent, ToolScope
from workbench.conversation.reports import Response
from workbench.core.messages import Message
from workbench.core.values import Tree


class PausableTimeout:
    """A timeout that stands still while a sub-agent runs where someone can pause it."""

    def __init__(self, seconds: float | None) -> None:
        self.timeout = asyncio.timeout(seconds)
        self._holds = 0
        self._left: float | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        loop, deadline = asyncio.get_running_loop(), self.timeout.when()
        if deadline is not None:
            self._left = deadline - loop.time()
            self._move(None)
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            if not self._holds and self._left is not None:
                self._move(loop.time() + self._left)

    def _move(self, deadline: float | None) -> None:
        try:
            self.timeout.reschedule(deadline)
        except RuntimeError:  # The tool has already ended or timed out.
            self._left = None


class Caller:
    """The tool call in which code is running."""

    def __init__(self, scope: ToolScope, timeout: PausableTimeout) -> None:
        self.scope, self._timeout, self._loop = scope, timeout, asyncio.get_running_loop()
        self.state: Tree = scope.view.state

    async def delegate(self, agent: Agent, messages: Sequence[Message]) -> Response:
        if asyncio.get_running_loop() is not self._loop:  # A sync tool has started an event loop of its own.
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self.delegate(agent, messages), self._loop)
            )
        try:
            if not self.scope.may_pause:
                return await self.scope.delegate(agent, messages)
            with self._timeout.held():
                return await self.scope.delegate(agent, messages)
        finally:
            self.state = self.scope.view.state


_caller: ContextVar[Caller | None] = ContextVar("the calling tool", default=None)


@contextmanager
def calling(caller: Caller) -> Iterator[None]:
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)


def current_caller() -> Caller | None:
    """A task that outlives its tool is on its own, unless there is a gate that it would slip past."""
    caller = _caller.get()
    return caller if caller and (caller.scope.may_pause or not caller.scope.ended) else None
