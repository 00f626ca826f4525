"""A span's model call or tool run, in the GenAI conventions (old and current) or OpenInference's."""

from collections.abc import Iterator
from typing import Any

from workbench.core.errors import FormatError
from workbench.core.messages import Image, Message, Part, Reasoning, Role, ToolSpec, parse_call
from workbench.core.values import Tree, parse_json
from workbench.core.wire import anthropic
from workbench.formats.readers.blocks import read_block, read_blocks, read_call
from workbench.formats.readers.common import as_text, records
from workbench.formats.readers.frameworks import cost_of, elapsed, finish_of, result_message, text_parts, usage_of
from workbench.formats.readers.gemini import fields, read_content
from workbench.formats.readers.otel_spans import Span
from workbench.formats.readers.resent import ModelCall, ToolRun

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_COUNTS = (
    ("input_tokens", "prompt_tokens", "prompt"),
    ("output_tokens", "completion_tokens", "completion"),
    ("cache_read.input_tokens", "cache_read_input_tokens", "prompt_details.cache_read"),
    ("reasoning.output_tokens", "reasoning_tokens", "details.reasoning_tokens", "completion_details.reasoning"),
)
_BLOCKS = ("text", "input_text", "output_text", "image", "image_url", "thinking", "tool_use", "tool_result")
_BEDROCK_BLOCKS = (["text"], ["toolUse"], ["toolResult"])
_ADK = "gcp.vertex.agent."


def _decoded(value: Any) -> Any:
    """Exporters that cannot nest values write JSON text, and may cut it short."""
    try:
        return parse_json(value) if isinstance(value, str) and value.startswith(("[", "{")) else value
    except FormatError:
        return value


def _indexed(attributes: Tree, prefix: str, inner: str = "") -> list[Tree]:
    """The list that was flattened to `prefix.N.inner.key`."""
    items: dict[int, Tree] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            index, _, rest = key[len(prefix) + 1 :].partition(".")
            if index.isdecimal():
                items.setdefault(int(index), {})[rest.removeprefix(inner)] = value
    return [items[index] for index in sorted(items)]


def _unflattened(attributes: Tree, prefix: str) -> list[Tree]:
    messages = _indexed(attributes, prefix, "message.")
    for message in messages:
        calls = _indexed(message, "tool_calls", "tool_call.") or _decoded(message.get("tool_calls")) or []
        message["tool_calls"] = [{key.removeprefix("function."): item for key, item in call.items()} for call in calls]
        if name := message.get("function_call_name") or message.get("function_call.name"):
            arguments = message.get("function_call_arguments_json") or message.get("function_call.arguments")
            message["tool_calls"].append({"name": name, "arguments": arguments})
        if contents := _indexed(message, "contents", "message_content."):
            message["parts"] = [block for block in contents if block.get("type") != "tool_use"]
    return messages


def _from_events(span: Span) -> tuple[list[Tree], list[Tree]]:
    listed = [
        (as_text(event.get("event.name")), event)
        for event in records(_decoded(span.get("events")))
        if isinstance(event, dict)
    ]
    inputs, outputs = [], []
    for name, body in [*span.events, *listed]:
        if isinstance(inner := _decoded(body.get("gen_ai.event.content")), dict):
            body = inner
        if name == "gen_ai.choice":
            message = _decoded(body.get("message"))
            outputs.append(message if isinstance(message, dict) else {"content": body.get("message")})
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            inputs.append({"role": name.split(".")[1], "tool_call_id": body.get("id"), **body})
    return inputs, outputs


def _messages(record: Any, default: Role) -> Iterator[Message]:
    if not isinstance(record, dict):
        record = {"content": as_text(record)}
    role = _ROLES.get(str(record.get("role") or default).lower(), "user")
    blocks = _decoded(record.get("parts")) or _blocks(record.get("content"))
    parts: list[Part] = [Reasoning(record["reasoning"])] if isinstance(record.get("reasoning"), str) else []
    items = [_block(block) for block in records(blocks or [])]
    results = [item for item in items if isinstance(item, Message)]
    parts += [item for item in items if not isinstance(item, Message)]
    parts += map(read_call, _decoded(record.get("tool_calls")) or ())
    yield from results
    if results and not parts:
        return
    if role == "tool" or record.get("tool_call_id"):
        yield result_message(record.get("tool_call_id"), record.get("name"), parts)
    else:
        yield Message(role, tuple(parts))


def _blocks(content: Any) -> Any:
    """Text that spells a list of content blocks is that list. Any other text, JSON too, is what was said."""
    blocks = _decoded(content)
    return blocks if isinstance(blocks, list) and blocks and all(map(_is_block, blocks)) else content


