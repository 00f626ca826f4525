from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_shapes import SHAPES
from workbench.core.builder import Thread
from workbench.core.messages import Message, Reasoning, Text, ToolCall, parse_call, text_message, tool_message
from workbench.core.repair import NO_RESULT, repair
from workbench.core.request import build_request
from workbench.core.steps import PromptSet
from workbench.core.wire import WIRES, responses

HI = text_message("user", "hi")
SIGNED = Reasoning("Hm.", "sig")


def reply(*parts):
    return Message("assistant", tuple(ToolCall("f", {}, part) if isinstance(part, str) else part for part in parts))


def result(call_id, text="ok"):
    return tool_message(call_id, "f", text)


def thread_of(*messages):
    thread = Thread()
    thread.start()
    for message in messages:
        thread.message(message)
    return thread


def test_a_sound_history_is_left_alone():
    history = [HI, reply(SIGNED, "a", "b"), result("b"), result("a"), reply(Text("Done"))]
    assert repair(history) == (history, ())


def test_an_unanswered_call_gets_an_error_and_a_stray_result_goes():
    mended, notes = repair([HI, reply("a"), HI, result("z")])
    assert mended == [HI, reply("a"), tool_message("a", "f", NO_RESULT, is_error=True), HI]
    assert notes == (
        "Left out a tool result that answers no call",
        "Added an error result for the unanswered call to f",
    )


def test_a_reused_id_is_renamed_with_its_result():
    mended, _ = repair([HI, reply("a"), result("a", "1"), reply("a"), result("a", "2")])
    assert mended[1:] == [reply("a"), result("a", "1"), reply("a_3"), result("a_3", "2")]


def test_invalid_arguments_are_emptied_whatever_else_the_call_carries():
    mended, notes = repair([HI, reply(parse_call("f", '{"a": ', "a", {"id": "fc_1"})), result("a")])
    assert mended[1] == reply(ToolCall("f", {}, "a", extra={"id": "fc_1"}))
    assert "invalid JSON" in notes[0]


def test_only_reasoning_from_before_a_change_is_withheld_and_the_record_keeps_it():
    thread = thread_of(HI, reply(SIGNED, Text("One")))
    thread.add(PromptSet(system="New", source="edit"))
    thread.message(HI)
    thread.message(reply(SIGNED, Text("Two")))
    request = build_request(thread.view)
    assert request.messages[1:] == [HI, reply(Text("One")), HI, reply(SIGNED, Text("Two"))]
    assert request.repairs[0].startswith("Withheld signed reasoning")
    assert thread.view.history.messages[1].parts[0] == SIGNED


def test_a_late_result_invalidates_the_reasoning_made_without_it():
    mended, _ = repair([HI, reply("a"), HI, reply(SIGNED, Text("One")), result("a"), HI, reply(SIGNED, Text("Two"))])
    assert mended == [HI, reply("a"), result("a"), HI, reply(Text("One")), HI, reply(SIGNED, Text("Two"))]


def test_reasoning_items_need_something_to_lead_to():
    first, second = Reasoning(id="rs_1"), Reasoning(id="rs_2")
    assert repair([HI, reply(Text("a"), first, second)])[0][1] == reply(Text("a"))
    assert repair([HI, reply(first, second, Text("a"))])[1] == ()


def test_items_lose_their_ids_with_their_reasoning():
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "a"}]},
        {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "ok"},
    ]
    mended, _ = repair(responses.read_messages(items), stale=1)
    assert responses.write_request(mended)["input"] == [
        {"role": "assistant", "content": "a"},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
        items[3],
    ]


def test_a_reply_cut_off_while_thinking_is_left_out():
    assert list(build_request(thread_of(HI, reply(Reasoning("Let me")), HI).view).messages) == [HI, HI]


ids = st.sampled_from(["a", "b", "a_1", "f.g:1", "f_g_1", ""])
parts = ids | st.sampled_from([Text("x"), Text(" "), SIGNED, Reasoning("plain"), Reasoning(id="rs_1")])
histories = st.lists(st.just(HI) | ids.map(result) | st.lists(parts, max_size=3).map(lambda p: reply(*p)), max_size=9)


@given(histories)
def test_any_history_is_mended_for_every_provider(history):
    mended, _ = repair([HI, *history])
    for wire, shape in zip(WIRES.values(), SHAPES.values(), strict=True):
        shape.check(wire.write_request(mended))
    assert repair(mended) == (mended, ())


@given(histories)
def test_a_new_turn_does_not_change_how_the_past_is_mended(history):
    before, _ = repair(history)
    after, _ = repair([*history, HI, reply(SIGNED, "a"), result("a")])
    assert after[: len(before)] == before
