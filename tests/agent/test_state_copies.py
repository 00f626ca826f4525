"""What the user's code does to the state that it is handed, in this process and in a worker."""

import dataclasses
import heapq
import weakref

import pytest

from tests.support.scripts import call, results, scripted
from tests.support.workers import worker
from workbench import ToolContext, ToolResult, create_conversation_loop, define_tool

STATE = {"jobs": {"q": [5]}}
AGENT = """
import heapq, json
from workbench import ToolCall, ToolContext, create_agent, function_model

def push(ctx: ToolContext):
    heapq.heappush(ctx.context["q"], 1)

async def save(ctx: ToolContext):
    heapq.heappush(q := ctx.context["q"], 2)
    await ctx.update_context({"q": q})

def prompt(state):
    heapq.heappush(state["q"], 3)
    return "Be brief."

def script(request):
    seen, last = json.dumps(request.state["q"]), request.messages[-1]
    heapq.heappush(request.state["q"], 4)
    return ToolCall(last.content) if last.role == "user" else seen

agent = create_agent(
    name="a", model=function_model(script), system_prompt=prompt, tools=[push, save], context={"q": [5]}
)
"""


@pytest.mark.parametrize("in_worker", [False, True])
async def test_the_stored_and_the_live_state_never_part(store, tmp_path, in_worker):
    (file := tmp_path / "queue_agent.py").write_text(AGENT)
    with worker(file) as agent:
        if in_worker:
            await agent.start()
        else:
            exec(AGENT, names := {})
            agent = names["agent"]
        session = store.create_session()
        loop = create_conversation_loop(agent=agent, handlers=session.handlers)
        assert (await loop.send_message("push")).content == "[5]"
        assert (await loop.send_message("save")).content == "[2, 5]"
    assert [result.is_error for result in results(loop)] == [True, False]
    assert loop.get_state() == store.open_session(session.ref).state() == {"q": [2, 5]}


async def run(tool):
    loop = create_conversation_loop(agent=scripted(call("tool"), tools=[define_tool(tool, name="tool")], context=STATE))
    await loop.send_message("Go")
    return loop.get_state(), results(loop)[0]


def pushed(ctx, item=1):
    heapq.heappush(ctx.context["jobs"]["q"], item)
    return ctx.context["jobs"]["q"]


@pytest.mark.parametrize("returned", [False, True])
@pytest.mark.parametrize(
    ("updates", "expected"),
    [
        (lambda ctx: {"jobs.q": pushed(ctx)}, {"jobs": {"q": [1, 5]}}),
        (lambda ctx: {"jobs.q": pushed(ctx)[:1]}, {"jobs": {"q": [1]}}),
        (lambda ctx: pushed(ctx) and {"jobs": ctx.context["jobs"]}, {"jobs": {"q": [1, 5]}}),
        (lambda ctx: {"next": {"q": pushed(ctx)}}, STATE | {"next": {"q": [1, 5]}}),
    ],
)
async def test_a_change_in_place_that_is_written_is_stored(updates, expected, returned):
    async def tool(ctx: ToolContext):
        if returned:
            return ToolResult("ok", updates(ctx))
        await ctx.update_context(updates(ctx))
        return "ok" if ctx.context == expected else "parted"

    state, result = await run(tool)
    assert (state, result.text) == (expected, "ok")


@pytest.mark.parametrize("write", [lambda q: q, list])
async def test_a_change_after_the_write_fails_the_call_and_is_not_stored(write):
    async def tool(ctx: ToolContext):
        await ctx.update_context({"jobs.q": write(q := pushed(ctx))})
        heapq.heappush(q, 0)

    state, result = await run(tool)
    assert state == {"jobs": {"q": [1, 5]}}
    assert result.is_error and "jobs.q was changed in place" in result.text and "read-only" in result.text


async def test_a_call_that_fails_for_an_unwritten_change_makes_no_last_write():
    def tool(ctx: ToolContext):
        return ToolResult("ok", {"count": len(pushed(ctx))})

    state, result = await run(tool)
    assert (state, result.is_error) == (STATE, True)


async def test_a_change_outlasts_a_write_to_another_path():
    async def tool(ctx: ToolContext):
        pushed(ctx)
        await ctx.update_context({"jobs.count": 2})
        await ctx.update_context({"jobs.q": ctx.context["jobs"]["q"]})

    state, result = await run(tool)
    assert (state, result.is_error) == ({"jobs": {"q": [1, 5], "count": 2}}, False)


async def test_a_tool_that_writes_often_does_not_pile_up_copies():
    async def tool(ctx: ToolContext):
        made = []
        for item in range(50):
            made.append(weakref.ref(pushed(ctx, item)))
            await ctx.update_context({"jobs.q": ctx.context["jobs"]["q"]})
        return sum(reference() is not None for reference in made)

    state, result = await run(tool)
    assert len(state["jobs"]["q"]) == 51 and int(result.text) <= 2


async def test_a_request_can_still_be_varied():
    await create_conversation_loop(agent=scripted(requests=(requests := []), context=STATE)).send_message("Go")
    varied = dataclasses.replace(requests[0], model="other")
    heapq.heappush(varied.state["jobs"]["q"], 1)
    assert varied.state == {"jobs": {"q": [1, 5]}}
    assert dataclasses.replace(varied, state={"a": 1}).state == {"a": 1}
