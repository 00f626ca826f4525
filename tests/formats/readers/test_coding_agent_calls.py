"""The tree of calls that Claude Code's and Codex's logs describe."""

import json

import pytest

from tests.support.sample_files import (
    claude_line,
    codex_count,
    codex_line,
    codex_says,
    of_kind,
    read_all,
    read_one,
    subagents,
    text,
    tool_result,
    tool_use,
)
from workbench.core.calls import summarise_calls
from workbench.core.view import fold

START = 1_700_000_000


def tree(recording, *kinds):
    """Each call's name, indented by its depth, with its start and duration."""
    calls = [call for call in summarise_calls(recording.lineage()) if not kinds or call.kind in kinds]
    return [(" " * call.depth + call.name, call.start and round(call.start - START, 1), call.seconds) for call in calls]


def totals(recording):
    return fold(recording.lineage()).totals


def line(second, content, *, agent=None, **fields):
    fields |= {"isSidechain": True, "agentId": agent} if agent else {}
    made = claude_line(f"line {agent} {second}", None, content, timestamp=START + second, **fields)
    del made["parentUuid"]
    return made


def task(call_id, description="Search", **args):
    return tool_use(call_id, "Task", {"description": description, "prompt": "Look", **args})


def searcher(agent, start, end):
    return [line(start, "Look", agent=agent), line(end, text("Found"), reply=f"{agent}{end}", agent=agent)]


def test_claude_code_times_calls_and_leaves_out_the_wait_between_turns():
    recording = read_one(
        [
            line(0, "Go"),
            line(1, tool_use("a", "Grep"), reply="m1"),
            line(2, tool_use("b", "WebFetch"), reply="m1"),
            line(3, tool_use("c", "Bash"), reply="m1"),
            line(5, [tool_result("a")]),
            line(9, [tool_result("b")]),
            line(10, [tool_result("c")]),
            line(12, text("Done"), reply="m2"),
            line(900, "More"),
            line(901, text("No"), reply="m3"),
        ]
    )
    assert tree(recording, "tool") == [("Grep", 3, 2), ("WebFetch", 3, 6), ("Bash", 9, 1)]
    assert [row[1:] for row in tree(recording, "model")] == [(0, 3), (10, 2), (900, 1)]
    assert totals(recording).seconds == 13


@pytest.mark.parametrize(
    ("tool", "result"),
    [
        ("AskUserQuestion", tool_result("a")),
        ("Edit", tool_result("a")),
        ("Bash", tool_result("a", "The user doesn't want to proceed with this tool use.", is_error=True)),
    ],
)
def test_a_claude_code_tool_that_waited_for_a_person_takes_no_time(tool, result):
    log = [line(0, "Go"), line(1, tool_use("a", tool), reply="m1"), line(600, [result])]
    assert totals(read_one([*log, line(602, text("Done"), reply="m2")])).seconds == 3


def test_sub_agents_with_one_prompt_are_each_under_their_own_call():
    recording = read_one(
        [
            line(0, "Go"),
            line(1, task("bad", "Rejected"), reply="m1"),
            line(2, task("slow", "Slow"), reply="m1"),
            line(3, task("quick", "Quick"), reply="m1"),
            line(3.5, [tool_result("bad", is_error=True)]),
            *searcher("x", 4, 8),
            line(8, [tool_result("quick")]),
            *searcher("y", 4, 20),
            line(20, [tool_result("slow")]),
        ]
    )
    assert tree(recording, "agent") == [(" Slow", 4, 16), (" Quick", 4, 4)]
    assert (totals(recording).seconds, totals(recording).input_tokens, totals(recording).errors) == (20, 75, 1)


def test_sidechains_without_agent_ids_are_under_the_calls_that_have_their_prompts():
    def sidechain(prompt, start, end):
        asked = line(start, prompt, isSidechain=True) | {"parentUuid": None}
        answered = line(end, text("Found"), reply=prompt, isSidechain=True) | {"parentUuid": asked["uuid"]}
        return [asked, answered]

    recording = read_one(
        [
            line(0, "Go"),
            line(1, tool_use("bad", "Task", {"description": "No prompt"}), reply="m1"),
            line(2, task("a", "First", prompt="One"), reply="m1"),
            line(3, [tool_result("bad", is_error=True)]),
            *sidechain("One", 4, 8),
            line(9, [tool_result("a")]),
            line(10, task("b", "Second", prompt="Two"), reply="m2"),
            *sidechain("Two", 11, 14),
            line(15, [tool_result("b")]),
            line(16, text("Done"), reply="m3"),
        ]
    )
    assert tree(recording, "agent") == [(" First", 4, 4), (" Second", 11, 3)]


