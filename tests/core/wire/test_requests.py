"""Requests: the same shape gives back the same body, and any other gives a valid one."""

import contextlib
import copy
import json
from collections.abc import Iterator

import pytest
from anthropic.types import MessageParam, ToolUnionParam
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from openai.types.chat import ChatCompletionMessageParam, ChatCompletionToolUnionParam
from openai.types.responses import ResponseInputItemParam, ToolParam
from pydantic import TypeAdapter

from tests.support.model_shapes import SHAPES
from workbench.core.errors import FormatError, ModelError
from workbench.core.messages import Image, Message, Opaque, Reasoning, Text, ToolCall, text_message, tool_message
from workbench.core.steps import MessageAdded, ModelReplied, Usage, decode_step
from workbench.core.values import encode
from workbench.core.wire import WIRES, anthropic, chat, responses

PIXELS = "iVBORw0KGgo="
PICTURE = f"data:image/png;base64,{PIXELS}"
SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}, "required": []}
CACHED = {"cache_control": {"type": "ephemeral"}}
OWN = {"private": [1]}


def text(words, kind="text", **more):
    return {"type": kind, "text": words, **more}


CHAT = {
    "model": "m",
    "temperature": 0,
    "messages": [
        {"role": "developer", "content": [text("Be brief.")]},
        {
            "role": "user",
            "name": "zoe",
            "content": [
                text("Look", **CACHED),
                {"type": "image_url", "image_url": {"url": PICTURE, "detail": "low"}},
                {"type": "file", "file": {"file_id": "private"}},
            ],
        },
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "Hm.",
            "thinking_blocks": [
                {"type": "thinking", "thinking": "Hm.", "signature": "SIG"},
                {"type": "redacted_thinking", "data": "HIDDEN"},
            ],
            "reasoning_items": [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SEALED"}],
            "provider_specific_fields": OWN,
            "tool_calls": [
                {"id": "find.it:0", "type": "function", "function": {"name": "find", "arguments": '{"q":"x"}'}, **OWN},
                {"id": "c2", "type": "custom", "custom": {"name": "patch", "input": "+line"}},
            ],
        },
        {"role": "tool", "tool_call_id": "find.it:0", "name": "find", "content": [text("one"), text("two", **CACHED)]},
        {"role": "tool", "tool_call_id": "c2", "content": ""},
        {"role": "assistant", "content": "Done", "reasoning": "Easy.", "tool_calls": [], "annotations": []},
        {"role": "system", "content": "Now be long."},
        {"role": "user", "content": "More"},
        {"role": "assistant", "content": None, "refusal": "No."},
    ],
    "tools": [
        {"type": "function", "function": {"name": "find", "parameters": SCHEMA, "strict": True}, **OWN},
        {"type": "custom", "custom": {"name": "patch", "description": "private"}},
    ],
}
RESPONSES = {
    "model": "m",
    "instructions": "Be brief.",
    "store": False,
    "input": [
        {"role": "developer", "content": "Use tools."},
        {
            "type": "message",
            "role": "user",
            "content": [text("Look", "input_text"), {"type": "input_image", "image_url": PICTURE, "detail": "high"}],
        },
        {"type": "reasoning", "id": "rs_1", "summary": [text("A", "summary_text"), text("B", "summary_text")]},
        {"type": "web_search_call", "id": "private", "status": "completed"},
        {"type": "reasoning", "summary": [], "encrypted_content": "private"},
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "phase": "commentary",
            "content": [text("One ", "output_text", annotations=[]), {"type": "refusal", "refusal": "only."}],
        },
        {"type": "function_call", "id": "private", "call_id": "c1", "name": "find", "arguments": '{"q":"x"}'},
        {"type": "custom_tool_call", "call_id": "c2", "name": "patch", "input": "+line"},
        {"type": "shell_call", "call_id": "c3", "action": {"commands": ["ls"]}},
        {
            "type": "function_call_output",
            "call_id": "c1",
            "output": [{"type": "input_image", "image_url": PICTURE, "detail": "auto"}, text("map", "input_text")],
        },
        {"type": "custom_tool_call_output", "call_id": "c2", "output": "ok"},
        {"type": "shell_call_output", "call_id": "c3", "output": [{"stdout": "a", "stderr": ""}]},
        {"role": "assistant", "content": "Done"},
        {"type": "mcp_approval_response", "approval_request_id": "private", "approve": True},
    ],
    "tools": [{"type": "function", "name": "find", "parameters": SCHEMA, "strict": True}, {"type": "web_search"}],
}
IMAGE_BLOCK = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXELS}}
ANTHROPIC = {
    "model": "m",
    "max_tokens": 9,
    "system": [text("Be brief.", **CACHED)],
    "messages": [
        {"role": "user", "content": "Hello"},
        {"role": "user", "content": [text("Look"), IMAGE_BLOCK, {"type": "document", **OWN}]},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "SIG"},
                {"type": "redacted_thinking", "data": "HIDDEN"},
                text("One", citations=[]),
                {"type": "server_tool_use", "id": "private", "name": "web_search", "input": {}},
                {"type": "tool_use", "id": "c1", "name": "find", "input": {"q": "x"}, **OWN},
                {"type": "tool_use", "id": "c2", "name": "find", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c1", "content": [text("a"), IMAGE_BLOCK, text("b")]},
                {"type": "tool_result", "tool_use_id": "c2", "content": "failed", "is_error": True, **CACHED},
                text("And hurry"),
            ],
        },
        {"role": "assistant", "content": [text("Done")]},
    ],
    "tools": [{"name": "find", "input_schema": SCHEMA, **OWN}, {"type": "web_search_20250305", "name": "private"}],
}
BODIES = dict(zip(WIRES, [CHAT, RESPONSES, ANTHROPIC], strict=True))
CHECKS = dict(zip(WIRES, SHAPES.values(), strict=True))
SDK_TYPES = {
    "openai-chat": ("messages", ChatCompletionMessageParam, ChatCompletionToolUnionParam),
    "openai-responses": ("input", ResponseInputItemParam, ToolParam),
    "anthropic": ("messages", MessageParam, ToolUnionParam),
}


