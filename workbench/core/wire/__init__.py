"""The three wire shapes: Chat Completions, Responses and Anthropic Messages.

Reading raises FormatError and nothing else. A message written back in the shape it was read in keeps its values and
their order, less null fields; in another shape it loses what only its own provider understands. Writing does not
pair calls with results: `workbench.core.repair` does. Written bodies share read-only values with their messages.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from workbench.core.deltas import Delta
from workbench.core.messages import Message, ToolSpec, Wire
from workbench.core.steps import ModelReplied, Usage
from workbench.core.values import Tree
from workbench.core.wire import anthropic, chat, responses
from workbench.core.wire.envelope import Event, WireRequest

__all__ = ["WIRES", "Event", "StreamReader", "WireRequest", "WireShape"]


class StreamReader(Protocol):
    def feed(self, event: Any, /) -> list[Delta]:
        """Take the parsed data of one server-sent event."""

    def finish(self) -> ModelReplied:
        """The whole reply. Raises a passing ModelError if the stream was cut or carried an error."""


class WireShape(Protocol):
    @property
    def StreamReader(self) -> Callable[[], StreamReader]: ...
    def read_messages(self, items: Any, /) -> list[Message]: ...
    def read_tools(self, tools: Any, /) -> tuple[ToolSpec, ...]: ...
    def read_usage(self, usage: Any, /) -> Usage: ...
    def read_request(self, body: Any, /) -> WireRequest: ...
    def read_reply(self, body: Any, /) -> ModelReplied: ...
    def write_request(
        self,
        messages: Iterable[Message],
        tools: Iterable[ToolSpec] = (),
        model: str = "",
        options: Mapping[str, Any] | None = None,
    ) -> Tree: ...
    def write_reply(self, step: ModelReplied) -> Tree: ...
    def write_stream(self, step: ModelReplied) -> list[Event]:
        """The reply as events. Over HTTP, Chat Completions also ends with the line `data: [DONE]`."""


WIRES: dict[Wire, WireShape] = {"openai-chat": chat, "openai-responses": responses, "anthropic": anthropic}
