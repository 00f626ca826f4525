import pytest

from tests.support.framework_logs import read_one, view_of, writes_of
from tests.support.sample_files import of_kind, said
from workbench.core.steps import Usage


def event(author, *parts, turn="1", **fields):
    return {"author": author, "invocationId": turn, "content": {"parts": parts}, **fields}


@pytest.mark.parametrize(
    ("call", "response", "delta"),
    [("functionCall", "functionResponse", "stateDelta"), ("function_call", "function_response", "state_delta")],
)
def test_a_tools_writes_replace_whole_keys(call, response, delta):
    events = [
        event("user", {"text": "Pay"}, actions={delta: {"cartItems": {"old": 1}}}),
        event("shop", {"text": "Hm", "thought": True}, {call: {"name": "pay", "args": {"cardId": 1}}}),
        event(
            "shop",
            {response: {"name": "pay", "response": {"error": "No"}}},
            actions={delta: {"cartItems": {}, "a.b": 2}},
        ),
    ]
    state = {"tenant": "t1", "cartItems": {}, "a.b": 3}
    recording = read_one({"id": "s1", "state": state, "events": events}, "adk")
    view = view_of(recording)
    assert (recording.id, recording.lineage()[0].state, view.state) == ("s1", {"tenant": "t1"}, state)
    assert [by for by, _ in writes_of(recording)] == ["user", "pay", ""]
    assert (view.history.messages[1].reasoning, view.history.messages[1].tool_calls[0].args) == ("Hm", {"cardId": 1})
    assert view.history.last.result.is_error and not view.history.open_calls and view.totals.turns == 1


def test_a_stream_keeps_whole_replies_usage_errors_and_actions():
    usage = {"promptTokenCount": 9, "candidatesTokenCount": 3, "thoughtsTokenCount": 1, "totalTokenCount": 13}
    events = [
        event("shop", {"text": "He"}, partial=True),
        event("shop", {"text": "Hello"}, usageMetadata=usage, actions={"transferToAgent": "till"}),
        event("till", errorCode="SAFETY", errorMessage="Blocked"),
    ]
    recording = read_one(events, "adk")
    (reply,) = of_kind(recording, "model")
    assert (reply.by, reply.message.content, reply.usage) == ("shop", "Hello", Usage(9, 0, 4, 1))
    assert of_kind(recording, "error")[0].text == "SAFETY: Blocked"
    assert of_kind(recording, "remark")[0].data == {"transfer_to_agent": "till"}


def test_what_was_rewound_is_a_branch():
    events = [
        event("user", {"text": "One"}),
        event("user", {"text": "Two"}, turn="2"),
        event("user", turn="3", actions={"rewindBeforeInvocationId": "2"}),
        event("user", {"text": "Three"}, turn="4"),
    ]
    recording = read_one({"events": events}, "adk")
    assert [[text for _, text in said(recording, branch)] for branch in (0, 1)] == [["One", "Three"], ["One", "Two"]]
