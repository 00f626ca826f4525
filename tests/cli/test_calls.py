import json
from pathlib import Path

from tests.support.terminal import cli

SOURCE = Path(__file__).parent.parent / "support" / "team_agent.py"


def test_calls_prints_the_tree_and_metrics_include_subagents(tmp_path):
    (agent := tmp_path / "team.py").write_text(SOURCE.read_text())
    message = json.dumps([["helper", {"input": json.dumps([["clerk", {"input": "break"}]])}]])
    ref = cli("run", agent, "-m", message, "--json").json["ref"]
    calls = cli("calls", ref, "--json").json
    names = {None: None} | {call["id"]: call["name"] for call in calls}
    assert [(call["kind"], call["name"], names[call["parent"]]) for call in calls if call["kind"] != "model"] == [
        ("tool", "helper", None),
        ("agent", "helper", "helper"),
        ("tool", "clerk", "helper"),
        ("agent", "clerk", "clerk"),
    ]
    assert [call["kind"] for call in calls if call["error"]] == ["tool", "agent", "model"]
    assert all(call["start"] >= 0 and call["seconds"] >= 0 for call in calls)
    assert "      clerk" in cli("calls", ref).out and "the script broke" in cli("calls", ref).out
    assert cli("metrics", ref, "--json").json["tool_calls"] == 2
