"""What surrounds the messages: requests, replies and streams, as far as the three shapes agree."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from workbench.core.errors import FormatError, ModelError
from workbench.core.messages import Message, ToolSpec, Wire, with_call_ids
from workbench.core.steps import ModelReplied, Usage
from workbench.core.values import Tree, encode, freeze, to_json
from workbench.core.wire.fields import as_object, count_at, object_at, rest
from workbench.core.wire.translation import adapt

Event: TypeAlias = tuple[str | None, Tree]


@dataclass(frozen=True, slots=True)
class WireRequest:
    """`messages` starts with the system prompt, if there is one. `options` holds every other key of the body."""

    messages: list[Message]
    tools: tuple[ToolSpec, ...]
    model: str
    options: Tree


def options_of(body: Tree, *taken: str) -> Tree:
    """An empty list of tools counts as an option, so that it is written back."""
    taken = (*taken, "model", *(["tools"] if body.get("tools") else []))
    options: Tree = freeze({key: value for key, value in body.items() if key not in taken})
    return options


def error_text(error: Any) -> str:
    message = error.get("message", error) if isinstance(error, dict) else error
    return message if isinstance(message, str) else to_json(message)


def reply_body(body: Any, content_key: str) -> Tree:
    reply = as_object(body, "a reply")
    if reply.get(content_key) is None:
        cause = f"is an error: {error_text(reply['error'])}" if reply.get("error") else f"has no {content_key}"
        raise FormatError(f"The reply {cause}")
    return reply


def check_stream(error: Any, ended: bool) -> None:
    if error:
        raise ModelError(f"The model's stream reported an error: {error_text(error)}", passing=True)
    if not ended:
        raise ModelError("The model's stream ended before the reply was complete", code="connection", passing=True)


def read_openai_usage(usage: Any, sent: str, received: str) -> Usage:
    """OpenAI's two shapes differ only in what they call the two totals."""
    usage = as_object(usage, "usage")
    cached = count_at(object_at(usage, f"{sent}_details"), "cached_tokens")
    reasoning = count_at(object_at(usage, f"{received}_details"), "reasoning_tokens")
    return Usage(count_at(usage, sent), cached, count_at(usage, received), reasoning)


def write_openai_usage(usage: Usage, sent: str, received: str) -> Tree:
    return {
        sent: usage.input_tokens,
        received: usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        f"{sent}_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        f"{received}_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


@dataclass(frozen=True, slots=True)
class Reply:
    """A step, ready to be written in one shape. `raw` is its recorded envelope, if that is in the same shape."""

    message: Message
    raw: Tree
    model: str
    usage: Usage
    stamp: str

    def written_usage(self, read: Callable[[Any], Usage], fresh: Tree) -> Tree:
        """The provider's own figures where they still hold, since they say more than a Usage does."""
        recorded = rest(self.raw.get("usage"))
        return fresh | recorded if read(recorded) == self.usage else fresh


def prepare_reply(step: ModelReplied, wire: Wire) -> Reply:
    message = next(adapt([with_call_ids(step.message)], wire), Message("assistant"))
    raw = (step.raw or {}) if step.message.wire == wire else {}
    stamp = hashlib.sha256(encode([step.number, step.time, step.message])).hexdigest()[:24]
    return Reply(message, raw, step.model or "unknown", step.usage or Usage(), stamp)
