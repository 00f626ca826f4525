"""Google ADK."""

import json
import subprocess

import pytest

from tests.support.model_server import Call
from tests.support.programs import PYTHON
from workbench.debugger.breakpoints import Breakpoint
from workbench.debugger.edits import Edit

MODEL = """
import asyncio, json, os, urllib.request
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.genai.types import Content, Part

class Model(BaseLlm):
    model: str = "m"

    async def generate_content_async(self, llm_request, stream=False):
        last = llm_request.contents[-1].parts
        results = {p.function_response.name: p.function_response.response for p in last if p.function_response}
        asked = {"agent": llm_request.config.labels["adk_agent_name"], "results": results, "text": last[-1].text}
        asked |= {"system": llm_request.config.system_instruction, "length": len(llm_request.contents)}
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": json.dumps(asked)}]}).encode()
        url = os.environ["SCRIPTED_URL"] + "/chat/completions"
        reply = json.load(await asyncio.to_thread(urllib.request.urlopen, url, body))["choices"][0]["message"]
        calls = [call["function"] for call in reply.get("tool_calls") or ()]
        parts = [Part.from_function_call(name=call["name"], args=json.loads(call["arguments"])) for call in calls]
        if stream and not calls:
            for piece in (reply["content"][:3], reply["content"][3:]):
                yield LlmResponse(content=Content(role="model", parts=[Part(text=piece)]), partial=True)
        content = Content(role="model", parts=parts or [Part(text=reply["content"])])
        yield LlmResponse(content=content, usage_metadata={"prompt_token_count": 10, "candidates_token_count": 5})
"""
SHOP = """
from google.adk.agents import Agent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from model import Model
from notes import note

def quote(price: int, tool_context):
    note(f"quote {price}")
    tool_context.state["refund"] = price * (100 - tool_context.state["fee"]) // 100
    return {"refund": tool_context.state["refund"]}

def pay(euros: int, tool_context):
    note(f"pay {euros}")
    tool_context.state["paid"] = euros
    return f"paid {euros}"

def approve(tool_context):
    note("approve")
    tool_context.actions.escalate = tool_context.actions.skip_summarization = True

def agent(name, **options):
    return Agent(name=name, model=Model(), **options)

def clerk(**options):
    return agent("clerk", instruction="The fee is {fee}.", tools=[quote, pay], output_key="answer", **options)

def desk():
    return agent("desk", sub_agents=[agent("manager", tools=[AgentTool(clerk())])])

def pipeline():
    both = ParallelAgent(name="both", sub_agents=[clerk(), agent("poet", output_key="poem")])
    review = LoopAgent(name="review", sub_agents=[agent("critic", tools=[approve])], max_iterations=3)
    last = agent("writer", instruction="{answer}", output_key="letter")
    return SequentialAgent(name="pipeline", sub_agents=[both, review, last])

def graph():
    from google.adk import Workflow

    def price(ctx):
        ctx.state["fee"] = 25
        return "200"

    return Workflow(name="flow", edges=[("START", price, clerk())])

def count(callback_context, llm_request):
    callback_context.state["requests"] = callback_context.state.get("requests", 0) + 1

def close(tool_context):
    note("close")
    if tool_context.tool_confirmation:
        return "closed"
    tool_context.request_confirmation(hint="Sure?")
    tool_context.actions.skip_summarization = True
    return "waiting"

def careful():
    tools = [quote, close, FunctionTool(pay, require_confirmation=True)]
    return agent("clerk", tools=tools, before_model_callback=count)

root_agent = clerk()
"""
APP = """
import asyncio
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.runners import Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai.types import Content, Part
import shop

service, address = SqliteSessionService("sessions.db"), {"user_id": "ann", "session_id": "one"}
runner = Runner(app_name="shop", agent=shop.clerk(), session_service=service)
if not asyncio.run(service.get_session(app_name="shop", **address)):
    asyncio.run(service.create_session(app_name="shop", state={"fee": 50}, **address))
config = RunConfig(streaming_mode=StreamingMode.SSE)
while (text := input("> ")) != "quit":
    for event in runner.run(new_message=Content(role="user", parts=[Part(text=text)]), run_config=config, **address):
        print(event.author, [part.text for part in event.content.parts], event.partial or event.actions.state_delta)
print(sorted(asyncio.run(service.get_session(app_name="shop", **address)).state.items()))
"""
LEAVES_EARLY = """
import asyncio
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part
import shop

async def main():
    runner, address = InMemoryRunner(shop.desk(), app_name="shop"), {"user_id": "ann"}
    session = await runner.session_service.create_session(app_name="shop", state={"fee": 50}, **address)
    for text in ("200", "thanks"):
        content = Content(role="user", parts=[Part(text=text)])
        async for event in runner.run_async(new_message=content, session_id=session.id, **address):
            if event.is_final_response():
                print(event.content.parts[0].text)
                break

asyncio.run(main())
"""
LITELLM = """
import os
from google.adk.models.lite_llm import LiteLlm

def Model():
    return LiteLlm("openai/m", api_base=os.environ["SCRIPTED_URL"])
"""
ALLOWED = "--allow-tool", "quote", "--allow-tool", "pay"


