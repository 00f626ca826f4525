"""Replies and streams, against the loopback server and the official SDKs."""

import json

import anthropic
import httpx
import httpx2
import openai
import pytest
from anthropic.types import RawMessageStreamEvent
from msgspec.structs import replace
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.model_server import Call, Reply, Tokens
from workbench.core.errors import FormatError, ModelError
from workbench.core.messages import Message, Reasoning, Text, ToolCall, text_message
from workbench.core.steps import ModelReplied, Usage, decode_step
from workbench.core.values import encode
from workbench.core.wire import WIRES, chat

PATHS = {"openai-chat": "chat/completions", "openai-responses": "responses", "anthropic": "messages"}
REPLY_TYPES = {"openai-chat": ChatCompletion, "openai-responses": Response, "anthropic": anthropic.types.Message}
EVENT_TYPES = {
    "openai-chat": TypeAdapter(ChatCompletionChunk),
    "openai-responses": TypeAdapter(ResponseStreamEvent),
    "anthropic": TypeAdapter(RawMessageStreamEvent),
}
FULL = Reply(
    ["Let me ", "look."],
    [Call("find", {"city": "Zürich"}, "c1"), Call("clock", {}, "c2")],
    reasoning="Two lookups.",
    signature="sealed",
    usage=Tokens(100, 30, cached=60, reasoning=10),
)
CALLS = [("c1", "find", {"city": "Zürich"}), ("c2", "clock", {})]

each_wire = pytest.mark.parametrize("wire", WIRES)
HTTP = httpx.Client(trust_env=False)


def ask(server, wire, reply, **options):
    server.queue(reply)
    body = WIRES[wire].write_request([text_message("user", "hi")], model="m", options=options)
    return HTTP.post(f"{server.url}/{PATHS[wire]}", json=body)


def streamed(server, wire, reply):
    lines = ask(server, wire, reply, stream=True, stream_options={"include_usage": True}).text.splitlines()
    return fed(wire, [json.loads(line[6:]) for line in lines if line.startswith("data: {")])


def fed(wire, events):
    reader = WIRES[wire].StreamReader()
    deltas = [delta for event in events for delta in reader.feed(event)]
    return deltas, reader.finish()


def calls_of(message):
    return [(call.id, call.name, call.args) for call in message.tool_calls]


def through_sdk(wire, step):
    """What the official SDK assembles from our stream, as the history it would send next."""
    text = "".join(
        (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"
        for name, data in WIRES[wire].write_stream(step)
    )
    response = httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: response))
    options = {"api_key": "none", "base_url": "http://127.0.0.1/v1", "http_client": http}
    if wire == "anthropic":
        with anthropic.Anthropic(**options).messages.stream(model="m", messages=[], max_tokens=9) as stream:
            return [stream.get_final_message().model_dump(include={"role", "content"})]
    if wire == "openai-chat":
        with openai.OpenAI(**options).chat.completions.stream(model="m", messages=[]) as stream:
            return [stream.get_final_completion().choices[0].message.model_dump()]
    with openai.OpenAI(**options).responses.stream(model="m", input="") as stream:
        return [item.model_dump(warnings=False) for item in stream.get_final_response().output]


@each_wire
def test_a_stream_adds_up_to_the_whole_reply(model_server, wire):
    deltas, step = streamed(model_server, wire, FULL)
    assert [delta.text for delta in deltas if delta.kind == "text"] == ["Let me ", "look."]
    assert "".join(delta.text for delta in deltas if delta.kind == "reasoning") == "Two lookups."
    whole = WIRES[wire].read_reply(ask(model_server, wire, FULL).json())
    for each in (step, whole):
        assert (each.message.content, each.message.reasoning) == ("Let me look.", "Two lookups.")
        assert calls_of(each.message) == CALLS
        assert (each.usage, each.model, each.finish) == (Usage(100, 60, 30, 10), "m", "done")
        assert b"look" not in encode(each.raw)
        assert decode_step(encode(each)) == each


@each_wire
@pytest.mark.parametrize("reply", [FULL, Reply(), Reply("Cut o", finish="length"), Reply("No.", finish="refusal")])
def test_a_reply_is_written_back_as_it_was_read(model_server, wire, reply):
    body = ask(model_server, wire, reply).json()
    REPLY_TYPES[wire].model_validate(body)
    step = WIRES[wire].read_reply(body)
    assert (step.finish, step.message.content) == (reply.finish, "".join(reply.chunks))
    assert WIRES[wire].read_reply(WIRES[wire].write_reply(step)) == step
    assert fed(wire, [data for _, data in WIRES[wire].write_stream(step)])[1] == step


