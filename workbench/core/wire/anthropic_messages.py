"""Anthropic messages and their content blocks."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Final

from msgspec.structs import replace

from workbench.core.messages import Image, Message, Opaque, Part, Reasoning, Text, ToolCall, parse_call
from workbench.core.values import Tree
from workbench.core.wire import content
from workbench.core.wire.fields import as_objects, given, hint, reader, rest, text_at
from workbench.core.wire.translation import adapt

WIRE: Final = "anthropic"
_APART = "wb:apart"
_DATA_URL = re.compile(r"data:([^;,]*);base64,")


@reader
def read_messages(items: Any) -> list[Message]:
    messages: list[Message] = []
    last_role = None
    for item in as_objects(items, "messages"):
        role, extra = content.read_role(item)
        extra |= rest(item, "role", "content") | ({_APART: True} if role == last_role else {})
        first, *others = _split(Message(role, wire=WIRE), item.get("content"))
        messages += [replace(first, extra=extra | (first.extra or {})) if extra else first, *others]
        last_role = role
    return messages


def _split(blank: Message, body: Any) -> Iterator[Message]:
    """One message for each tool result, and one for each run of other blocks."""
    parts, hints = content.read_content(body, read_block)
    if not parts:
        yield replace(blank, extra=hints or None)
    for are_results, group in groupby(parts, lambda part: isinstance(part, Opaque) and part.label == "tool_result"):
        if are_results:
            yield from (_read_result(part.data) for part in group if isinstance(part, Opaque))
        else:
            yield replace(blank, parts=tuple(group), extra=hints or None)


def _read_result(block: Tree) -> Message:
    extra = rest(block, "type", "tool_use_id", "content", "is_error")
    call_id, failed = text_at(block, "tool_use_id"), bool(block.get("is_error"))
    return Message("tool", content.read_result(call_id, "", block.get("content"), extra, read_block, failed), wire=WIRE)


def read_block(block: Tree) -> Part:
    match block:
        case {"type": "text"}:
            return Text(text_at(block, "text"), rest(block, "type", "text") or None)
        case {"type": "thinking" | "redacted_thinking"}:
            return content.read_thinking(block)
        case {"type": "tool_use"}:
            extra = rest(block, "type", "id", "name", "input") or None
            return parse_call(text_at(block, "name"), block.get("input"), text_at(block, "id"), extra)
        case {"type": "image", "source": {"type": "base64" | "url"} as source}:
            url = text_at(source, "url") or f"data:{text_at(source, 'media_type')};base64,{text_at(source, 'data')}"
            return Image(url, rest(block, "type", "source") or None)
    return content.opaque(block)


def write_block(part: Part) -> Any:
    match part:
        case Text():
            return {"type": "text", "text": part.text, **rest(part.extra)}
        case Reasoning():
            return content.write_thinking(part)
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.args, **rest(part.extra)}
        case Image():
            source = {"type": "url", "url": part.url}
            if inline := _DATA_URL.match(part.url):
                source = {"type": "base64", "media_type": inline[1], "data": part.url[inline.end() :]}
            return {"type": "image", "source": source, **rest(part.extra)}
    return part.data if isinstance(part, Opaque) else None


def sendable(message: Message) -> Sequence[Part]:
    """The API refuses blank text, and thinking that it did not sign."""
    if message.wire == WIRE:
        return [part for part in message.parts if not isinstance(part, Reasoning) or content.is_thinking_block(part)]
    return [
        part
        for part in message.parts
        if not (isinstance(part, Text) and part.text.isspace())
        and not (isinstance(part, Reasoning) and (part.id or not part.sealed))
    ]


def write_messages(messages: Iterable[Message]) -> Tree:
    """The `system` and `messages` of a request."""
    items: list[Tree] = []
    for message in adapt(messages, WIRE):
        item = _write_message(message)
        if message.wire != WIRE:
            if not item["content"]:
                continue
            # Only some models take a system message in mid-conversation; all take a user's.
            if message.role == "system" and items and items[-1]["role"] != "system":
                item["role"] = "user"
        if items and items[-1]["role"] == item["role"] and not hint(message.extra, _APART):
            items[-1]["content"] = _as_blocks(items[-1]["content"]) + _as_blocks(item["content"])
        else:
            items.append(item)
    if items and items[0]["role"] == "system":
        return {"system": items[0]["content"], "messages": items[1:]}
    return {"messages": items}


def _as_blocks(body: str | list[Any]) -> list[Any]:
    return body if isinstance(body, list) else [write_block(Text(body))] if body else []


def _write_message(message: Message) -> Tree:
    if message.role != "tool":
        body = content.write_content(sendable(message), message.extra, write_block)
        return {"role": message.role, "content": body, **rest(message.extra)}
    result, others = content.result_of(message)
    block = {"type": "tool_result", "tool_use_id": result.call_id}
    block |= {"content": content.write_result(result, others, write_block), **given(is_error=result.is_error)}
    return {"role": "user", "content": [block | rest(result.extra)], **rest(message.extra)}
