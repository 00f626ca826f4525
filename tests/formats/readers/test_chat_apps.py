import pytest

from tests.support.sample_files import (
    OSLO,
    SAMPLES,
    chatgpt,
    history,
    of_kind,
    read_one,
    said,
    text,
    tool_result,
    tool_use,
)
from tests.support.sample_files import chatgpt_node as node
from workbench.core.errors import FormatError
from workbench.core.messages import Image, Opaque


@pytest.mark.parametrize("format", ["chatgpt", "claude-ai", "sharegpt"])
def test_a_call_is_paired_with_its_result(format):
    _, call, result, answer = history(read_one(SAMPLES[format]))
    assert [(each.name, each.args) for each in call.tool_calls] == [("weather", OSLO)]
    assert (result.tool_call_id, result.tool_name, result.content) == (call.tool_calls[0].id, "weather", "4 °C")
    assert answer.content == "Yes."


def test_chatgpt_edits_and_regenerations_are_branches_and_the_current_one_is_main():
    nodes = node("user", "a"), node("assistant", "b"), node("assistant", "again"), node("user", "edited")
    recording = read_one(chatgpt(*nodes, parents={3: 1, 4: 0}, current=2))
    assert (recording.id, recording.title) == ("chat-1", "Weather")
    words = [[content for _, content in said(recording, index)] for index in range(len(recording.branches))]
    assert words == [["a", "b"], ["edited"], ["a", "again"]]


def test_chatgpt_nodes_in_a_loop_are_refused():
    with pytest.raises(FormatError, match="their own ancestors"):
        read_one(chatgpt(node("user", "a"), node("assistant", "b"), parents={1: 2}))


def test_a_long_chatgpt_conversation_needs_no_recursion():
    assert len(said(read_one(chatgpt(*[node("user", "a"), node("assistant", "b")] * 600)))) == 1200


def test_chatgpt_context_thoughts_code_images_and_citations():
    picture = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://1"}
    cited = [{"matched_text": "\ue200cite\ue202a\ue201", "alt": "([Met](https://met.example))"}]
    recording = read_one(
        chatgpt(
            node("system", ""),
            node("user", {"content_type": "user_editable_context", "user_instructions": "Be brief."}),
            node("user", {"content_type": "multimodal_text", "parts": [picture, "Plot it"]}),
            node("assistant", {"content_type": "thoughts", "thoughts": [{"summary": "Plan", "content": "Use code"}]}),
            node("assistant", {"content_type": "code", "text": "plot()"}, recipient="python"),
            node("tool", {"content_type": "system_error", "name": "Oops", "text": "no"}, name="python"),
            node("tool", {"content_type": "hologram"}, name="python"),
            node("assistant", "\ue203Cold\ue204 \ue200cite\ue202a\ue201", content_references=cited, model_slug="o9"),
        )
    )
    context, asked, call, result, answer = history(recording)
    assert (context.injected, context.content, asked.injected) == (True, "Be brief.", False)
    assert asked.parts[0] == Image("file-service://1")
    assert (call.reasoning, call.tool_calls[0].args) == ("Plan\n\nUse code", {"input": "plot()"})
    assert (result.result.is_error, result.content, result.parts[1].label) == (True, "Oops\nno", "hologram")
    assert answer.content == "Cold ([Met](https://met.example))"
    assert of_kind(recording, "model")[-1].model == "o9"


def test_claude_ai_follows_the_current_leaf():
    messages = [
        {"uuid": "a", "parent_message_uuid": "root", "sender": "human", "text": "Cold?"},
        {"uuid": "b", "parent_message_uuid": "a", "sender": "assistant", "text": "Yes."},
        {"uuid": "c", "parent_message_uuid": "a", "sender": "assistant", "text": "No."},
    ]
    recording = read_one({"uuid": "u", "chat_messages": messages, "current_leaf_message_uuid": "b"})
    assert [said(recording, index)[-1][1] for index in (0, 1)] == ["Yes.", "No."]


