"""The seam between an agent and whatever answers its requests, and the scripted model."""

import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from workbench.core.deltas import Delta
from workbench.core.errors import AgentError
from workbench.core.messages import Message, Part, Reasoning, Text
from workbench.core.request import Request
from workbench.core.steps import ModelReplied


@runtime_checkable
class Model(Protocol):
    @property
    def name(self) -> str: ...

    async def reply(self, request: Request, emit: Callable[[Delta], Awaitable[None]]) -> ModelReplied:
        """Make one attempt, emitting text as it comes, and raise ModelError if it fails.

        The caller retries, and fills in the step's number, time, author and timings.
        """


@dataclass(frozen=True, slots=True)
class _FunctionModel:
    name: str
    function: Callable[[Request], Any]

    async def reply(self, request: Request, emit: Callable[[Delta], Awaitable[None]]) -> ModelReplied:
        parts: list[Part] = []

        async def take(piece: Any) -> None:
            part = Text(piece) if isinstance(piece, str) else piece
            if not isinstance(part, Part):
                raise AgentError(f"A function_model returns text, a ToolCall or a list of them, not {piece!r:.80}")
            if isinstance(part, Text | Reasoning) and part.text:
                await emit(Delta("text" if isinstance(part, Text) else "reasoning", part.text))
            if isinstance(part, Text) and parts and isinstance(parts[-1], Text):
                parts[-1] = Text(parts[-1].text + part.text)
            elif part != Text(""):
                parts.append(part)

        answer = self.function(request)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, AsyncIterable):
            async for piece in answer:
                await take(piece)
        else:
            for piece in answer if isinstance(answer, list | tuple | Generator) else [answer]:
                await take(piece)
        return ModelReplied(message=Message("assistant", tuple(parts)), model=self.name, cost=0.0)


def function_model(function: Callable[[Request], Any], *, name: str = "script") -> Model:
    """A model whose replies come from a sync or async function of the request.

    The function returns text, a ToolCall or a list of both. A generator streams what it yields.
    """
    return _FunctionModel(name, function)
