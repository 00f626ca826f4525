"""The call tree of a program, and its replay."""

import asyncio
import json
import subprocess
import sys

import openai
import pytest

from tests.support.model_server import Call
from tests.support.recording_rig import KEY, recording
from workbench.core.calls import summarise_calls
from workbench.recorder.playback import ReplayOptions
from workbench.store import open_store

TEAM = """
import asyncio, json, sys, openai

client = openai.AsyncOpenAI(api_key="k", max_retries=0)
PROMPTS = {"to_spanish": "Write Spanish." + "".join(sys.argv[1:]), "to_french": "Write French."}


async def agent(system, text, names=()):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in names] or openai.omit
    while True:
        reply = (await client.chat.completions.create(model="m", messages=messages, tools=tools)).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages += [reply, *await asyncio.gather(*map(delegate, reply.tool_calls))]


async def delegate(call):
    result = await agent(PROMPTS[call.function.name], json.loads(call.function.arguments)["text"])
    return {"role": "tool", "tool_call_id": call.id, "content": result}


async def main():
    print(await agent("Check.", await agent("Lead.", "Greet them.", PROMPTS)))


asyncio.run(main())
"""
TEAM_TREE = ["Lead.", "to_spanish", "  Write Spanish.", "to_french", "  Write French.", "Lead.", "Check."]


def team_model(body):
    system, *history = body["messages"]
    if body.get("tools") and len(history) == 1:
        return [Call("to_spanish", {"text": "good morning"}), Call("to_french", {"text": "good morning"})]
    return f"Did: {system['content'].split('.')[0]}"


def tree(branch):
    """Tools by name and model calls by their system prompt, indented by the tools above them."""
    calls = {call.id: call for call in summarise_calls(branch.steps())}

    def indent(call):
        parent = calls.get(call.parent)
        return indent(parent) + "  " * (parent.kind == "tool") if parent else ""

    def label(call):
        history = branch.view(call.id).of(branch.step(call.id).agent).history
        return history.system_prompt if call.kind == "model" else call.name

    return [indent(call) + label(call) for call in calls.values() if call.kind != "agent"]


class Agent:
    """One conversation, advanced a request at a time."""

    def __init__(self, rig, system, **options):
        self.client = openai.AsyncOpenAI(base_url=rig.url(), api_key=KEY, max_retries=0)
        self.messages, self.options, self.calls = [{"role": "system", "content": system}], options, []
        rig.clients.append(self.client)

    async def say(self, text):
        """The text is the result of each open call, or else the user's."""
        results = [{"role": "tool", "tool_call_id": call.id, "content": text} for call in self.calls]
        self.messages += results or [{"role": "user", "content": text}]
        completion = await self.client.chat.completions.create(model="m", messages=self.messages, **self.options)
        reply = completion.choices[0].message
        self.messages.append(reply)
        self.calls = reply.tool_calls or []
        return reply.content


def replaying(server, ref, ignore=(), **options):
    return recording(server.url, replay=lambda store: ReplayOptions(store.open_session(ref), ignore=ignore), **options)


def launch_team(rig, *arguments):
    return asyncio.create_task(rig.recorder.launch([sys.executable, "-c", TEAM, *arguments], print))


@pytest.fixture
def team(model_server):
    """The ref of a recording of TEAM."""

    async def record():
        async with recording(model_server.url) as rig:
            assert await launch_team(rig) == 0
            return rig.branch.ref

    model_server.answer = team_model
    return asyncio.run(record())


async def test_a_subagent_is_under_its_tool_call_and_counts_in_its_total(model_server):
    model_server.queue(Call("delegate", {"count": 3}), "Three jokes.", "The second.")
    async with recording(model_server.url) as rig:
        lead = Agent(rig, "Lead.")
        await lead.say("Amuse me.")
        await lead.say(await Agent(rig, "Joke.").say("Make 3."))
        (branch,) = rig.recorder.sessions
        assert tree(branch) == ["Lead.", "delegate", "  Joke.", "Lead."]
        (tool,) = (call for call in summarise_calls(branch.steps()) if call.kind == "tool")
        assert (tool.totals.model_calls, branch.totals().model_calls, branch.totals().turns) == (1, 3, 1)
        assert "Make 3." not in [message.content for message in branch.messages()]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("calls", "tasks"),
    [
        ([Call("one", {"task": "count sheep"}), Call("two", {"task": "count cows"})], ["count sheep", "count cows"]),
        ([Call("to_spanish", {"text": "hello"}), Call("to_french", {"text": "hello"})], ["hello", "hello"]),
    ],
    ids=["by arguments", "by name"],
)
async def test_parallel_subagents_find_their_calls_in_any_order(model_server, calls, tasks, order):
    model_server.queue(calls, "A", "B")
    async with recording(model_server.url) as rig:
        await Agent(rig, "Lead.").say("Go.")
        for system, task in list(zip(["In Spanish.", "In French."], tasks, strict=True))[::order]:
            await Agent(rig, system).say(task)
        assert tree(rig.branch) == ["Lead.", calls[0].name, "  In Spanish.", calls[1].name, "  In French."]


