import io
import json
import zipfile

import pytest

from tests.support.framework_logs import read_all, read_one, view_of, writes_of
from tests.support.sample_files import of_kind, said, subagents
from workbench.core.errors import FormatError
from workbench.core.steps import Usage

SPEC = {"task": "shop", "task_id": "t"}
ASK = {"id": "1", "role": "user", "content": "Go"}
CALL = {"id": "2", "role": "assistant", "content": "", "tool_calls": [{"id": "c", "function": "note", "arguments": {}}]}
RESULT = {"id": "3", "role": "tool", "content": "", "tool_call_id": "c", "error": {"message": "Full"}}


def sample(messages, *events, **fields):
    return {"id": 1, "epoch": 1, "messages": messages, "events": events, **fields}


def read_sample(*args, **fields):
    return read_one({"eval": SPEC, "samples": [sample(*args, **fields)]}, "inspect")


def model(inputs, reply, **fields):
    usage = {"input_tokens": 7, "input_tokens_cache_read": 2, "output_tokens": 4, "total_tokens": 13}
    output = {"choices": [{"message": reply}], "usage": usage}
    return {"event": "model", "model": "m", "input": inputs, "output": output, **fields}


def begin(name, kind, parent=None):
    return {"event": "span_begin", "id": name, "name": name, "type": kind, "parent_id": parent}


def store(span, *changes):
    return {"event": "store", "span_id": span, "changes": [{"op": "add", "path": p, "value": v} for p, v in changes]}


def archive(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        for name, value in members.items():
            file.writestr(name, value if isinstance(value, str) else json.dumps(value))
    return buffer.getvalue()


def test_events_give_usage_tools_and_each_write_once():
    recording = read_sample(
        [ASK, CALL, RESULT],
        begin("setup", "solver"),
        store("setup", ("/a~1b", ["last"])),
        begin("solve", "solver"),
        model([ASK], CALL, tools=[{"name": "note", "description": "attachment://d", "parameters": {}}]),
        begin("note", "tool", "solve"),
        {"event": "tool", "id": "c", "function": "note"},
        store("note", ("/a~1b/0", "attachment://v")),
        store("solve", ("/a~1b/0", "attachment://v")),
        {"event": "sample_limit", "message": "Too long"},
        attachments={"d": "Takes a note", "v": "first"},
        store={"a/b": ["first", "last"]},
        scores={"match": {"value": "C"}},
    )
    assert writes_of(recording) == [("setup", [["last"]]), ("note", ["first"])]
    assert of_kind(recording, "model")[0].usage == Usage(9, 2, 4)
    assert view_of(recording).history.prompt.tools[0].description == "Takes a note"
    assert view_of(recording).history.last.result.is_error and said(recording)[-1] == ("tool", "Full")
    assert [step.text for step in of_kind(recording, "remark")] == ["Sample limit", "Score from match: C"]


def test_a_grader_is_a_sub_agent_but_a_rewritten_reply_is_not():
    answer, grade = ({"id": text, "role": "assistant", "content": text} for text in ("42", "Right"))
    events = model([ASK], CALL), begin("judge", "scorer"), model([{**ASK, "id": "9"}], grade, span_id="judge")
    recording = read_sample([ASK, answer], *events)
    assert (said(recording)[-1], subagents(recording)["judge"][-1]) == (("assistant", "42"), ("assistant", "Right"))
    assert of_kind(recording, "model")[0].usage


def test_a_zip_is_read_in_sample_order_past_a_broken_sample():
    members = {
        "_journal/start.json": {"eval": SPEC},
        "samples/10_epoch_1/sample.json": {"id": 10, "epoch": 1, "message_refs": [[1, 2]]},
        "samples/10_epoch_1/messages/1.json": [{"role": "user", "content": "attachment://0"}],
        "samples/10_epoch_1/messages/0.json": [ASK],
        "samples/10_epoch_1/attachments/0.json": ["In chunks"],
        "samples/3_epoch_1.json": "{",
        "samples/2_epoch_1.json": sample([ASK], id=2),
    }
    whole, broken, chunked = read_all(archive(members), "inspect")
    assert (said(whole), said(chunked)) == ([("user", "Go")], [("user", "In chunks")])
    assert "samples/3_epoch_1.json" in broken.why and whole.id != chunked.id


def test_a_log_from_before_events_and_scores_had_their_names():
    transcript = {"events": [{"event": "info", "data": "tc://a"}], "content": {"a": "Long"}}
    sample = {"id": 1, "messages": [], "score": {"value": "C"}, "transcript": transcript}
    info, score = read_one({"eval": {"task": "t"}, "samples": [sample]}, "inspect").lineage()[1:]
    assert (info.data, score.text) == ({"data": "Long"}, "Score from scorer: C")


def test_a_log_without_samples_says_so():
    with pytest.raises(FormatError, match="holds no samples"):
        read_one({"status": "started", "eval": {"task": "t"}}, "inspect")
