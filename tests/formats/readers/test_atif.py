from tests.support.framework_logs import read_one, view_of
from tests.support.sample_files import of_kind, said, subagents
from workbench.core.calls import summarise_calls
from workbench.core.messages import Image
from workbench.core.steps import Usage


def trajectory(*steps, name="solver", **fields):
    agent = {"name": name, "model_name": "m", "tool_definitions": [{"type": "function", "function": {"name": "ls"}}]}
    return {"schema_version": "ATIF-v1.7", "session_id": "s1", "agent": agent, "steps": steps, **fields}


def test_a_step_holds_a_reply_its_calls_and_their_results():
    picture = {"type": "image", "source": {"media_type": "image/png", "path": "shots/1.png"}}
    step = {
        "source": "agent",
        "message": "Looking",
        "reasoning_content": "Hm",
        "tool_calls": [{"tool_call_id": name, "function_name": "ls", "arguments": {}} for name in "ab"],
        "observation": {"results": [{"source_call_id": "b", "content": [picture]}, {"content": "one file"}]},
        "metrics": {"prompt_tokens": 9, "completion_tokens": 4, "cached_tokens": 2, "cost_usd": 0.5},
    }
    recording = read_one(trajectory(step), "atif")
    (reply,), view = of_kind(recording, "model"), view_of(recording)
    assert (reply.message.reasoning, reply.model, reply.usage, reply.cost) == ("Hm", "m", Usage(9, 2, 4), 0.5)
    assert [message.tool_call_id for message in view.history.messages[1:]] == ["b", "a"]
    assert view.history.messages[1].parts[1] == Image("shots/1.png")
    assert (recording.id, view.history.prompt.tools[0].name) == ("s1", "ls")


def test_an_observation_without_a_call_is_not_a_persons_turn():
    step = {"source": "agent", "message": "ls", "observation": {"results": [{"content": "$ ls"}]}}
    view = view_of(read_one(trajectory(step), "atif"))
    assert (view.history.last.content, view.history.last.injected, view.totals.turns) == ("$ ls", True, 0)


def test_sub_agents_are_apart_and_other_files_are_only_named():
    inner = trajectory({"source": "user", "message": "Search"}, name="searcher")
    log = trajectory(
        {"source": "user", "message": "Go"}, subagent_trajectories=[inner], continued_trajectory_ref="b.json"
    )
    recording = read_one(log, "atif")
    assert (said(recording), subagents(recording)) == ([("user", "Go")], {"searcher": [("user", "Search")]})
    assert "b.json" in of_kind(recording, "remark")[0].text


def step_at(second, source="agent", **fields):
    return {"source": source, "message": "…", "timestamp": 1_700_000_000 + second, **fields}


def delegating(second, to):
    call = {"tool_call_id": "c1", "function_name": "delegate", "arguments": {}}
    result = {"source_call_id": "c1", "subagent_trajectory_ref": [{"trajectory_id": to, "trajectory_path": "b.json"}]}
    return step_at(second, tool_calls=[call], observation={"results": [result]})


def tree(recording):
    return [(" " * call.depth + call.name, call.seconds) for call in summarise_calls(recording.lineage())]


def test_a_sub_agent_is_under_its_call_whether_embedded_or_given_beside():
    copied = step_at(-500, is_copied_context=True, metrics={"prompt_tokens": 1000})
    answer = step_at(9, metrics={"prompt_tokens": 7})
    inner = trajectory(copied, step_at(3, "user"), answer, name="searcher", trajectory_id="inner")
    outer = trajectory(step_at(0, "user"), delegating(2, "inner"), step_at(10), step_at(900, "user"), step_at(901))
    for log in (outer | {"subagent_trajectories": [inner]}, [inner, outer]):
        recording = read_one(log, "atif")
        assert tree(recording) == [
            ("m", 2),
            ("delegate", 7),
            (" searcher", 6),
            ("  m", 0),
            ("  m", 6),
            ("m", 1),
            ("m", 1),
        ]
        assert (view_of(recording).totals.input_tokens, view_of(recording).totals.seconds) == (7, 11)


def test_a_sub_agent_that_was_not_given_names_its_file():
    recording = read_one(trajectory(delegating(2, "inner")), "atif")
    assert [name for name, _ in tree(recording)] == ["m", "delegate", " b.json"]
    assert "b.json" in of_kind(recording, "remark")[0].text
