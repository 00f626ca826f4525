import copy
import dataclasses
import datetime
import enum
import json

import pydantic
import pytest

from workbench import Message, Reasoning, Text, ToolCall
from workbench.core.errors import FormatError, StateError
from workbench.core.values import encode, freeze, parse_json, same, thaw
from workbench.core.wire import responses


@dataclasses.dataclass
class Stop:
    day: datetime.date


class Fare(pydantic.BaseModel):
    euros: int


def test_common_types_are_converted():
    colour = enum.Enum("Colour", {"RED": "red"}).RED
    value = {"stop": Stop(datetime.date(2031, 5, 4)), "fare": Fare(euros=3), 7: (colour, {10, 9})}
    assert freeze(value) == {"stop": {"day": "2031-05-04"}, "fare": {"euros": 3}, "7": ["red", [9, 10]]}


@pytest.mark.parametrize("bad", [float("nan"), float("-inf"), b"x", object(), Stop, {(1, 2): 3}, {1: "a", "1": "b"}])
def test_the_rest_is_refused_by_its_path(bad):
    with pytest.raises(StateError, match=r"^order\.lines\.1 "):
        freeze({"order": {"lines": [0, bad]}})


def test_a_value_that_contains_itself_is_refused():
    ring = []
    ring.append(ring)
    with pytest.raises(StateError, match="contains itself"):
        freeze(ring)


@pytest.mark.parametrize("change", ["v['a'] = 1", "v.pop('a')", "v |= {}", "v['a'].append(1)", "v['a'][0].clear()"])
def test_a_frozen_value_cannot_change_and_its_copies_can(change):
    frozen = freeze({"a": [{"b": 1}]})
    with pytest.raises(TypeError, match="read-only"):
        exec(change, {"v": frozen})
    for copied in (thaw(frozen), copy.deepcopy(frozen)):
        exec(change, {"v": copied})
    assert json.dumps(frozen) == '{"a": [{"b": 1}]}'


def test_half_an_emoji_is_replaced_and_nothing_else_is():
    assert freeze({"k\ud83d": "a\ud83db\0😀"}) == {"k\ufffd": "a\ufffdb\0😀"}
    assert json.loads(encode(["a\ud83db"])) == ["a\ufffdb"]


def test_sameness_minds_types():
    assert same({"a": [1]}, freeze({"a": [1]}))
    assert not any(same([1], [other]) for other in (1.0, True, "1"))


def test_broken_json_says_where():
    with pytest.raises(FormatError, match="line 2, column 1"):
        parse_json('{"a":\n}')


def test_a_message_shares_nothing_with_what_it_was_made_from():
    args = {"ids": [1]}
    parts = [ToolCall("find").with_args(args)]
    message = Message("assistant", parts)
    args["ids"].append(2)
    parts.clear()
    assert message.tool_calls[0].args == {"ids": [1]}


def test_other_words_keep_their_place_and_their_items_id():
    block = {"type": "output_text", "text": "Old", "annotations": [{"type": "url_citation", "end_index": 3}]}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [block, block]}
    message = responses.read_reply({"output": [{"type": "reasoning", "id": "rs_1", "summary": []}, item]}).message
    edited = message.with_text("New")
    assert [type(part) for part in edited.parts] == [Reasoning, Text]
    written = responses.write_request([edited])["input"][1]
    assert written == item | {"content": [{"type": "output_text", "text": "New", "annotations": []}]}