async def test_a_subagent_that_remembers_is_under_each_call_and_keeps_its_edits(model_server):
    async def work(rig):
        lead, helper = Agent(rig, "Lead."), Agent(rig, "Help.")
        await lead.say("Go.")
        await lead.say(await helper.say("count"))
        return await lead.say(await helper.say("go on"))

    model_server.queue(Call("first", {"task": "count"}), "1", Call("second", {"task": "go on"}), "2", "Done.")
    async with recording(model_server.url) as rig:
        rig.break_at("before_model")
        working = asyncio.create_task(work(rig))
        (await rig.paused()).release()
        gate = await rig.paused()
        task = next(step for step in rig.branch.steps(kinds=["message"]) if step.message.content == "count")
        rig.recorder.edit_history(rig.branch, task.number, "count slowly")
        rig.break_at()
        gate.release()
        await working
        assert model_server.bodies[3]["messages"][1]["content"] == "count slowly"
        tools = [call for call in summarise_calls(rig.branch.steps()) if call.kind == "tool"]
        assert [tool.totals.model_calls for tool in tools] == [1, 1]
        assert tree(rig.branch) == ["Lead.", "first", "  Help.", "Lead.", "second", "  Help.", "Lead."]
        ref = rig.branch.ref
    async with replaying(model_server, ref, interactive=False) as rig:
        assert (await work(rig), rig.recorder.difference) == ("Done.", None)


@pytest.mark.parametrize(
    ("name", "choice"), [("final_result", "required"), ("Plan", {"type": "function", "function": {"name": "Plan"}})]
)
async def test_a_call_that_is_a_structured_answer_has_no_subagents(model_server, name, choice):
    model_server.queue(Call(name, {"plan": "buy milk"}), "Bought.")
    async with recording(model_server.url) as rig:
        tools = [{"type": "function", "function": {"name": name, "parameters": {}}}]
        await Agent(rig, "Plan.", tools=tools, tool_choice=choice).say("Go.")
        await Agent(rig, "Act.").say("buy milk")
        assert [tree(branch) for branch in rig.recorder.sessions] == [["Plan.", name], ["Act."]]


async def test_among_parallel_branches_an_unrelated_one_is_no_subagent(model_server):
    model_server.queue(Call("lookup", {"word": "cats"}), "A poem.", "A story.", "On cats.")
    async with recording(model_server.url) as rig:
        rig.break_at("after_model")
        first = asyncio.create_task(Agent(rig, "Research.").say("Go."))
        gate = await rig.paused()
        rig.break_at()
        await Agent(rig, "Rhyme.").say("Go.")
        gate.release()
        await first
        await Agent(rig, "Narrate.").say("Go.")
        await Agent(rig, "Define.").say("cats")
        trees = [tree(branch) for branch in rig.recorder.sessions]
        assert trees == [["Research.", "lookup", "  Define."], ["Rhyme."], ["Narrate."]]


def test_a_launched_program_is_one_session_and_replays_from_an_export(model_server, team, tmp_path):
    def workbench(*arguments):
        command = [sys.executable, "-m", "workbench", *arguments]
        return subprocess.run(command, capture_output=True, check=True).stdout

    with open_store() as store:
        assert tree(store.open_session(team)) == TEAM_TREE
    elsewhere = "--db", tmp_path / "elsewhere.db"
    workbench("export", team, "-o", tmp_path / "team.json")
    workbench(*elsewhere, "import", tmp_path / "team.json")
    command = "record", "--json", "--upstream", model_server.url, "--replay", team, "--", sys.executable, "-c", TEAM
    report = json.loads(workbench(*elsewhere, *command))
    assert (report["same"], report["replayed"], len(report["refs"]), len(model_server.requests)) == (True, 5, 1, 5)


@pytest.mark.parametrize("changed", ["Write Spanish.", "Write French."])
async def test_a_changed_subagent_is_compared_with_its_own_recording(model_server, team, changed):
    async with replaying(model_server, team, interactive=False) as rig:
        with pytest.raises(openai.BadRequestError):
            await Agent(rig, f"{changed} Be rude.").say("good morning")
        assert rig.recorder.difference.recorded == changed
    async with replaying(model_server, team, ignore=["system_prompt"], interactive=False) as rig:
        assert await Agent(rig, f"{changed} Be rude.").say("good morning") == f"Did: {changed[:-1]}"


async def test_at_a_difference_in_a_subagent_the_replay_can_go_live(model_server, team):
    model_server.queue("Oye.")
    async with replaying(model_server, team) as rig:
        launched = launch_team(rig, " Be rude.")
        await rig.paused()
        await rig.until(lambda: rig.recorder.counts.replayed == 2)
        rig.debugger.activity(rig.branch).policy.go_live()
        assert await launched == 0
        assert [body["messages"][0]["content"] for body in model_server.bodies[5:]] == [
            "Write Spanish. Be rude.",
            "Lead.",
            "Check.",
        ]
        assert model_server.bodies[6]["messages"][3]["content"] == "Oye."
        assert rig.recorder.difference.path == "system_prompt"


async def test_an_ignored_difference_stays_ignored(model_server, team):
    async with replaying(model_server, team) as rig:
        launched = launch_team(rig, " Be rude.")
        await rig.paused()
        rig.debugger.activity(rig.branch).policy.ignore()
        assert (await launched, rig.recorder.difference) == (0, None)
    async with replaying(model_server, team, interactive=False) as rig:
        assert (await launch_team(rig, " Be rude."), rig.recorder.difference) == (0, None)
    assert len(model_server.requests) == 5


async def test_two_requests_are_paused_at_once_and_released_one_by_one(model_server):
    model_server.answer = team_model
    async with recording(model_server.url) as rig:
        await Agent(rig, "Lead.", tools=[{"type": "function", "function": {"name": "to_french"}}]).say("Go.")
        rig.break_at("before_model")
        spanish = asyncio.create_task(Agent(rig, "Write Spanish.").say("good morning"))
        gate = await rig.paused()
        french = asyncio.create_task(Agent(rig, "Write French.").say("good morning"))
        await rig.until(lambda: len(gate.pauses) == 2)
        gate.focus_next()
        gate.release()
        assert await french == "Did: Write French"
        assert (len(gate.pauses), len(model_server.requests)) == (1, 2)
        gate.release()
        assert await spanish == "Did: Write Spanish"