@each_wire
@pytest.mark.parametrize("source", [*WIRES, "by hand"])
def test_the_sdks_accept_a_reply_from_anywhere_and_resend_it(model_server, wire, source):
    parts = (Reasoning("Hm."), Text("Let me look."), *(ToolCall(name, args, id) for id, name, args in CALLS))
    step = ModelReplied(message=Message("assistant", parts))
    if source in WIRES:
        step = WIRES[source].read_reply(ask(model_server, source, FULL).json())
    REPLY_TYPES[wire].model_validate(WIRES[wire].write_reply(step))
    for _, event in WIRES[wire].write_stream(step):
        EVENT_TYPES[wire].validate_python(event)
    (resent,) = WIRES[wire].read_messages(through_sdk(wire, step))
    assert (resent.content, calls_of(resent)) == ("Let me look.", CALLS)


@each_wire
@pytest.mark.parametrize("finish", ["length", "refusal"])
def test_how_a_reply_ended_crosses_shapes(wire, finish):
    step = ModelReplied(message=text_message("assistant", "No"), finish=finish, usage=Usage(9, 4, 3, 1))
    again = WIRES[wire].read_reply(WIRES[wire].write_reply(step))
    assert (again.finish, again.message.content, again.usage) == (finish, "No", step.usage)


@pytest.mark.parametrize(("wire", "stop"), [("openai-chat", b'"stop"'), ("anthropic", b'"end_turn"')])
def test_a_reply_edited_to_make_no_call_says_so(model_server, wire, stop):
    step = WIRES[wire].read_reply(ask(model_server, wire, FULL).json())
    body = encode(WIRES[wire].write_reply(replace(step, message=replace(step.message, parts=(Text("Done."),)))))
    assert stop in body
    assert b"tool_" not in body


@each_wire
def test_broken_arguments_spoil_only_their_own_call(model_server, wire):
    _, step = streamed(model_server, wire, [Call("a", '{"x": [1, ', "c1"), Call("b", {"y": 2}, "c2")])
    bad, good = step.message.tool_calls
    assert (bad.id, bad.invalid, bad.arguments) == ("c1", True, '{"x": [1, ')
    assert (good.id, good.args) == ("c2", {"y": 2})


@each_wire
@pytest.mark.parametrize(("fault", "words"), [("end", "ended before"), ("error", "Overloaded")])
def test_an_unfinished_stream_is_a_passing_fault(model_server, wire, fault, words):
    with pytest.raises(ModelError, match=words) as caught:
        streamed(model_server, wire, Reply(["a", "b"], fault=fault, after=1, error="Overloaded"))
    assert caught.value.passing


@each_wire
def test_an_error_body_is_not_a_reply(model_server, wire):
    with pytest.raises(FormatError, match="Slow down"):
        WIRES[wire].read_reply(ask(model_server, wire, Reply(status=429, error="Slow down")).json())


def chunks(*deltas):
    return [{"choices": [{"delta": delta}]} for delta in deltas] + [{"choices": [{"finish_reason": "stop"}]}]


def test_chat_calls_without_indexes_are_told_apart_by_id():
    pieces = [("a", "f", '{"x"'), ("", "f", ": 1}"), ("b", "g", "{}")]
    deltas = [{"tool_calls": [{"id": id, "function": {"name": name, "arguments": text}}]} for id, name, text in pieces]
    assert calls_of(fed("openai-chat", chunks(*deltas))[1].message) == [("a", "f", {"x": 1}), ("b", "g", {})]


def test_an_emoji_split_between_chunks_is_whole():
    assert fed("openai-chat", chunks({"content": "\ud83d"}, {"content": "\ude00"}))[1].message.content == "😀"


def test_other_choices_are_not_mixed_in():
    reader = chat.StreamReader()
    assert reader.feed({"choices": [{"index": 1, "delta": {"content": "other"}}]}) == []


def test_anthropic_cache_writes_count_as_input():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 100, "output_tokens": 7}
    assert WIRES["anthropic"].read_usage(usage) == Usage(123, 20, 7)
