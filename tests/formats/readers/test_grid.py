import pytest

from tests.support.framework_logs import read_one, view_of
from tests.support.sample_files import said


def export(messages=(), state=None):
    return {"messages": messages, "state": state or {}, "analytics": {"sessionId": "s1"}, "metadata": {"lang": "fr"}}


@pytest.mark.parametrize("call", [{"toolCallId": "c1", "toolName": "find"}, {"id": "c1", "name": "find"}])
def test_both_spellings_of_a_call(call):
    messages = [
        {"role": "assistant", "content": None, "toolCalls": [{**call, "args": {"q": 1}}]},
        {"role": "tool", "content": "found", "tool_call_id": "c1"},
    ]
    recording = read_one(export(messages), "grid")
    reply, result = view_of(recording).messages
    assert (reply.tool_calls[0].args, result.tool_name, said(recording)[1]) == ({"q": 1}, "find", ("tool", "found"))
    assert (recording.id, view_of(recording).metadata) == ("s1", {"lang": "fr"})


def test_dotted_keys_nest_and_a_collision_loses_nothing():
    state = {"user.name": "Zoë", "user": {"age": 3}, "plan": "free", "plan.seats": 2}
    nested = {"user": {"age": 3, "name": "Zoë"}, "plan": "free", "plan.seats": 2}
    assert view_of(read_one(export(state=state), "grid")).state == nested
