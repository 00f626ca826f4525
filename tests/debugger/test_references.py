"""Running code gets a key and never its mask: live, after a reopen, on a fork, in a replay and in a saved test."""

import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.debugging import Harness, Shop, numbers, put
from tests.support.storage import on_disk
from tests.support.terminal import cli, real
from workbench import ToolCall, ToolContext, create_agent, create_conversation_loop, function_model, open_store
from workbench.core.errors import MaskedValueError
from workbench.core.keys.finding import Key
from workbench.core.keys.redactor import Redactor
from workbench.core.values import encode, same, thaw
from workbench.debugger import forks
from workbench.debugger.breakpoints import Breakpoint
from workbench.debugger.edits import Edit
from workbench.debugger.files import Pasted, export_sessions, import_files

KEY, OTHER, PASSWORD = "n0q7w2e9r4t1y6u3i8o5", "z9x8c7v6b5n4m3l2k1j0", "Tr0ub4dor&3x"
AGENT = """
import json, os, pathlib
from workbench import AgentHooks, ToolCall, ToolContext, create_agent, function_model

def note(**what):
    with pathlib.Path(__file__).with_name("seen.jsonl").open("a") as file:
        print(json.dumps(what), file=file)

async def sync(ctx: ToolContext, echo: str) -> str:
    note(tool=ctx.context["crm"]["token"], args=echo)
    await ctx.update_context({"synced": ctx.context["synced"] + 1})
    raise RuntimeError(f"login failed for {os.environ['DB_PASSWORD']}")

def script(request):
    last = request.messages[-1]
    note(model=last.content)
    return ToolCall("sync", {"echo": request.state["crm"]["token"]}) if last.role == "user" else "Done"

agent = create_agent(
    name="crm", model=function_model(script), tools=[sync],
    context={"crm": {"token": os.environ.get("CRM_TOKEN", "")}, "synced": 0, "from": os.environ["SMTP_AUTH_USER"]},
    hooks=AgentHooks(on_context_update=lambda new, _: note(hook=new["crm"]["token"])),
)
"""


