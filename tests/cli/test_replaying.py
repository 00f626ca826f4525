import asyncio
import json

import pytest

from tests.support.model_server import Call, Reply, Tokens
from tests.support.replays import answer, corrected_refund, get, imported, write_refund_agent
from tests.support.terminal import cli, import_chat, real


@pytest.fixture
def refs(store):
    return [session.ref for session in asyncio.run(corrected_refund(store))]


def lines(result):
    return [json.loads(line) for line in result.out.splitlines()]


def test_replay_against_changed_code_and_diff(refs, tmp_path):
    first, corrected = refs
    fixed = write_refund_agent(tmp_path / "fixed.py", fixed=True)
    result = cli("replay", first, "--agent", fixed, "--live", "tools", "--json")
    found = lines(result)[0]["first_difference"]
    assert result.code == 1
    assert [found[key] for key in ("step", "path", "recorded", "actual")] == [11, "refund.fee_pct", 50, 15]
    result = cli("replay", corrected, "--live", "tools")
    assert result.code == 1 and "--allow-tool issue_refund" in result.out and "Refunded" not in result.err
    cli("replay", corrected, "--live", "tools", "--repeat", "2", "--from", "99").refused("no step 99")
    assert "--yes" in real("replay", corrected, "--live", "tools", "--repeat", "2").err

    assert cli("diff", first, first, "--json").json["same"]
    assert cli("diff", first, corrected, "--json").json["first_difference"]["path"] == "refund.fee_pct"
    assert "[-100.00-]{+170.00+}" in cli("diff", first, corrected).out


def test_a_file_replays_its_own_steps_and_never_names_an_agent(refs, tmp_path):
    file = tmp_path / "export.json"
    branch = cli("fork", refs[0], "--at", 7, "--json").json["ref"]
    cli("export", branch, "-o", file)
    cli("edit", branch, "--set", "later=1")
    assert "later" not in cli("state", cli("replay", file, "--json").json["ref"], "--json").json
    cli("replay", file, "--live", "tools").refused("name an agent")


def test_an_all_recorded_replay_loads_no_model_library(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    result = real("replay", import_chat(tmp_path, "hi", "hello"), "--model", "openai/none", "--json")
    assert result.json["same"] and "workbench.store" in result.err and "litellm" not in result.err


def test_an_import_on_another_model_under_a_new_prompt(store, model_server, tmp_path):
    one = imported(store, "one", [get("a", "1")], ("1", "A"), answer("It is A"))
    two = imported(store, "two", answer("Fine"))
    model_server.queue(Call("get", {"key": "a"}), "It is A", Call("get", {"key": "b"}))
    (tmp_path / "new.txt").write_text("Be brief\n")
    model = "--live", "model", "--model", "openai/gpt-4.1-mini", "--api-base", model_server.url
    result = cli("replay", one.ref, two.ref, "--system-file", tmp_path / "new.txt", *model)
    assert result.code == 1 and [row.split()[1] for row in result.out.splitlines()[1:]] == ["same", "inconclusive"]
    request = model_server.bodies[1]
    assert [message["content"] for message in request["messages"] if message.get("content")] == ["Be brief", "one", "A"]
    assert request["tools"][0]["function"]["parameters"]["properties"] == {"key": {"type": "string"}}


def test_repeat_prints_a_line_per_run(refs):
    runs = lines(cli("replay", refs[1], "--live", "model", "--repeat", 5, "--from", 14, "--json"))
    assert len({run["ref"] for run in runs}) == 5 and all(run["same"] and "170.00" in run["answer"] for run in runs)


def test_rules_can_be_saved_and_bad_input_is_refused(store, tmp_path):
    ref = import_chat(tmp_path, "hi", "hello")
    assert cli("replay", ref, "--ignore", "result.id", "--save-ignore").code == 0
    assert store.open_session(ref).session.ignore == ["result.id"]
    cli("replay", "missing.json").refused("missing.json")
    cli("replay", ref, "--ignore", "(").refused("regular expression")
    cli("replay", ref, "--live", "model").refused("no model")
    cli("save-test", ref, "-o", tmp_path / "test.json").refused(".replay.json")


def test_one_cap_holds_for_several_conversations(store, model_server):
    refs = [imported(store, name, answer("Fine")).ref for name in ("dear", "cheap", "dear again")]
    model_server.queue(*(Reply("Fine", usage=Tokens(input=tokens, output=0)) for tokens in (100_000, 10, 100_000)))
    model = "--live", "model", "--model", "openai/gpt-4.1-mini", "--api-base", model_server.url
    result = cli("replay", *refs, *model, "--max-cost", "0.080002", "--json")
    assert (result.code, [run["same"] for run in lines(result)]) == (1, [True, True, False])
    assert len(model_server.requests) == 2 and "Spent $0.0400 in all" in result.err
    assert len(store.open_session(refs[2]).session.branches()) == 1
    cli("replay", *refs, *model, "--max-cost", "nan").refused("nan")
