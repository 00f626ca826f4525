"""A model request as the program sent it."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from workbench.core.assembler import SeenRequest, key_of
from workbench.core.errors import FormatError
from workbench.core.keys.finding import Key, find_keys
from workbench.core.messages import Image, Message, Opaque, Text, Wire
from workbench.core.values import Tree, freeze, parse_json
from workbench.core.wire import WIRES
from workbench.recorder.client import Client

_ENDPOINTS: dict[tuple[str, str], Wire] = {
    ("openai", "/chat/completions"): "openai-chat",
    ("openai", "/responses"): "openai-responses",
    ("anthropic", "/v1/messages"): "anthropic",
}
LINKS = ("previous_response_id", "conversation")
# These say how a request travels, and would be wrong for any other.
_NOT_STORED = (*LINKS, "stream", "stream_options", "prompt_cache_key")
_canonical = msgspec.json.Encoder(order="sorted").encode


def wire_of(provider: str, method: str, path: str) -> Wire | None:
    return _ENDPOINTS.get((provider, path.rstrip("/"))) if method == "POST" else None


def identity(message: Message) -> Hashable:
    """What tells a message from another, however a framework respells it when it sends it again."""
    if len(message.parts) == 1 and type(message.parts[0]) is Text:
        return key_of(message)
    details: list[Any] = [call.args for call in message.tool_calls]
    if message.role != "assistant":
        details += [part.url for part in message.parts if isinstance(part, Image)]
        details += [_uncached(part.data) for part in message.parts if isinstance(part, Opaque)]
    return (key_of(message), _canonical(details)) if details else key_of(message)


def _uncached(block: Any) -> Any:
    """A cache mark moves to the newest message with each request."""
    return {key: value for key, value in block.items() if key != "cache_control"} if isinstance(block, dict) else block


@dataclass(slots=True)
class Incoming:
    """Once `follows` is known, the history in `seen` starts with the messages that the upstream keeps."""

    wire: Wire
    body: bytes
    seen: SeenRequest
    options: Tree
    follows: bool = False

    @classmethod
    def read(cls, wire: Wire, body: bytes) -> "Incoming":
        request = WIRES[wire].read_request(parse_json(body))
        if request.options.get("background"):
            raise FormatError("The reply to a background request is fetched separately")
        lead = sum(message.role == "system" for message in request.messages[:1])
        system, history = request.messages[:lead], request.messages[lead:]
        stored = freeze({name: value for name, value in request.options.items() if name not in _NOT_STORED})
        seen = SeenRequest(system, history, list(map(identity, history)), request.tools, request.model, stored, True)
        return cls(wire, body, seen, request.options)

    @property
    def streamed(self) -> bool:
        return bool(self.options.get("stream"))

    @property
    def links(self) -> Tree:
        """The options that name a history which the upstream keeps."""
        return {name: self.options[name] for name in LINKS if self.options.get(name)}

    @property
    def link(self) -> str:
        link = next(iter(self.links.values()), "")
        return str(link.get("id", "") if isinstance(link, dict) else link)

    def credentials(self) -> Iterator[Key]:
        """Servers that the provider is to call come with keys of their own."""
        return find_keys([self.seen.options, *(tool.extra for tool in self.seen.tools)])


def keys_of(client: Client) -> Iterator[Key]:
    headers = {name.decode(): value.decode("latin-1") for name, value in client.headers if b"idempotency" not in name}
    return find_keys([headers, f"?{client.query}"])
