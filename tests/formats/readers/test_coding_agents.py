import pytest

from tests.support.sample_files import (
    SAMPLES,
    codex_count,
    codex_line,
    codex_says,
    history,
    of_kind,
    read_all,
    read_one,
    said,
    subagents,
    text,
    tool_result,
    tool_use,
)
from tests.support.sample_files import claude_line as line

CLAUDE, CODEX = SAMPLES["claude-code"], SAMPLES["codex"]


@pytest.mark.parametrize("log", [CLAUDE, CODEX])
def test_a_grown_log_keeps_its_id_and_earlier_steps(log):
    short, grown = read_one(log[:-1]), read_one(log)
    assert short.id == grown.id == "s1"
    assert short.lineage() == grown.lineage()[:-1]


def test_the_lines_of_a_reply_are_one_step_and_parallel_calls_are_no_branches():
    recording = read_one(
        [
            {"type": "summary", "summary": "Weather"},
            line("a", None, "Cold?"),
            line("b", "a", tool_use("c1"), reply="m1", tokens=3),
            line("c", "b", [tool_result("c1", "one")]),
            line("d", "b", tool_use("c2"), reply="m1", tokens=40),
            {"type": "progress", "uuid": "e", "parentUuid": "d"},
            line("f", "e", [tool_result("c2", "two", is_error=True)], toolUseResult={"durationMs": 1500}),
            line("g", "c", text("Yes."), reply="m2"),
        ]
    )
    assert (len(recording.branches), recording.title) == (1, "Weather")
    assert [content for _, content in said(recording)] == ["Cold?", "", "one", "two", "Yes."]
    reply = of_kind(recording, "model")[0]
    assert (len(reply.message.tool_calls), reply.usage.input_tokens, reply.usage.output_tokens) == (2, 25, 40)
    assert [(step.failed, step.seconds) for step in of_kind(recording, "tool_result")] == [(False, 0), (True, 1.5)]


def test_going_back_in_claude_code_makes_a_branch():
    recording = read_one([*CLAUDE, line("e", "d", "first try"), line("f", "d", "second try")])
    assert [said(recording, index)[-1][1] for index in (0, 1)] == ["second try", "first try"]