def consume(value):
    """Pydantic checks a field typed Iterable only as it is read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            consume(item)


@pytest.mark.parametrize("wire", WIRES)
def test_a_stored_request_is_written_back_the_same(wire):
    request = WIRES[wire].read_request(copy.deepcopy(BODIES[wire]))
    messages = [decode_step(encode(MessageAdded(message=message))).message for message in request.messages]
    assert WIRES[wire].write_request(messages, request.tools, request.model, request.options) == BODIES[wire]


@pytest.mark.parametrize(("source", "target"), [(a, b) for a in WIRES for b in WIRES if a != b])
def test_a_request_crosses_to_another_shape(source, target):
    request = WIRES[source].read_request(BODIES[source])
    body = WIRES[target].write_request(request.messages, request.tools, "m")
    key, message_type, tool_type = SDK_TYPES[target]
    adapter = TypeAdapter(tuple[list[message_type], list[tool_type]])
    consume(list(adapter.validate_python((body[key], body["tools"]))))
    CHECKS[target].check(body)
    written = json.dumps(body)
    assert not [word for word in ("private", "cache_control", "wb:") if word in written]
    assert written.count(PIXELS) == json.dumps(BODIES[source]).count(PIXELS)
    again = WIRES[target].read_request(body)
    assert again.messages[0].content.startswith("Be brief.")
    assert [(tool.name, tool.parameters) for tool in again.tools] == [("find", SCHEMA)]
    assert exchanges(again.messages) == exchanges(request.messages)


def exchanges(messages):
    results = {message.tool_call_id: message.content for message in messages}
    return [(call.name, call.args, results[call.id]) for message in messages for call in message.tool_calls]


def test_anthropic_results_are_tool_messages():
    messages = anthropic.read_request(ANTHROPIC).messages
    assert [m.role for m in messages] == ["system", "user", "user", "assistant", "tool", "tool", "user", "assistant"]
    assert (messages[4].content, messages[4].parts[1], messages[5].result.is_error) == ("a\nb", Image(PICTURE), True)


def test_a_models_items_are_one_message():
    reply = responses.read_request(RESPONSES).messages[3]
    assert [type(part) for part in reply.parts] == [Reasoning, Opaque, Reasoning, Text, Text, *[ToolCall] * 3]
    assert (reply.reasoning, reply.content) == ("A\n\nB", "One only.")
    assert [call.args for call in reply.tool_calls][:2] == [{"q": "x"}, {"input": "+line"}]


def test_signed_thinking_crosses_between_anthropic_and_litellm():
    blocks = ANTHROPIC["messages"][2]["content"][:2]
    assert chat.write_request(anthropic.read_request(ANTHROPIC).messages)["messages"][3]["thinking_blocks"] == blocks
    assert anthropic.write_request(chat.read_request(CHAT).messages)["messages"][1]["content"][:2] == blocks


def test_null_fields_are_not_kept():
    (message,) = chat.read_messages([{"role": "assistant", "content": "Hi", "refusal": None, "tool_calls": None}])
    assert message == Message("assistant", (Text("Hi"),), wire="openai-chat")


@pytest.mark.parametrize("wire", WIRES)
def test_an_edited_result_is_sent_whole(wire):
    messages = WIRES[wire].read_request(BODIES[wire]).messages
    edited = [message.with_text("something else") if message.role == "tool" else message for message in messages]
    again = WIRES[wire].read_request(WIRES[wire].write_request(edited)).messages
    assert {message.content for message in again if message.role == "tool"} == {"something else"}


def test_our_own_result_answers_a_custom_call_in_kind():
    call = responses.read_messages([{"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "+"}])
    assert responses.write_request([*call, tool_message("c", "patch", "ok")])["input"][1]["type"].startswith("custom")


def test_the_older_function_calls_are_upgraded_once_they_have_ids():
    items = [
        {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "function", "name": "f", "content": "ok"},
    ]
    asked, answered = chat.read_messages(items)
    assert chat.write_request([asked, answered])["messages"] == items
    named = [replace(asked, parts=(replace(asked.parts[0], id="c"),)), tool_message("c", "f", "ok")]
    assert chat.write_request(named)["messages"][0]["tool_calls"][0]["id"] == "c"


@pytest.mark.parametrize("wire", WIRES)
def test_an_image_that_cannot_be_sent_is_named(wire):
    body = WIRES[wire].write_request([Message("user", (Image("file-service://abc"),))])
    assert WIRES[wire].read_request(body).messages[0].parts == (Text("[image: file-service://abc]"),)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


JUNK = [None, True, -1, 1.5, float("inf"), "", "text", "\ud83d", [], [None], ["x"], [{}], {}, {"type": []}]
STEP = ModelReplied(message=anthropic.read_request(ANTHROPIC).messages[3], usage=Usage(2, 1, 2, 1))


def spoiled(data, original):
    value = json.loads(json.dumps([original]))
    for _ in range(data.draw(st.integers(1, 3))):
        spots = list(places(value))
        holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
        holder[key] = copy.deepcopy(data.draw(st.sampled_from(JUNK)))
    return value[0]


@pytest.mark.parametrize("wire", WIRES)
@settings(max_examples=100)
@given(data=st.data())
def test_damaged_input_is_refused_or_can_be_stored_and_written(wire, data):
    shape, steps = WIRES[wire], []
    with contextlib.suppress(FormatError):
        request = shape.read_request(spoiled(data, BODIES[wire]))
        for other in WIRES.values():
            encode(other.write_request([text_message("system", "s"), *request.messages], request.tools))
    with contextlib.suppress(FormatError):
        steps.append(shape.read_reply(spoiled(data, shape.write_reply(STEP))))
    with contextlib.suppress(FormatError, ModelError):
        reader, events = shape.StreamReader(), spoiled(data, [event for _, event in shape.write_stream(STEP)])
        for event in events if isinstance(events, list) else [events]:
            reader.feed(event)
        steps.append(reader.finish())
    for step in steps:
        assert decode_step(encode(step)).message == step.message
        for other in WIRES.values():
            assert other.write_stream(step)