def _is_block(block: Any) -> bool:
    return isinstance(block, dict) and (block.get("type") in _BLOCKS or list(block) in _BEDROCK_BLOCKS)


def _block(block: Any) -> Part | Message:
    match block:
        case {"type": "tool_call_response"} if not block.get("builtin"):
            response = block.get("response", block.get("result"))
            parts = (
                read_blocks(blocks) if (blocks := _blocks(response)) is not response else text_parts(as_text(response))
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


def _side(found: Any, role: Role) -> list[Message]:
    found = _decoded(found)
    listed = found.get("messages", found) if isinstance(found, dict) else found
    return [message for record in records(listed or []) for message in _messages(record, role)]


def _gemini_side(contents: Any) -> Iterator[Message]:
    for content in records(contents or []):
        results, parts = read_content(content)
        yield from results
        if parts:
            yield Message(_ROLES.get(content.get("role"), "user"), parts)


def _adk_body(attributes: Tree, name: str) -> Tree:
    return fields(body) if isinstance(body := _decoded(attributes.get(_ADK + name)), dict) else {}


def _tools(attributes: Tree) -> list[ToolSpec]:
    config = fields(_adk_body(attributes, "llm_request").get("config"))
    found = (
        _decoded(attributes.get("gen_ai.tool.definitions"))
        or [_decoded(tool.get("json_schema")) for tool in _indexed(attributes, "llm.tools", "tool.")]
        or _indexed(attributes, "llm.request.functions")
        or [tool for group in config.get("tools", ()) for tool in fields(group).get("function_declarations", ())]
    )
    return [_tool(tool.get("function", tool)) for tool in records(found) if isinstance(tool, dict)]


def _tool(tool: Tree) -> ToolSpec:
    schema = _decoded(tool.get("parameters") or tool.get("input_schema") or tool.get("parameters_json_schema"))
    name = tool.get("name") or tool.get("type") or ""
    return ToolSpec(name, tool.get("description") or "", schema if isinstance(schema, dict) else {})


def read_model_call(span: Span) -> ModelCall:
    given = {key: value for _, body in span.events for key, value in body.items()} | span.attributes
    sent, received = _from_events(span)
    request, response = _adk_body(given, "llm_request"), _adk_body(given, "llm_response")
    inputs = _side(
        given.get("gen_ai.input.messages")
        or _unflattened(given, "llm.input_messages")
        or _unflattened(given, "gen_ai.prompt")
        or sent
        or given.get("gen_ai.prompt")
        or given.get("llm.prompts"),
        "user",
    ) or list(_gemini_side(request.get("contents")))
    outputs = _side(
        given.get("gen_ai.output.messages")
        or _unflattened(given, "llm.output_messages")
        or _unflattened(given, "gen_ai.completion")
        or received
        or given.get("gen_ai.completion"),
        "assistant",
    ) or list(_gemini_side(response.get("content")))
    system = given.get("gen_ai.system_instructions") or fields(request.get("config")).get("system_instruction")
    if inputs and system and (lead := Message("system", tuple(read_blocks(_blocks(system))))) != inputs[0]:
        inputs.insert(0, lead)
    return ModelCall(inputs, outputs, span.start, span.end, _tools(given), details_of(span), span.error)


def details_of(span: Span) -> Tree:
    prefixes = ("gen_ai.usage.", "llm.usage.", "llm.token_count.")
    counts = [span.get(*(prefix + name for prefix in prefixes for name in names)) for names in _COUNTS]
    reasons = span.get("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason", "llm.finish_reason")
    return {
        "model": as_text(span.get("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")),
        "usage": usage_of(*counts),
        "cost": cost_of(span.get("llm.cost.total", "gen_ai.usage.cost", "operation.cost")),
        "seconds": elapsed(span.start, span.end),
        "finish": finish_of(next(iter(records(_decoded(reasons))), None)),
    }


def read_tool_run(span: Span) -> ToolRun:
    name = span.get("gen_ai.tool.name", "tool.name", "traceloop.entity.name") or span.name
    call_id = as_text(span.get("gen_ai.tool.call.id", "tool_call.id", "tool.id"))
    arguments = span.get(
        "gen_ai.tool.call.arguments", "tool_arguments", f"{_ADK}tool_call_args", "input.value", "traceloop.entity.input"
    )
    output = span.get(
        "gen_ai.tool.call.result", "tool_response", f"{_ADK}tool_response", "output.value", "traceloop.entity.output"
    )
    result = result_message(call_id, name, text_parts(as_text(output) or span.error), is_error=span.error)
    return ToolRun(parse_call(name, arguments, call_id), result, span.start, span.end)
