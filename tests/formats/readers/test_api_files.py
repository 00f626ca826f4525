import pytest

from tests.support.sample_files import OSLO, SAMPLES, history, lines, of_kind, read_all, read_one, said, text
from workbench.core.view import fold

ASK = {"role": "user", "content": "Cold?"}
CHAT = SAMPLES["openai-chat"]["messages"]
ANSWER = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]}


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "anthropic"])
def test_a_request_and_its_bare_messages(format):
    sample = SAMPLES[format]
    whole = read_one(sample)
    prompt = fold(whole.lineage()).prompt
    assert (prompt.model, [tool.name for tool in prompt.tools]) == (sample["model"], ["weather"])
    bare = sample.get("messages") or sample["input"]
    for data in (bare, lines(bare), [bare], {"request": sample}, {"custom_id": "1", "body": sample}):
        recording = read_one(data)
        assert (recording.format, said(recording)[-4:]) == (format, said(whole)[-4:])


def test_what_stands_beside_a_trajectory_is_metadata():
    first, _ = read_all([{"traj": CHAT * 2, "reward": 0.0, "temperature": 1}] * 2)
    view = fold(first.lineage())
    assert (view.metadata, view.prompt.options) == ({"reward": 0.0}, {"temperature": 1})
    assert (view.totals.tool_calls, view.open_calls) == (2, ())


def test_the_spellings_of_agents_own_logs():
    usage = {"prompt_tokens": 7, "completion_tokens": 2}
    messages = [
        {"role": "assistant", "tool_calls": [{"id": "c1", "name": "weather", "args": OSLO}], "usage": usage},
        {"role": "tool", "content": {"degrees": 4}, "tool_call_ids": ["c1"], "message_type": "observation"},
        {"role": "assistant", "content": "Yes.", "extra": {"response": {"model": "m", "usage": usage}}},
        {"role": "exit", "content": "done"},
    ]
    recording = read_one({"history": messages})
    call, result, _ = history(recording)
    assert (call.tool_calls[0].args, result.tool_name, result.content) == (OSLO, "weather", '{"degrees": 4}')
    assert fold(recording.lineage()).totals.input_tokens == 14
    assert of_kind(recording, "remark")[0].data["content"] == "done"


def test_a_chat_response_adds_its_usage_and_a_branch_for_each_further_choice():
    choices = [{"message": {"role": "assistant", "content": words}, "finish_reason": "length"} for words in "AB"]
    response = {
        "object": "chat.completion",
        "created": 1_700_000_000,
        "choices": choices,
        "usage": {"prompt_tokens": 3},
    }
    recording = read_one({"request": {"messages": [ASK]}, "response": response})
    [reply] = of_kind(recording, "model")
    assert (reply.usage.input_tokens, reply.finish, reply.time) == (3, "length", 1_700_000_000)
    assert [said(recording, index)[-1][1] for index in (0, 1)] == ["A", "B"]
    assert said(read_one(response)) == [("assistant", "A")]


def test_an_error_response_is_an_error_step():
    recording = read_one({"request": {"messages": [ASK]}, "response": {"error": {"message": "Too long"}}})
    assert [step.text for step in of_kind(recording, "error")] == ["Too long"]


def test_a_rollout_continues_in_its_response():
    request = SAMPLES["openai-responses"]
    output = [*request["input"][1:4], {"type": "program"}, ANSWER]
    response = {"object": "response", "model": "gpt-y", "output": output, "usage": {"input_tokens": 9}}
    recording = read_one({"responses_create_params": {"input": [ASK]}, "response": response})
    assert said(recording) == [("user", "Cold?"), ("assistant", ""), ("tool", "4 °C"), ("assistant", "Yes.")]
    first, last = of_kind(recording, "model")
    assert (first.usage, last.usage.input_tokens, last.model) == (None, 9, "gpt-y")
    assert last.message.parts[0].label == "program"


def test_a_response_alone_or_beside_its_input():
    response = {"object": "response", "instructions": "Be brief.", "output": [ANSWER]}
    assert said(read_one(response)) == [("system", "Be brief."), ("assistant", "Yes.")]
    assert said(read_one({"input": "Cold?", "output": [ANSWER]})) == [("user", "Cold?"), ("assistant", "Yes.")]
    assert said(read_one({"output": [ANSWER]})) == [("assistant", "Yes.")]


def test_a_whole_anthropic_response_in_a_history_keeps_its_usage():
    response = {"type": "message", "role": "assistant", "content": [text("Yes.")], "stop_reason": "max_tokens"}
    recording = read_one([ASK, response | {"usage": {"input_tokens": 2, "cache_read_input_tokens": 3}}])
    [reply] = of_kind(recording, "model")
    assert (recording.format, reply.usage.input_tokens, reply.finish) == ("anthropic", 5, "length")
