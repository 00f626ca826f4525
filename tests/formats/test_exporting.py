import json
from pathlib import Path

import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from markdown_it import MarkdownIt
from msgspec import UNSET
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

from tests.support.sample_files import SAMPLES, history, read_all, read_one, said
from workbench.core.builder import RecordingBuilder
from workbench.core.changes import plan
from workbench.core.errors import InputError
from workbench.core.messages import Message, Opaque, ToolCall, text_message, tool_message
from workbench.core.steps import ModelReplied, Remark, StateChanged, ToolFinished, ToolStarted
from workbench.core.view import fold
from workbench.formats import READERS, WRITERS, export

KEY = "sk-proj-" + "a1B2" * 10
SDK_TYPES = {
    "openai-chat": CompletionCreateParamsNonStreaming,
    "openai-responses": ResponseCreateParamsNonStreaming,
    "anthropic": MessageCreateParamsNonStreaming,
}


def exhaust(value):
    """pydantic checks an Iterable field only as it is iterated."""
    if hasattr(value, "__iter__") and not isinstance(value, str):
        for item in value.values() if isinstance(value, dict) else value:
            exhaust(item)


def edit(thread, *updates):
    thread.add(StateChanged(changes=plan(thread.view.state, updates), by="user", origin="edited"))


@pytest.mark.parametrize("format", SDK_TYPES)
def test_the_official_sdk_accepts_an_export_of_every_format(format):
    recordings = [read_one(SAMPLES[source]) for source in READERS]
    adapter = TypeAdapter(SDK_TYPES[format])
    data = export(recordings, format).data
    for line in data.splitlines():
        exhaust(adapter.validate_python(json.loads(line)))
    assert [said(each) for each in read_all(data, format=format)] == [said(each) for each in recordings]


@pytest.mark.parametrize("format", SDK_TYPES)
def test_a_request_is_exported_as_it_was_read(format):
    assert json.loads(export([read_one(SAMPLES[format])], format).data) == SAMPLES[format]


def test_an_api_export_is_the_branch_in_focus_with_every_call_answered():
    builder = RecordingBuilder()
    fork = builder.fork(builder.main)
    builder.main.message(text_message("user", "elsewhere"))
    fork.system("Be brief.")
    fork.message(Message("assistant", (ToolCall("look", {}, "c1"),)))
    recording = builder.finish()
    recording.focus = 1
    messages = json.loads(export([recording], "openai-chat").data)["messages"]
    assert [message["role"] for message in messages] == ["system", "assistant", "tool"]


def test_the_native_format_is_lossless():
    recordings = [read_one(SAMPLES[source]) for source in READERS]
    assert read_all(export(recordings, "workbench").data) == recordings


def test_one_damaged_session_of_an_export_is_skipped():
    document = SAMPLES["workbench"]
    _, skipped = read_all(document | {"sessions": [*document["sessions"], {"branches": []}]})
    assert "damaged" in skipped.why


@pytest.mark.parametrize("format", WRITERS)
def test_credentials_are_masked_and_counted(format):
    builder = RecordingBuilder({KEY: KEY})
    builder.main.message(text_message("user", f"Use {KEY} for order 4711"))
    builder.main.message(Message("assistant", (ToolCall("call", {"key": KEY, "order": 4711}, "c1"),)))
    builder.main.message(tool_message("c1", "call", {"echo": f"\n{KEY}"}), writes=[((KEY,), 4711)])
    recordings = [builder.finish(title=KEY)]
    result = export(recordings, format, redact=[r"47\d\d"])
    assert KEY.encode() not in result.data
    assert b"4711" not in result.data
    assert result.masked == {"OpenAI key": 1, "custom pattern": 1}
    assert KEY.encode() in export(recordings, format, mask_known=False).data
    if format != "markdown":
        assert history(read_one(result.data))[0].content == "Use [redacted] for order [redacted 2]"


@pytest.mark.parametrize("format", WRITERS)
def test_a_pattern_that_matches_everything_leaves_a_valid_file(format):
    data = export([read_one(SAMPLES[source]) for source in READERS], format, redact=[r"\w+"]).data
    assert b"Cold" not in data
    assert format == "markdown" or len([said(each) for each in read_all(data, format=format)]) == len(READERS)


@pytest.mark.parametrize("format", WRITERS)
def test_no_terminal_escape_passes_through(format):
    recording = read_one([{"role": "user", "content": "\x1b[2J\x9b2J\rend"}])
    assert not set(export([recording], format).data.decode()) & set("\x1b\x9b\r")


def test_a_bad_format_or_pattern_is_an_input_error():
    with pytest.raises(InputError, match="Unknown format 'pdf'"):
        export([], "pdf")
    with pytest.raises(InputError, match="not a regular expression"):
        export([], "workbench", redact=["("])