def asked(body):
    return json.loads(body["messages"][0]["content"])


def staff(body):
    request = asked(body)
    results, text = request["results"], request["text"]
    match request["agent"]:
        case "desk":
            return Call("transfer_to_agent", {"agent_name": "manager"})
        case "manager" if results:
            return f"The clerk says: {results['clerk']['result']}"
        case "manager":
            return "Welcome" if text == "thanks" else Call("clerk", {"request": "200"})
        case "critic":
            return Call("approve")
        case "poet" | "writer":
            return request["system"].splitlines()[0]
    if result := results.get("pay") or results.get("close"):
        return f"Done: {' '.join(result.values())}"
    if text == "close":
        return Call("close")
    if results:
        return Call("pay", {"euros": results["quote"]["refund"]})
    if text == "both":
        return [Call("quote", {"price": 10}), Call("pay", {"euros": 1})]
    return Call("quote", {"price": int(text)}) if text.isdigit() else f"re: {text} after {request['length'] - 1}"


@pytest.fixture
def project(project, monkeypatch):
    for name, source in {"model.py": MODEL, "shop.py": SHOP, "app.py": APP, "state.json": '{"fee": 50}'}.items():
        project.write(name, source)
    monkeypatch.setenv("SCRIPTED_URL", project.server.url)
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", project.server.root)
    project.server.answer = staff
    return project


def run_bare(project, agent, *messages):
    options = [option for text in messages for option in ("-m", text)]
    return project.cli("run", agent, "--python", PYTHON, "--state", "state.json", *options).json


def go_on(project, ref, *edit):
    """Edit the past and go on. Returns the fork, its replies and the tools that ran."""
    fork = project.cli("edit", ref, "--at", *edit).json["ref"]
    project.ran()
    return fork, project.cli("run", "--session", fork, *ALLOWED).json["replies"], project.ran()


def blame(project, ref, path):
    step = [step for step in project.open(ref).steps(kinds=["state"]) if any(c.path == (path,) for c in step.changes)][
        -1
    ]
    return step.by, step.where


def line_of(words):
    return f"shop.py:{next(number for number, line in enumerate(SHOP.splitlines(), 1) if words in line)}"


def test_a_program_prints_what_it_does_alone_and_blame_names_its_writers(project):
    alone = subprocess.run([PYTHON, "app.py"], input="200\nhi\nquit\n", capture_output=True, text=True, check=True)
    (project.folder / "sessions.db").unlink()
    result = project.recorded("app.py", typed=["200", "hi", "quit"])
    ref = result.json["ref"]
    assert alone.stdout in result.err and project.ran() == ["quote 200", "pay 100"] * 2
    assert project.tree(ref) == [
        "model",
        "tool quote",
        "model",
        "tool pay",
        "model",
        "node clerk",
        "model",
        "node clerk",
    ]
    assert blame(project, ref, "refund") == ("quote", line_of("def quote"))
    assert blame(project, ref, "answer") == ("clerk", line_of("return Agent("))
    assert project.cli("replay", ref).json["same"] and project.ran() == []
    project.write("shop.py", SHOP.replace("100 - ", "90 - "))
    assert not json.loads(project.cli("replay", ref, "--live", "tools").out)["same"]


