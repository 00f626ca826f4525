from tests.support.framework_logs import read_one, view_of
from tests.support.sample_files import of_kind, said, subagents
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
