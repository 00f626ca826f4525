import pytest

from tests.support.framework_logs import read_all, read_one, view_of, writes_of
from tests.support.sample_files import of_kind, said
from workbench.core.messages import Image, Reasoning, Text, ToolCall
from workbench.core.steps import Usage

CALL = {"name": "add", "args": {"a": 2}, "id": "c1"}
HUMAN = {"type": "human", "content": "Add", "id": "1"}
AI = {"type": "ai", "content": "Let me", "id": "2", "tool_calls": [CALL]}
TOOL = {"type": "tool", "content": "3", "id": "3", "tool_call_id": "c1", "status": "error"}
SAID = [("user", "Add"), ("assistant", "Let me"), ("tool", "3")]
CLASSES = {"human": "HumanMessage", "ai": "AIMessage", "tool": "ToolMessage"}
CHUNKS = [
    {"type": "AIMessageChunk", "id": "2", "content": text, "tool_call_chunks": [{"index": 0, **piece}]}
    for text, piece in [("Let ", {"name": "add", "id": "c1", "args": '{"a"'}), ("me", {"name": "", "args": ": 2}"})]
]


@pytest.mark.parametrize(
    "log",
    [
        [HUMAN, AI, TOOL],
        [{"type": m["type"], "data": m} for m in (HUMAN, AI, TOOL)],
        [{"lc": 1, "type": "constructor", "id": ["x", CLASSES[m["type"]]], "kwargs": m} for m in (HUMAN, AI, TOOL)],
        {"values": {"messages": [HUMAN, AI, TOOL]}},
        [HUMAN, *CHUNKS, TOOL],
        [{"messages": [HUMAN, AI, TOOL][:count]} for count in (1, 2, 3)],
        [
            {"event": "values", "data": {"messages": [HUMAN]}},
            *({"event": "messages", "data": [chunk, {}]} for chunk in CHUNKS),
            {"event": "updates", "data": {"tools": {"messages": [{**TOOL, "id": None}]}}},
            {"event": "values", "data": {"messages": [HUMAN, AI, TOOL]}},
        ],
    ],
    ids=["flat", "to_dict", "constructor", "thread", "chunks", "states", "events"],
)
def test_every_encoding_reads_the_same(log):
    recording = read_one(log, "langchain")
    _, reply, result = view_of(recording).messages
    assert said(recording) == SAID
    assert reply.tool_calls == [ToolCall("add", {"a": 2}, "c1")]
    assert (result.tool_name, result.result.is_error) == ("add", True)


def test_provider_blocks_and_repeated_calls():
    blocks = [
        {"type": "thinking", "thinking": "Hm", "signature": "s"},
        {"type": "text", "text": "See"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}},
        {"type": "image", "base64": "aGk=", "mime_type": "image/png"},
        {"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 2}},
        {"type": "hologram"},
    ]
    usage = {"input_tokens": 9, "output_tokens": 4, "input_token_details": {"cache_read": 2}}
    invalid = [{"name": "add", "args": "{", "id": "c2"}]
    message = {**AI, "content": blocks, "usage_metadata": usage, "invalid_tool_calls": invalid}
    (reply,) = of_kind(read_one([message], "langchain"), "model")
    assert reply.message.parts[:4] == (Reasoning("Hm", "s"), Text("See"), *[Image("data:image/png;base64,aGk=")] * 2)
    assert (reply.message.parts[4].label, reply.usage) == ("hologram", Usage(9, 2, 4))
    assert [(call.id, call.invalid) for call in reply.message.tool_calls] == [("c1", False), ("c2", True)]


def snapshot(checkpoint, parent, messages, thread="t1", **state):
    return {
        "values": {"messages": messages, **state},
        "checkpoint": {"thread_id": thread, "checkpoint_id": checkpoint},
        "parent_checkpoint": parent and {"checkpoint_id": parent},
    }


def test_a_checkpoint_history_gives_writes_and_branches():
    history = [
        snapshot("c", "a", [HUMAN, AI, TOOL], total=3),
        snapshot("b", "a", [HUMAN, AI, {**TOOL, "content": "4"}], total=4),
        snapshot("a", None, [HUMAN, AI], total=0),
        snapshot("z", None, [HUMAN], thread="t2"),
    ]
    recording, other = read_all(history, "langchain")
    assert (recording.id, other.id, said(recording)) == ("t1", "t2", SAID)
    assert writes_of(recording) == [("", [0]), ("add", [3])]
    assert view_of(recording, 1).state == {"total": 4}