def test_a_fork_gets_what_the_first_run_read_and_leaves_the_database_alone(project):
    project.record("app.py", typed=["80", "quit"])
    ref = project.record("app.py", typed=["200", "hi", "quit"])
    stored = (project.folder / "sessions.db").read_bytes()
    steps = project.open(ref).steps()
    at = [step.number for step in steps if getattr(step, "name", "") == "quote"][-1]
    fork, replies, ran = go_on(project, ref, at, "--result", '{"refund": 170}')
    assert (replies, ran) == (["Done: paid 170"], ["pay 170"])
    assert project.cli("run", "--session", fork, "-m", "so").json["replies"] == ["re: so after 12"]
    assert go_on(project, ref, at, "--args", '{"price": 20}')[1:] == (["Done: paid 10"], ["quote 20", "pay 10"])
    assert (project.folder / "sessions.db").read_bytes() == stored


async def test_breakpoints_hold_and_edits_reach_tools_instructions_and_the_next_turn(project):
    async with project.debugging("app.py", Breakpoint("before_tool")) as live:
        turn = live.send("200")
        pause = await live.paused()
        await live.debugger.run(live.branch).apply(Edit.setting([("fee", 10)]))
        live.gate.release(pause.run({"price": 20}))
        pause = await live.paused()
        assert pause.call.args == {"euros": 18}
        live.gate.release(pause.answer_tool("refused", is_error=True))
        assert ((await turn).text, project.ran()) == ("Done: refused", ["quote 20"])
        await live.send("again")
        assert "The fee is 10." in asked(project.server.bodies[-1])["system"]


async def test_breakpoints_on_the_state_and_the_model_hold_and_a_reply_is_rewritten(project):
    async with project.debugging("app.py", Breakpoint("state", "refund")) as live:
        turn = live.send("200")
        pause = await live.paused()
        assert (project.ran(), len(project.server.requests)) == (["quote 200"], 1)
        await live.debugger.run(live.branch).apply(Edit.setting([("refund", 1)]))
        live.debugger.breakpoints(live.branch).set([Breakpoint("before_model")])
        live.gate.release(pause.run())
        pause = await live.paused()
        live.debugger.breakpoints(live.branch).set([Breakpoint("after_model")])
        live.gate.release(pause.answer_model("Ask me later"))
        pause = await live.paused()
        live.gate.release(pause.answer_model("No refund"))
        assert (await turn).text == "No refund"
        await live.send("quit")
    assert (project.ran(), len(project.server.requests)) == ([], 1)
    assert "[('answer', 'No refund'), ('fee', 50), ('refund', 1)]" in "".join(live.log) and "later" not in "".join(
        live.log
    )


def test_a_transfer_and_an_agent_as_a_tool_are_forked_inside(project):
    project.write("app.py", LEAVES_EARLY)
    ref = project.record("app.py")
    inside = ["model", "tool quote", "model", "tool pay", "model", "node clerk"]
    before = ["model", "tool transfer_to_agent", "model", "tool clerk", " agent clerk"]
    assert project.tree(ref) == [*before, *(f"  {call}" for call in inside), "model", "model"]
    assert [each.name for each in project.open(ref).messages() if each.role == "assistant"] == [
        "desk",
        *["manager"] * 3,
    ]
    assert blame(project, ref, "paid") == ("pay", line_of("def pay"))
    fork, replies, ran = go_on(project, ref, project.step_of(ref, "tool", "quote"), "--result", '{"refund": 170}')
    assert (replies, ran) == (["The clerk says: Done: paid 170", "Welcome"], ["pay 170"])
    assert project.open(fork).state() == {"fee": 50, "refund": 100, "paid": 170, "answer": "Done: paid 170"}
    assert project.cli("replay", ref).json["same"] and project.ran() == []