DELEGATES = [line(0, "Go"), line(1, task("t"), reply="m1")]
FINAL_USAGE = {"input_tokens": 25, "output_tokens": 40}
OUTCOME = {"agentId": "x", "totalDurationMs": 8000, "content": [text("Found")], "usage": FINAL_USAGE}
RETURNS = line(10, [tool_result("t", "Found")], toolUseResult=OUTCOME)
WORKS = [
    line(2, "Reworded", agent="x"),
    line(4, tool_use("g", "Grep"), reply="x1", agent="x"),
    line(5, [tool_result("g", is_error=True)], agent="x"),
    line(10, text("Found"), reply="x2", agent="x"),
]
PROGRESS = [
    {"type": "progress", "sessionId": "s1", "data": {"type": "agent_progress", "agentId": "x", "message": each}}
    for each in WORKS[:-1]
]


@pytest.mark.parametrize(
    "log",
    [
        [*DELEGATES, RETURNS, *WORKS],
        [*WORKS, *DELEGATES, RETURNS],
        [*DELEGATES, *PROGRESS, RETURNS],
        [*DELEGATES, *PROGRESS[1:], RETURNS, *WORKS],
    ],
    ids=["its file after", "its file before", "progress lines", "both"],
)
def test_a_sub_agent_is_the_same_however_it_was_saved(log):
    recording = read_one(log)
    assert tree(recording) == [
        ("claude-x", 0, 1),
        ("Task", 2, 8),
        (" Search", 2, 8),
        ("  claude-x", 2, 2),
        ("  Grep", 4, 1),
        ("  claude-x", 5, 5),
    ]
    assert (recording.id, totals(recording).input_tokens, totals(recording).errors) == ("s1", 75, 1)
    assert totals(recording).output_tokens == 42


def test_a_sub_agent_whose_file_is_missing_names_it():
    recording = read_one([*DELEGATES, RETURNS])
    assert tree(recording, "agent") == [(" Search", 2, 8)]
    assert "agent-x.jsonl" in of_kind(recording, "remark")[0].text


def test_a_sub_agent_may_outlast_its_call_and_start_another():
    launched = line(2, [tool_result("t")], toolUseResult={"status": "async_launched", "agentId": "x"})
    outer = [
        line(2, "Look", agent="x"),
        line(3, task("u", "Deeper"), reply="x1", agent="x"),
        line(30, [tool_result("u")], agent="x", toolUseResult={"agentId": "y"}),
    ]
    recording = read_one([*DELEGATES, launched, *searcher("y", 3, 30), *outer])
    assert tree(recording, "tool", "agent") == [
        ("Task", 1, 1),
        (" Search", 2, 28),
        ("  Task", 3, 27),
        ("   Deeper", 3, 27),
    ]


def test_a_resumed_sub_agent_is_under_the_call_that_resumed_it():
    again = [
        line(900, "Again"),
        line(901, tool_use("s", "SendMessage", {"to": "x"}), reply="m2"),
        line(902, [tool_result("s")]),
    ]
    recording = read_one([*DELEGATES, RETURNS, *again, *WORKS, *searcher("x", 902, 905)])
    assert tree(recording)[-3:] == [("SendMessage", 901, 1), (" Search", 902, 3), ("  claude-x", 902, 3)]
    assert totals(recording).seconds == 14


def test_a_compaction_is_placed_by_time_without_the_lines_it_copied():
    main = [line(0, "Go"), line(1, text("Done"), reply="m1"), line(900, "More"), line(901, text("No"), reply="m2")]
    recording = read_one([*main, line(0, "Go", agent="acompact-1"), *searcher("acompact-1", 500, 510)])
    assert tree(recording)[1] == ("Compaction", 500, 10)


def at(second, made):
    return made | {"timestamp": START + second}


def event(second, kind, **fields):
    return at(second, codex_line("event_msg", type=kind, **fields))


def call(second, call_id, name, **args):
    item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(args)}
    return at(second, codex_line("response_item", **item))


def output(second, call_id, words=""):
    return at(second, codex_line("response_item", type="function_call_output", call_id=call_id, output=words))


def turn(second, turn_id):
    return [event(second, "task_started", turn_id=turn_id), at(second, codex_says("user", "Go"))]