def test_claude_ai_thinking_uploads_and_calls_without_ids():
    blocks = [
        {"type": "thinking", "thinking": "First"},
        text("<antThinking>Second</antThinking>On it"),
        tool_use(None),
        tool_result(None, [text("broke"), {"type": "knowledge"}], name="weather", is_error=True),
    ]
    upload = {"file_name": "a.txt", "extracted_content": "notes"}
    messages = [{"sender": "human", "text": "See", "attachments": [upload]}, {"sender": "assistant", "content": blocks}]
    asked, reply, result = history(read_one({"uuid": "u", "chat_messages": messages}))
    assert asked.parts[1] == Opaque("attachment", upload)
    assert (reply.reasoning, reply.content) == ("First\n\nSecond", "On it")
    assert (result.tool_call_id, result.result.is_error) == (reply.tool_calls[0].id, True)
    assert result.parts[1].label == "knowledge"


@pytest.mark.parametrize(
    ("calling", "calls", "results"),
    [
        ("function_call", '[{"name": "a", "arguments": {}}, {"name": "b", "arguments": "{}"}]', '["1", "2"]'),
        (
            "gpt",
            '<think>Hm</think><tool_call>{"name": "a"}</tool_call>\n<tool_call>{"name": "b"}</tool_call>',
            "<tool_response>\n1\n</tool_response>\n<tool_response>2</tool_response>",
        ),
    ],
)
def test_sharegpt_parallel_calls(calling, calls, results):
    turns = [{"from": calling, "value": calls}, {"from": "observation", "value": results}]
    assert [(each.tool_name, each.content) for each in history(read_one(turns))[1:]] == [("a", "1"), ("b", "2")]


def test_sharegpt_system_images_and_preferences():
    answers = {name: {"from": "gpt", "value": name} for name in ("chosen", "rejected")}
    turns = [{"from": "human", "value": "<image>What?"}]
    recording = read_one({"id": 0, "system": "Be brief.", "images": ["a.jpg"], "conversations": turns, **answers})
    assert said(recording) == [("system", "Be brief."), ("user", "<image>What?"), ("assistant", "chosen")]
    assert history(recording)[1].parts[1] == Image("a.jpg")
    assert said(recording, 1)[-1] == ("assistant", "rejected")
    assert recording.id == ""


def test_chatgpt_thoughts_that_are_logged_as_a_tool_are_reasoning():
    nodes = node("user", "Cold?"), node("tool", "Oslo is north", name="a8km123"), node("assistant", "Yes.")
    _, reply = history(read_one(chatgpt(*nodes)))
    assert (reply.reasoning, reply.content) == ("Oslo is north", "Yes.")


def test_a_chatgpt_upload_does_not_answer_a_call_of_an_earlier_turn():
    nodes = node("assistant", "Note", recipient="bio"), node("user", "Read"), node("tool", "File", name="file_search")
    upload = history(read_one(chatgpt(*nodes)))[-1]
    assert (upload.role, upload.name, upload.injected) == ("user", "file_search", True)


def test_claude_ai_search_results_voice_notes_and_summarised_thinking_are_words():
    page = {"type": "knowledge", "title": "Met", "url": "https://met.example", "text": "4 °C"}
    thinking = {"type": "thinking", "thinking": "", "summaries": [{"summary": "Looking"}]}
    messages = [
        {"sender": "human", "content": [{"type": "voice_note", "text": "Cold?"}]},
        {"sender": "assistant", "content": [thinking, tool_use("c1"), tool_result("c1", [page])]},
    ]
    asked, reply, result = history(read_one({"uuid": "u", "chat_messages": messages}))
    assert (asked.content, reply.reasoning, result.content) == ("Cold?", "Looking", "Met\nhttps://met.example\n4 °C")


@pytest.mark.parametrize(
    ("sender", "value"),
    [
        ("function-call", """{"name": "weather", "arguments": '{"city": "Oslo"}'}"""),
        ("gpt", """<functioncall> {"name": "weather", "arguments": '{"city": "Oslo"}'}"""),
        ("gpt", "<tool_call>\n{'arguments': {'city': 'Oslo'}, 'name': 'weather'}\n</tool_call>"),
    ],
)
def test_sharegpt_calls_in_pythons_quotes(sender, value):
    (reply,) = history(read_one([{"from": sender, "value": value, "weight": 0}]))
    assert ([(call.name, call.args) for call in reply.tool_calls], reply.extra) == ([("weather", OSLO)], {"weight": 0})


def test_an_expression_in_a_sharegpt_call_stays_text():
    assert said(read_one([{"from": "function_call", "value": "dict(name='f')"}])) == [("assistant", "dict(name='f')")]