def test_workflow_agents_are_nodes_and_parallel_branches_are_sub_agents(project):
    run = run_bare(project, "shop.py:pipeline", "200")
    ref = run["ref"]
    assert run["replies"] == ["Done: paid 100"]
    tree = project.tree(ref)
    assert tree[:2] == ["node pipeline", " node both"] and {"  agent clerk", "  agent poet"} < set(tree)
    assert tree[-6:] == [" node review", "  node critic", "   model", "   tool approve", " node writer", "  model"]
    assert [blame(project, ref, key)[0] for key in ("poem", "answer", "letter")] == ["poet", "clerk", "writer"]
    project.ran()
    assert project.cli("replay", ref).json["same"] and project.ran() == []
    fork = project.cli("edit", ref, "--at", project.step_of(ref, "tool", "quote"), "--result", '{"refund": 7}')
    result = project.cli("run", "--session", fork.json["ref"], *ALLOWED, "--allow-tool", "approve")
    assert (result.json["replies"], project.ran()) == (["Done: paid 7"], ["pay 7", "approve"])


def test_the_tools_of_a_branchs_earlier_turn_are_not_counted_again(project):
    run = run_bare(project, "shop.py:pipeline", "200", "80")
    assert run["replies"] == ["Done: paid 100", "Done: paid 40"]
    assert [call.split()[1] for call in project.tree(run["ref"]) if "tool" in call] == ["quote", "pay", "approve"] * 2
    assert not list(project.open(run["ref"]).steps(kinds=["cleared"]))


def test_a_graph_workflow_shows_its_nodes(project):
    run = run_bare(project, "shop.py:graph", "hi")
    assert run["replies"] == ["Done: paid 150"]
    assert project.tree(run["ref"])[:3] == ["node flow", " node price", " agent clerk"]
    assert blame(project, run["ref"], "fee") == ("price", line_of("def price"))
    assert go_on(project, run["ref"], project.step_of(run["ref"], "tool", "pay"), "--result", "no")[1:] == (
        ["Done: no"],
        [],
    )


def test_an_agents_folder_keeps_its_session_and_is_forked_between_parallel_calls(project):
    project.write("store/__init__.py", "from . import agent")
    project.write("store/agent.py", SHOP)
    run = run_bare(project, "store", "both", "hi")
    ref = run["ref"]
    assert run["replies"] == ["Done: paid 1", "re: hi after 4"]
    assert [blame(project, ref, key)[0] for key in ("refund", "paid")] == ["quote", "pay"]
    assert go_on(project, ref, project.step_of(ref, "tool", "pay"), "--result", "late")[1:] == (["Done: late"], [])
    last = [step.number for step in project.open(ref).steps() if step.by == "clerk" and hasattr(step, "usage")][-1]
    fork, _, ran = go_on(project, ref, last, "--text", "Goodbye")
    assert (project.open(fork).state()["answer"], ran) == ("Goodbye", [])


def test_a_confirmation_is_asked_for_and_answered_again_in_a_replay(project):
    run = run_bare(project, "shop.py:careful", "200", "yes", "80", "no", "close", "yes")
    assert [reply for reply in run["replies"] if "Done" in reply] == [
        "Done: paid 100",
        "Done: This tool call is rejected.",
        "Done: closed",
    ]
    assert project.ran() == ["quote 200", "pay 100", "quote 80", "close", "close"]
    assert blame(project, run["ref"], "requests") == ("count", line_of("def count"))
    assert project.cli("run", "--session", run["ref"], "-m", "hi").json["replies"][0].startswith("re: hi")
    assert project.ran() == [] and project.open(run["ref"]).state()["requests"] == 9
    assert project.cli("replay", run["ref"]).json["same"] and project.ran() == []


def test_litellm_streams_and_is_seen_once(project):
    project.write("shop.py", SHOP.replace("from model import Model", LITELLM))
    project.server.queue(Call("quote", {"price": 200}), ["Hal", "f"])
    run = run_bare(project, "shop.py", "200")
    assert run["replies"] == ["Half"] and project.tree(run["ref"]) == ["model", "tool quote", "model", "node clerk"]
    assert project.cli("replay", run["ref"]).json["same"] and len(project.server.requests) == 2