class Project:
    def __init__(self, folder):
        self.folder, self.agent = folder, folder / "agent.py"
        self.agent.write_text(AGENT)
        self.set_key(KEY)
        self.ref = cli("run", self.agent, "-m", f"Sync with {KEY}", "--json").json["ref"]

    def set_key(self, key):
        lines = [f"CRM_TOKEN={key}", f"DB_PASSWORD='{PASSWORD}'", "SMTP_AUTH_USER=notifications@example.com"]
        (self.folder / ".env").write_text("\n".join(lines))

    def seen(self):
        """What the agent's code has been given since the last look."""
        file = self.folder / "seen.jsonl"
        lines = file.read_text().splitlines() if file.exists() else []
        file.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_tools_hooks_and_models_get_the_key_and_no_file_does(project, tmp_path):
    turn = [
        {"model": f"Sync with {KEY}"},
        {"tool": KEY, "args": KEY},
        {"hook": KEY},
        {"model": f"RuntimeError: login failed for {PASSWORD}"},
    ]
    assert project.seen() == turn
    assert cli("run", "--session", project.ref, "-m", f"Sync with {KEY}").code == 0 and project.seen() == turn
    fork = cli("fork", project.ref, "--at", 0, "--json").json["ref"]
    assert cli("run", "--session", fork, "--resend", "--hooks").code == 0 and project.seen() == turn * 2
    assert cli("replay", project.ref, "--live", "tools").code == 0 and project.seen() == [turn[1]] * 2

    test = tmp_path / "crm.replay.json"
    assert cli("save-test", project.ref, "-o", test).code == 0
    written = [cli("export", project.ref, "--no-redact").out, cli("show", project.ref).out, test.read_text()]
    assert not [
        key for key in (KEY, PASSWORD) if key in "".join(written) or key.encode() in on_disk(tmp_path / "workbench.db")
    ]
    assert cli("state", project.ref, "from", "--json").json == "notifications@example.com"

    (tmp_path / "pytest.ini").write_text("[pytest]\nworkbench_agent = agent.py\n")
    done = subprocess.run([sys.executable, "-m", "pytest", "-p", "no:pytest-qt"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, project.seen()) == (0, [turn[1]] * 2), done.stdout.decode()


@pytest.mark.parametrize("now", ["", OTHER])
def test_a_key_that_is_gone_or_has_changed_stops_the_run_and_is_named(project, now):
    project.seen()
    project.set_key(now)
    for command in (
        ("run", "--session", project.ref, "-m", "Again", "--send-masks"),
        ("edit", project.ref, "--set", "synced=5"),
    ):
        result = real(*command)
        assert (result.code, "at crm.token, the key CRM_TOKEN" in result.err, project.seen()) == (2, True, [])
    assert real("replay", project.ref, "--from", 1, "--no-agent").code == 0
    stopped = real("replay", project.ref, "--live", "tools")
    assert (stopped.code, "CRM_TOKEN" in stopped.out, project.seen()) == (1, True, [])
    project.set_key(KEY)
    assert real("run", "--session", project.ref).code == 0 and {"tool": KEY, "args": KEY} in project.seen()


async def test_a_mask_in_the_history_goes_to_the_model_only_with_leave_and_never_to_a_tool(store, tmp_path):
    token = f"ghp_{KEY * 2}"
    session = await Harness(store).branch(put("n", 1), f"My token is {token}")
    with open_store(tmp_path / "colleague.db") as theirs:
        ref = import_files(theirs, [Pasted(export_sessions(store, [session.ref]).data)]).sessions[0].ref
        copy = theirs.open_session(ref)
        copy.launch = session.launch
        terminal = Harness(theirs, interactive=False)
        error = (await terminal.send(copy, "What was it?")).error
        assert "holds [redacted]" in str(error) and "--send-masks" in str(error) and not terminal.shop.requests

        window = Harness(theirs, allowed_tools=["put"])
        going = window.go_on(copy)
        assert (await window.pause(copy)).cause == "masked"
        window.gate(copy).release()
        assert (await going)[0].text == "re: What was it?"
        assert isinstance((await window.send(copy, put("t", '"[redacted]"'))).error, MaskedValueError)
        assert window.shop.ran == []


async def test_the_users_own_brackets_are_text(store):
    words = '"[secret], [redacted] and [secret:CRM_TOKEN:0123abcd]"'
    session = await Harness(store).branch(put("words", words))
    again = Harness(store, interactive=False)
    assert (
        await again.send(store.open_session(session.ref), 'get {"key": "words"}')
    ).text == f're: {{"words": {words}}}'
    assert session.state()["words"] == json.loads(words)


async def test_what_the_user_edits_keeps_the_keys_that_were_shown_masked(store):
    store.redactor.add([Key("CRM_TOKEN", KEY)])
    harness = Harness(store, Shop(context={"crm": {KEY: {"token": KEY}}}))
    session, shown = await harness.branch(f"Use {KEY}"), store.redactor.mask(KEY)
    harness.debugger.breakpoints(session).set([Breakpoint("before_tool")])
    sending = harness.send(session, 'get {"key": "crm"}')
    await harness.pause(session)
    await harness.debugger.edit(session, Edit.setting([(("crm", shown, "header"), f"Bearer {shown}")]))
    harness.gate(session).release()
    assert json.loads((await sending).text[4:]) == {"crm": {KEY: {"token": KEY, "header": f"Bearer {KEY}"}}}
    fork = forks.edit_message(session, numbers(session, "user")[0], f"Really use {shown}")
    assert (await harness.debugger.finish_turn(fork)).text == f"re: Really use {KEY}"
    assert KEY.encode() not in on_disk(store.path)


async def test_a_key_that_becomes_known_is_put_back_in_a_loop_that_has_stopped_for_it(store):
    store.redactor.add([Key("CRM_TOKEN", KEY)])
    session = await Harness(store, Shop(context={"token": KEY})).branch()
    with open_store(store.path) as later:
        loop = create_conversation_loop(agent=Shop().agent, handlers=later.open_session(session.ref).handlers)
        with pytest.raises(MaskedValueError, match="CRM_TOKEN"):
            await loop.send_message('get {"key": "token"}')
        later.redactor.add([Key("CRM_TOKEN", KEY)])
        assert KEY in (await loop.resume()).content


@st.composite
def keys_and_states(draw):
    """Keys that overlap, are numbers or need escapes, in states whose texts and keys also hold things like masks."""
    values = st.text('k1"\\/é %', min_size=7, max_size=18) | st.integers(10**8, 10**18).map(str)
    drawn = draw(st.lists(values, min_size=1, max_size=3, unique=True))
    drawn += draw(st.lists(st.sampled_from(drawn).map(lambda key: f"{key}k1"), max_size=1))
    keys = [Key(draw(st.sampled_from(["A_TOKEN", "B_TOKEN"])), value) for value in drawn]
    # A key that names a field keeps its one reference, so that is not also drawn as somebody's words.
    name_fields = draw(st.booleans())
    lookalikes = ["[secret]", "[redacted]", "[secret:", *map(Redactor(keys).mask, [] if name_fields else drawn)]
    pieces = st.sampled_from([*drawn, *map(json.dumps, drawn), "", "k", "1", "]"])
    names = st.lists(pieces, max_size=2).map("".join) if name_fields else st.sampled_from(["a", "b", "[secret]"])
    texts = st.lists(pieces | st.sampled_from(lookalikes), max_size=3).map("".join)
    leaves = texts | st.sampled_from([7, 1.5, True, None, *(int(key) for key in drawn if key.isdigit())])
    trees = st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3), max_leaves=8
    )
    return keys, draw(st.lists(st.dictionaries(names, trees, max_size=3), min_size=2, max_size=4))


@given(keys_and_states())
def test_what_a_tool_sees_after_a_reopen_is_what_it_saw_live(drawn):
    keys, states = drawn
    seen = []

    async def swap(ctx: ToolContext, to: int, echo: object) -> object:
        seen.append([thaw(ctx.context["data"]), echo])
        await ctx.update_context({"data": states[to]})
        return states[to]

    def script(request):
        last = request.messages[-1]
        if last.role == "tool":
            return "Swapped"
        seen.append([message.content for message in request.messages])
        return ToolCall("swap", {"to": int(last.content), "echo": thaw(request.state["data"])})

    agent = create_agent(name="swap", model=function_model(script), tools=[swap], context={"data": states[0]})

    async def converse(path, *, reopen):
        seen.clear()
        ref, turns = None, [str(to) for to in (*range(1, len(states)), 0)]
        for sitting in [[turn] for turn in turns] if reopen else [turns]:
            with open_store(path) as store:
                store.redactor.add(keys[::-1] if ref else keys)
                session = store.open_session(ref) if ref else store.create_session()
                ref, loop = session.ref, create_conversation_loop(agent=agent, handlers=session.handlers)
                for turn in sitting:
                    await loop.send_message(turn)
                assert not Redactor(keys).occur_in(encode([step.changes for step in session.steps(kinds=["state"])]))
                assert same(store.redactor.unmask(session.state()), store.redactor.unmask(loop.get_state()))
        return list(seen)

    with tempfile.TemporaryDirectory() as folder:
        live, reopened = (
            asyncio.run(converse(Path(folder, f"{reopen}.db"), reopen=reopen)) for reopen in (False, True)
        )
    assert same(live, reopened) and same(live[1], [states[0], states[0]])