def test_claude_code_tells_typed_words_from_the_rest():
    recording = read_one(
        [
            line("a", None, "<command-name>/fix</command-name>\n<command-args>the bug</command-args>"),
            line("b", "a", "Expansion", isMeta=True),
            line("c", "b", [text("<ide_selection>x</ide_selection>"), text("Here")]),
            line("d", "c", [text("[Request interrupted by user]")]),
            line("e", "d", text("Overloaded"), reply="m1", isApiErrorMessage=True),
            {"type": "system", "uuid": "f", "parentUuid": None, "logicalParentUuid": "e", "content": "Compacted"},
            line("g", "f", "Summary", isCompactSummary=True),
            {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Also this"}},
            {"type": "novelty", "n": 1},
        ]
    )
    assert [each.content for each in history(recording) if each.is_turn] == ["/fix the bug", "Here", "Also this"]
    assert sum(each.injected for each in history(recording)) == 3
    assert [step.text for step in of_kind(recording, "remark")] == ["Compacted", "novelty"]
    assert [len(of_kind(recording, kind)) for kind in ("error", "interrupted")] == [1, 1]


def test_claude_code_sub_agents_are_apart_from_the_main_thread():
    side = [line("x", None, "Look", isSidechain=True), line("y", "x", text("Found"), reply="m9", isSidechain=True)]
    task = tool_use("c1", "Task", {"description": "Search", "prompt": "Look"})
    main = [CLAUDE[0], line("b", "a", task, reply="m1"), *CLAUDE[2:]]
    progress = [
        {"type": "progress", "sessionId": "s1", "data": {"type": "agent_progress", "agentId": "7", "message": each}}
        for each in side
    ]
    for inserted in (side, progress):
        recording = read_one([*main[:2], *inserted, *main[2:]])
        assert said(recording) == said(read_one(main))
        assert subagents(recording) == {"Search": [("user", "Look"), ("assistant", "Found")]}
    own_file = read_one([each | {"agentId": "7"} for each in side])
    assert (own_file.id, len(said(own_file))) == ("s1/7", 2)


def test_joined_logs_are_apart_and_a_resumed_one_is_whole():
    assert [each.id for each in read_all([*CLAUDE, line("x", None, "New", sessionId="s2")])] == ["s1", "s2"]
    assert read_one([*CLAUDE, line("x", "d", "More", sessionId="s2")]).id == "s2"
    assert [each.id for each in read_all([*CODEX, codex_line("session_meta", id="s2")])] == ["s1", "s2"]


def test_codex_reads_each_message_once_and_marks_context_and_failures():
    recording = read_one(
        [
            CODEX[0],
            codex_says("user", "<environment_context>x</environment_context>"),
            codex_line("turn_context", model="gpt-x"),
            codex_says("user", "Patch it"),
            codex_line("event_msg", type="user_message", message="Patch it"),
            codex_line("response_item", type="custom_tool_call", call_id="c1", name="apply_patch", input="***"),
            codex_line("response_item", type="custom_tool_call_output", call_id="c1", output="Exit code: 1\nno"),
            codex_line("compacted", message="So far"),
            codex_line("event_msg", type="turn_aborted", reason="interrupted"),
        ]
    )
    system, context, asked, call, result = history(recording)
    assert (system.content, context.injected, asked.is_turn) == ("Be brief.", True, True)
    assert (call.tool_calls[0].args, result.result.is_error) == ({"input": "***"}, True)
    assert of_kind(recording, "model")[0].model == "gpt-x"
    assert [step.kind for step in recording.lineage()[-2:]] == ["remark", "interrupted"]


@pytest.mark.parametrize("counts_first", [False, True])
def test_codex_usage_goes_to_its_reply_once(counts_first):
    head, (call, _, output, answer) = CODEX[:2], CODEX[3:]
    first, second = codex_count(10, 10), codex_count(25, 15)
    rest = (
        [first, call, output, first, second, answer] if counts_first else [call, first, output, first, answer, second]
    )
    assert [step.usage.input_tokens for step in of_kind(read_one(head + rest), "model")] == [10, 15]


def test_a_codex_rollback_makes_a_branch():
    undo = codex_line("event_msg", type="thread_rolled_back", num_turns=1)
    recording = read_one([*CODEX, codex_says("user", "first try"), undo, codex_says("user", "second try")])
    assert said(recording) == [*said(read_one(CODEX)), ("user", "second try")]
    assert said(recording, 1)[-1] == ("user", "first try")


def test_codex_logs_of_bare_items():
    header = {"id": "old", "timestamp": "2025-05-01T00:00:00Z", "instructions": "Be brief."}
    items = [each["payload"] for each in CODEX if each["type"] == "response_item"]
    assert said(read_one([header, {"record_type": "state"}, *items])) == said(read_one(CODEX))


@pytest.mark.parametrize(
    ("log", "odd"), [(CLAUDE, line("e", "d", 5)), (CODEX, codex_line("response_item", type="message", role="ghost"))]
)
def test_an_odd_line_is_shown_and_the_rest_is_read(log, odd):
    recording = read_one([*log, odd])
    assert said(recording) == said(read_one(log))
    assert [step.data for step in of_kind(recording, "remark")] == [odd]


def test_what_other_sessions_and_tasks_send_to_claude_code_is_no_turn():
    queued = {"type": "queued_command", "commandMode": "prompt", "prompt": "Review", "origin": {"kind": "peer"}}
    log = [
        line("a", None, "Go", origin={"kind": "human"}),
        line("b", "a", "Done", origin={"kind": "task-notification"}),
        {"type": "attachment", "attachment": queued},
    ]
    assert [each.is_turn for each in history(read_one(log))] == [True, False, False]


def test_codex_tells_typed_words_from_goals_editors_and_other_agents():
    report = [{"type": "input_text", "text": "Built"}]
    log = [
        codex_says("user", "# Context from my IDE setup:\n\na.py\n\n## My request for Codex:\nFix it\n"),
        codex_says("user", '<codex_internal_context source="goal">Go on</codex_internal_context>'),
        codex_line("response_item", type="agent_message", author="/root/worker", recipient="/root", content=report),
    ]
    editor, typed, goal, agent = history(read_one(log))
    assert (typed.content, typed.is_turn, agent.name, agent.content) == ("Fix it", True, "/root/worker", "Built")
    assert editor.injected and goal.injected and agent.injected


def test_a_codex_usage_record_and_the_count_that_repeats_it_are_one():
    first, second = (codex_line("token_usage_record", usage={"input_tokens": tokens}) for tokens in (5, 8))
    log = [codex_says("assistant", "a"), first, codex_count(5, 5), codex_says("assistant", "b"), second]
    recording = read_one(log)
    assert [step.usage.input_tokens for step in of_kind(recording, "model")] == [5, 8]
    assert not of_kind(recording, "remark")


def test_codexs_first_logs():
    header = {"id": "s1", "timestamp": "2025-05-07T17:24:21Z", "instructions": "Be brief."}
    items = [codex_says("user", "Go")["payload"]]
    for log in ([header, *items], {"session": header, "items": items}):
        recording = read_one(log)
        assert (recording.format, recording.id) == ("codex", "s1")
        assert said(recording) == [("system", "Be brief."), ("user", "Go")]
