"""Messages as tracers spell them: JSON text, flattened attributes or events, with any provider's blocks inside."""

from collections.abc import Iterator
from typing import Any

from workbench.core.errors import FormatError
from workbench.core.messages import Image, Message, Part, Reasoning, Role, parse_call
from workbench.core.values import Tree, parse_json
from workbench.core.wire import anthropic
from workbench.formats.readers.blocks import read_block, read_blocks, read_call
from workbench.formats.readers.common import as_text, records, without
from workbench.formats.readers.frameworks import result_message, text_parts
from workbench.formats.readers.gemini import read_content
from workbench.formats.readers.otel_spans import Span

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_BLOCKS = ("text", "input_text", "output_text", "image", "image_url", "thinking", "tool_use", "tool_result")
_BEDROCK_BLOCKS = (["text"], ["toolUse"], ["toolResult"])
_ELIDED = "<elided>"  # What ADK logs in place of content that it was told not to capture.


def decoded(value: Any) -> Any:
    """Exporters that cannot nest values write JSON text, and may cut it short."""
    try:
        return parse_json(value) if isinstance(value, str) and value.startswith(("[", "{")) else value
    except FormatError:
        return value


def indexed(attributes: Tree, prefix: str, inner: str = "") -> list[Tree]:
    """The list that was flattened to `prefix.N.inner.key`."""
    items: dict[int, Tree] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            index, _, rest = key[len(prefix) + 1 :].partition(".")
            if index.isdecimal():
                items.setdefault(int(index), {})[rest.removeprefix(inner)] = value
    return [items[index] for index in sorted(items)]


def unflattened(attributes: Tree, prefix: str) -> list[Tree]:
    messages = indexed(attributes, prefix, "message.")
    for message in messages:
        calls = indexed(message, "tool_calls", "tool_call.") or decoded(message.get("tool_calls")) or []
        message["tool_calls"] = [{key.removeprefix("function."): item for key, item in call.items()} for call in calls]
        if name := message.get("function_call_name") or message.get("function_call.name"):
            arguments = message.get("function_call_arguments_json") or message.get("function_call.arguments")
            message["tool_calls"].append({"name": name, "arguments": arguments})
        if contents := indexed(message, "contents", "message_content."):
            message["parts"] = [block for block in contents if block.get("type") != "tool_use"]
    return messages


def from_events(span: Span) -> tuple[list[Tree], list[Tree]]:
    listed = [
        (as_text(event.get("event.name")), event)
        for event in records(decoded(span.get("events")))
        if isinstance(event, dict)
    ]
    inputs, outputs = [], []
    for name, body in [*span.events, *listed]:
        if isinstance(inner := decoded(body.get("gen_ai.event.content")), dict):
            body = inner
        if body.get("content") == _ELIDED:
            continue
        if name == "gen_ai.choice":
            message = decoded(body.get("message", body))
            outputs.append(message if isinstance(message, dict) else {"content": body.get("message")})
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            inputs.append({"role": name.split(".")[1], "tool_call_id": body.get("id"), **body})
    return inputs, outputs


def _messages(record: Any, default: Role) -> Iterator[Message]:
    if not isinstance(record, dict):
        record = {"content": as_text(record)}
    if isinstance(content := record.get("content"), dict) and "parts" in content:
        yield from read_contents({"role": default} | without(content))
        return
    role = _ROLES.get(str(record.get("role") or default).lower(), "user")
    blocks = decoded(record.get("parts")) or as_blocks(record.get("content"))
    parts: list[Part] = [Reasoning(record["reasoning"])] if isinstance(record.get("reasoning"), str) else []
    items = [_block(block) for block in records(blocks or [])]
    results = [item for item in items if isinstance(item, Message)]
    parts += [item for item in items if not isinstance(item, Message)]
    parts += map(read_call, decoded(record.get("tool_calls")) or ())
    yield from results
    if results and not parts:
        return
    if role == "tool" or record.get("tool_call_id"):
        yield result_message(record.get("tool_call_id"), record.get("name"), parts)
    else:
        yield Message(role, tuple(parts))


def as_blocks(content: Any) -> Any:
    """Text that spells a list of content blocks is that list. Any other text, JSON too, is what was said."""
    blocks = decoded(content)
    return blocks if isinstance(blocks, list) and blocks and all(map(_is_block, blocks)) else content


def _is_block(block: Any) -> bool:
    return isinstance(block, dict) and (block.get("type") in _BLOCKS or list(block) in _BEDROCK_BLOCKS)


def _block(block: Any) -> Part | Message:
    match block:
        case {"type": "tool_call_response"} if not block.get("builtin"):
            response = block.get("response", block.get("result"))
            parts = (
                read_blocks(blocks)
                if (blocks := as_blocks(response)) is not response
                else text_parts(as_text(response))
            )
            return result_message(block.get("id"), block.get("name"), parts)
        case {"type": "tool_result"}:
            return anthropic.read_messages([{"role": "user", "content": [block]}])[0]
        case {"toolUse": dict(use)}:
            return parse_call(use["name"], use.get("input"), use.get("toolUseId", ""))
        case {"toolResult": dict(result)}:
            failed = result.get("status") == "error"
            return result_message(result.get("toolUseId"), "", read_blocks(result.get("content")), is_error=failed)
        case {"image.image.url": str(url)} | {"image.url": str(url)}:
            return Image(url)
    return read_block(block)


def read_messages(found: Any, role: Role) -> list[Message]:
    found = decoded(found)
    listed = found.get("messages", found) if isinstance(found, dict) else found
    return [message for record in records(listed or []) for message in _messages(record, role)]


def read_contents(contents: Any) -> Iterator[Message]:
    for content in records(contents or []):
        results, parts = read_content(content)
        yield from results
        if parts:
            yield Message(_ROLES.get(content.get("role"), "user"), parts)