def test_branch_only_leaves_out_other_branches_and_what_was_edited_out():
    builder = RecordingBuilder({"pin": "OLD-initial", "items": [{"n": 1}, {"n": 1}]})
    main = builder.main
    main.message(text_message("user", "hi"))
    main.write([("cards", ["OLD-listed", "kept"])], by="tool")
    fork = builder.fork(main, "fixed")
    main.message(text_message("user", "OLD-branch"))
    fork.add(Remark(text="Removed", data="OLD-removed", origin="edited"))
    call = Message("assistant", (ToolCall("pay", {"to": "OLD-argument"}, "c1"),))
    fork.add(ModelReplied(message=call, original=text_message("assistant", "OLD-reply"), replaces=True))
    fork.add(ToolStarted(call_id="c1", name="pay", args={"to": "Ann"}))
    fork.add(
        ToolFinished(
            message=tool_message("c1", "pay", "ok"), original=tool_message("c1", "", "OLD-"), call=fork.view.length - 1
        )
    )
    edit(fork, ("pin", "new"), ("cards.0", UNSET), ("items.0.n", 2))
    recording = builder.finish()
    recording.focus = 1
    recording.branches[0].notes = {1: "shared", 3: "OLD-note"}
    recording.branches[1].notes = {4: "own"}

    data = export([recording], "workbench", branch_only=True).data
    assert b"OLD-" not in data
    flat = read_one(data)
    [branch] = flat.branches
    assert branch.notes == {1: "shared", 3: "own"}
    assert fold(branch.steps).state == fork.view.state
    assert branch.steps[0].state == {"pin": "[edited out]", "items": [{"n": 1}, {"n": 1}]}
    assert history(flat)[1].tool_calls[0].args == {"to": "Ann"}
    assert b"OLD-" not in export([recording], "markdown", branch_only=True).data


def test_a_value_that_was_edited_back_in_stays():
    builder = RecordingBuilder({"a": "first"})
    edit(builder.main, ("a", "second"))
    edit(builder.main, ("a", "first"))
    data = export([builder.finish()], "workbench", branch_only=True).data
    assert b"second" not in data
    assert fold(read_one(data).lineage()).state == {"a": "first"}


def test_markdown_shows_calls_state_errors_and_notes():
    builder = RecordingBuilder({"n": 1})
    builder.main.message(Message("assistant", (ToolCall("add_one", {"by": 1}, "c1"),)))
    builder.main.message(tool_message("c1", "add_one", "jammed", is_error=True), writes=[("n", 2)])
    builder.main.error("Rate limit")
    recording = builder.finish(title="Counting")
    recording.branches[0].notes = {1: "Wrong tool"}
    page = export([recording], "markdown").data.decode()
    for shown in (
        "# Counting",
        "Call add_one",
        '"by": 1',
        "n: 1 → 2",
        "Tool error",
        "jammed",
        "Rate limit",
        "Wrong tool",
    ):
        assert shown in page


def test_text_cannot_break_out_of_its_place_in_markdown():
    def tags(text):
        builder = RecordingBuilder({text: text})
        builder.main.message(Message("user", (*text_message("user", text).parts, Opaque(text, text)), name=text))
        builder.main.message(Message("assistant", (ToolCall(text, {}, "c1"),)), model=text)
        builder.main.message(tool_message("c1", text, text), writes=[((text,), 1)])
        builder.main.remark(text)
        recording = builder.finish(title=text)
        recording.branches[0].notes = {1: text}
        tokens = MarkdownIt().parse(export([recording], "markdown").data.decode())
        return [each.type for token in tokens for each in (token, *(token.children or ())) if each.type != "text"]

    assert tags("a\n````\r# Fake\n<script>x</script> ![i](http://x/y) **b** _c_ d") == tags("plain")


def test_the_docs_name_every_format_and_their_example_reads():
    page = (Path(__file__).parents[2] / "docs" / "formats.md").read_text(encoding="utf-8")
    assert [name for name in (*READERS, *WRITERS) if f"`{name}`" not in page] == []
    example = read_one(page.split("```json")[1].split("```")[0].encode())
    assert fold(example.lineage()).state == {"user": {"name": "Zoë"}}


def test_an_unknown_role_is_exported_and_what_cannot_be_is_reported():
    messages = [{"role": "critic", "content": "Weak"}, {"role": "assistant", "content": None}]
    messages.append({"role": "user", "content": [{"type": "text", "text": "Hear"}, {"type": "input_audio"}]})
    recordings = [read_one(messages)]
    result = export(recordings, "openai-chat")
    assert json.loads(result.data)["messages"][0] == {"role": "user", "name": "critic", "content": "Weak"}
    assert result.notes == ("Left out a message with nothing to send",)
    assert export(recordings, "anthropic").notes[1].endswith("does not take: input_audio")


@pytest.mark.parametrize("through", ["anthropic", "workbench"])
def test_masked_thinking_is_never_sent_with_its_signature(through):
    blocks = [{"type": "thinking", "thinking": f"Use {KEY}", "signature": "c2ln"}, {"type": "text", "text": "Done"}]
    recording = read_one([{"role": "user", "content": "Go"}, {"role": "assistant", "content": blocks}])
    data = export([recording], through).data
    assert b"c2ln" not in data
    assert json.loads(export([read_one(data)], "anthropic").data)["messages"][1]["content"] in ("Done", blocks[1:])


@pytest.mark.parametrize(("before", "after", "kept"), [(KEY, "", False), ("", KEY, True)])
def test_masking_withholds_only_thinking_that_was_signed_over_the_secret(before, after, kept):
    blocks = [{"type": "thinking", "thinking": "Hm", "signature": "c2ln"}, {"type": "text", "text": "Done"}]
    first, last = ({"role": "user", "content": f"Use {words}"} for words in (before, after))
    result = export([read_one([first, {"role": "assistant", "content": blocks}, last])], "anthropic")
    assert (b"c2ln" in result.data, not result.notes) == (kept, kept)