def header(second, own_id, **fields):
    return at(second, codex_line("session_meta", id=own_id, **fields))


def test_codex_times_parallel_calls_by_their_own_events():
    recording = read_one(
        [
            *turn(0, "t1"),
            call(2, "a", "quick"),
            call(2, "b", "slow"),
            event(3, "item_completed", item={"id": "a", "status": "failed"}),
            event(7, "mcp_tool_call_end", call_id="b"),
            output(7, "a"),
            output(7, "b"),
            at(9, codex_says("assistant", "Done")),
            *turn(900, "t2"),
            at(901, codex_says("assistant", "No")),
        ]
    )
    assert tree(recording) == [("model", 0, 2), ("quick", 2, 1), ("slow", 2, 5), ("model", 7, 2), ("model", 900, 1)]
    assert (totals(recording).seconds, totals(recording).errors) == (10, 1)


@pytest.mark.parametrize(
    ("tool", "words", "seconds"),
    [
        ("shell", "Wall time: 1.5 seconds", 1.5),
        ("shell", "exec command rejected by user", 0),
        ("request_user_input", "", 0),
    ],
)
def test_a_codex_tool_does_not_count_the_wait_for_a_person(tool, words, seconds):
    recording = read_one([*turn(0, "t1"), call(1, "a", tool), output(600, "a", words)])
    assert of_kind(recording, "tool_result")[0].seconds == seconds


SPAWNS = [
    header(0, "root"),
    *turn(0, "t1"),
    call(1, "a", "spawn_agent"),
    at(1, codex_count(100, 100)),
    output(2, "a", json.dumps({"agent_id": "kid", "nickname": "Ada"})),
]
SOURCE = {"subagent": {"thread_spawn": {"parent_thread_id": "root", "agent_nickname": "Ada"}}}
ANSWERS = [*turn(2, "t2"), at(6, codex_says("assistant", "Found")), at(6, codex_count(7, 7))]
INHERITED = [at(2, each) for each in SPAWNS[:-1]]
FORKED = [header(2, "kid", source=SOURCE, forked_from_id="root"), *INHERITED, *ANSWERS]


@pytest.mark.parametrize(
    "log",
    [
        [*SPAWNS, header(2, "kid", source=SOURCE), *ANSWERS],
        [*SPAWNS, *FORKED],
        [*FORKED, *SPAWNS],
        [
            *SPAWNS,
            header(2, "kid", parent_thread_id="root", agent_nickname="Ada", subagent_history_start_ordinal=5),
            *(each | {"ordinal": number} for number, each in enumerate([*INHERITED[1:], *ANSWERS], 1)),
        ],
    ],
    ids=["fresh", "forked", "forked and first", "with ordinals"],
)
def test_a_codex_sub_agents_rollout_joins_its_parents(log):
    recording = read_one(log)
    assert tree(recording) == [("model", 0, 1), ("spawn_agent", 1, 1), (" Ada", 2, 4), ("  model", 2, 4)]
    assert subagents(recording) == {"Ada": [("user", "Go"), ("assistant", "Found")]}
    assert (recording.id, totals(recording).input_tokens) == ("root", 107)


def test_a_codex_sub_agents_next_turn_is_under_the_call_that_asked_for_it():
    asks = [*turn(900, "t3"), call(901, "b", "send_input", target="kid"), output(902, "b")]
    again = [*turn(902, "t4"), at(902, codex_count(7, 7)), at(905, codex_says("assistant", "More"))]
    recording = read_one(
        [*SPAWNS, *asks, header(2, "kid", source=SOURCE), *ANSWERS, *again, at(905, codex_count(10, 3))]
    )
    assert tree(recording)[-3:] == [("send_input", 901, 1), (" Ada", 902, 3), ("  model", 902, 3)]
    assert (totals(recording).seconds, totals(recording).input_tokens) == (11, 110)


def test_a_codex_rollout_without_its_parent_or_its_child_is_still_read():
    assert [each.id for each in read_all([header(2, "kid", source=SOURCE), *ANSWERS])] == ["kid"]
    recording = read_one([*SPAWNS, call(3, "b", "spawn_agent"), output(4, "b", "Too many agents")])
    assert [name for name, *_ in tree(recording, "tool", "agent")] == ["spawn_agent", " Ada", "spawn_agent"]
    assert "kid" in of_kind(recording, "remark")[0].text
    assert [step.failed for step in of_kind(recording, "tool_result")] == [False, True]
