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
    prompt = fold(whole.lineage()).history.prompt
    assert (prompt.model, [tool.name for tool in prompt.tools]) == (sample["model"], ["weather"])
    bare = sample.get("messages") or sample["input"]
    for data in (
        bare,
        lines(bare),
        [bare],
        {"request": sample},
        {"request": {"body": sample}},
        {"custom_id": "1", "body": sample},
    ):
        recording = read_one(data)
        assert (recording.format, said(recording)[-4:]) == (format, said(whole)[-4:])


def test_what_stands_beside_a_trajectory_is_metadata():
    first, _ = read_all([{"traj": CHAT * 2, "reward": 0.0, "temperature": 1}] * 2)
    view = fold(first.lineage())
    assert (view.metadata, view.history.prompt.options) == ({"reward": 0.0}, {"temperature": 1})
    assert (view.totals.tool_calls, view.history.open_calls) == (2, ())


def test_the_spellings_of_agents_own_logs():
    usage = {"prompt_tokens": 7, "completion_tokens": 2}
    messages = [
        {"role": "assistant", "tool_calls": [{"id": "c1", "name": "weather", "args": OSLO}], "usage": usage},
        {"role": "tool", "content": {"degrees": 4}, "tool_call_ids": ["c1"], "message_type": "observation"},
        {"role": "assistant", "content": "Yes.", "extra": {"response": {"model": "m", "usage": usage}}},
        {"role": "exit", "content": "done"},
    ]
    recording = read_one({"history": messages})
    call, result, _, unknown = history(recording)
    assert (call.tool_calls[0].args, result.tool_name, result.content) == (OSLO, "weather", '{"degrees": 4}')
    assert fold(recording.lineage()).totals.input_tokens == 14
    assert (unknown.name, unknown.content, unknown.is_turn) == ("exit", "done", False)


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


def test_the_results_of_batches():
    choice = {"message": {"role": "assistant", "content": "Yes."}}
    completion = {"object": "chat.completion", "choices": [choice], "usage": {"prompt_tokens": 7}}
    message = {"type": "message", "content": [text("Yes.")], "stop_reason": "end_turn", "usage": {"input_tokens": 7}}
    for good, bad in (
        ({"response": {"status_code": 200, "body": completion}}, {"response": None, "error": {"message": "Expired"}}),
        (
            {"result": {"type": "succeeded", "message": message}},
            {"result": {"error": {"type": "error", "error": {"message": "Expired"}}}},
        ),
    ):
        answered, failed = read_all(lines([{"custom_id": "1", **good}, {"custom_id": "2", **bad}]))
        view = fold(answered.lineage())
        assert (said(answered), view.totals.input_tokens, view.metadata["custom_id"]) == (
            [("assistant", "Yes.")],
            7,
            "1",
        )
        assert of_kind(failed, "error")[0].text == "Expired"


def test_a_preference_pair_is_two_branches():
    good, bad = ([{"role": "assistant", "content": words}] for words in ("Yes.", "No."))
    recording = read_one({"input": {"messages": [ASK]}, "preferred_output": good, "non_preferred_output": bad})
    assert [said(recording, index)[-1][1] for index in (0, 1)] == ["Yes.", "No."]


@pytest.mark.parametrize(
    "record",
    [
        {"conversation": [ASK, {"role": "assistant", "content": "Yes."}], "usage": {"prompt_tokens": 7}},
        {"input": [ASK, ANSWER], "usage": {"input_tokens": 7}},
        {"system": "S", "messages": [ASK, {"role": "assistant", "content": "Yes."}], "usage": {"input_tokens": 7}},
        {"object": "response", "status": "incomplete", "output": [], "usage": {"input_tokens": 7}},
    ],
)
def test_a_usage_beside_the_messages_is_the_last_replys(record):
    assert [step.usage.input_tokens for step in of_kind(read_one(record), "model")] == [7]


def test_blocks_that_hold_a_value():
    values = {"reasoning": "Hm", "text": "Wait", "tool_call": '{"name": "weather", "arguments": {"city": "Oslo"}}'}
    blocks = [{"type": kind, "value": value} for kind, value in values.items()]
    (reply,) = history(read_one([{"role": "assistant", "content": blocks}]))
    assert (reply.reasoning, reply.content, reply.tool_calls[0].args) == ("Hm", "Wait", OSLO)
