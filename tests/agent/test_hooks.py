import asyncio
import datetime

import pytest

from tests.support.scripts import call, refuse, results, scripted, steps_of
from workbench import (
    AgentError,
    AgentHooks,
    ContextHandlers,
    InputError,
    LoopHandlers,
    ManagerHandlers,
    ModelError,
    ToolContext,
    ToolResult,
    create_conversation_loop,
    open_store,
)

ASK = {"role": "user", "content": "Go"}


def returns(name: str):
    return ToolResult(True, context_update={"name": name, "on": datetime.date(2031, 5, 4)})


async def calls(ctx: ToolContext, name: str):
    await ctx.update_context({"name": name, "on": datetime.date(2031, 5, 4)})


def tell_name(request):
    return str(request.state.get("name"))


def saving_to(database):
    async def load(_):
        return database

    return AgentHooks(before_respond=load, on_context_update=lambda new, _: database.update(new))


async def test_an_agent_keeps_its_state_and_a_new_one_does_not():
    def make(*replies):
        return scripted(*replies, tell_name, tell_name, tools=[returns], context={"name": "nobody"})

    agent = make(call("returns", name="Ines"))
    assert [(await each.respond([ASK])).content for each in (agent, agent, make())] == ["Ines", "Ines", "nobody"]
    assert agent.get_context()["name"] == "Ines"


@pytest.mark.parametrize("tool", [returns, calls])
async def test_both_ways_to_write_reach_the_hook_once(tool):
    updates = []
    hooks = AgentHooks(on_context_update=lambda *both: updates.append(both))
    await scripted(call(tool.__name__, name="Ines"), tools=[tool], context={"id": 1}, hooks=hooks).respond([ASK])
    assert updates == [({"id": 1, "name": "Ines", "on": "2031-05-04"}, {"id": 1})]


async def test_hooks_carry_the_state_to_a_new_agent():
    hooks = saving_to({})
    await scripted(call("calls", name="Ines"), tools=[calls], hooks=hooks).respond([ASK])
    assert (await scripted(tell_name, context={"name": "nobody"}, hooks=hooks).respond([ASK])).content == "Ines"


async def test_the_provider_replaces_and_before_respond_updates_under_their_own_names():
    loads = iter([{"a": 1, "b": 1}, {"a": 2}])
    hooks = AgentHooks(before_respond=lambda current: {"people": {7: current["a"]}}, on_context_update=refuse)
    loop = create_conversation_loop(agent=scripted(context_provider=lambda: next(loads), hooks=hooks))
    await loop.send_message("One")
    await loop.send_message("Two")
    assert loop.get_state() == {"a": 2, "people": {"7": 2}}
    assert [step.by for step in steps_of(loop, "state")] == ["context_provider", "before_respond"] * 2


async def test_loading_happens_once_per_message_and_not_on_resume():
    loads = []
    agent = scripted(
        call("returns", name="x"), ModelError("No"), tools=[returns], hooks=AgentHooks(before_respond=loads.append)
    )
    loop = create_conversation_loop(agent=agent)
    with pytest.raises(ModelError):
        await loop.send_message("Go")
    await loop.resume()
    assert loads == [{}]


async def test_respond_loads_the_context_whatever_the_history_ends_in():
    agent = scripted(tell_name, context_provider=lambda: {"name": "Ines"})
    asked = {"role": "assistant", "tool_calls": [{"id": "c", "name": "f"}]}
    assert (await agent.respond([ASK, asked, {"role": "tool", "tool_call_id": "c"}])).content == "Ines"
    for history in ([], [ASK, {"role": "assistant", "content": "Hi"}]):
        with pytest.raises(InputError, match="nothing to respond to"):
            await agent.respond(history)


@pytest.mark.parametrize("fault", [OSError("down"), ModelError("down"), asyncio.CancelledError("down")])
async def test_if_before_respond_raises_the_turn_goes_on_and_the_error_is_shown(fault):
    def load(current):
        current["name"] = "spoilt"
        raise fault

    updates = []
    agent = scripted(tell_name, context={"name": "Ines"}, hooks=AgentHooks(before_respond=load))
    assert (
        await create_conversation_loop(agent=agent, on_progress=updates.append).send_message("Go")
    ).content == "Ines"
    assert (updates[0].type, updates[0].step.by, "down" in updates[0].message) == ("error", "before_respond", True)


@pytest.mark.parametrize(("provider", "cause"), [(refuse, "is down"), (lambda: None, "must be a mapping")])
async def test_if_the_provider_fails_the_model_is_not_called(provider, cause):
    requests = []
    with pytest.raises(AgentError, match=f"context_provider.*{cause}"):
        await scripted(context_provider=provider, requests=requests).respond([ASK])
    assert not requests


async def test_a_save_that_fails_undoes_the_change():
    agent = scripted(call("calls", name="Ines"), tools=[calls], hooks=AgentHooks(on_context_update=refuse))
    loop = create_conversation_loop(agent=agent)
    await loop.send_message("Go")
    assert "on_context_update raised OSError" in results(loop)[0].text
    with pytest.raises(AgentError, match="is down") as caught:
        await loop.update_state("name", "Ines")
    assert (loop.get_state(), "in refuse" in caught.value.traceback) == ({}, True)


async def test_a_hook_that_overwrites_an_edit_is_flagged():
    loop = create_conversation_loop(agent=scripted(hooks=AgentHooks(before_respond=lambda _: {"fee": 5})))
    await loop.send_message("One")
    await loop.update_states({"fee": 0, "note": "mine"})
    await loop.send_message("Two")
    assert steps_of(loop, "state")[-1].overwrites == ("fee",)


async def test_handlers_hear_of_a_list_that_a_hook_changed_as_a_whole():
    heard = []
    handlers = ManagerHandlers(context=ContextHandlers(on_state_changed=lambda *args: heard.append(args)))
    agent = scripted(context={"log": [2]}, hooks=AgentHooks(before_respond=lambda _: {"log": [0, 1, 2]}))
    await create_conversation_loop(agent=agent, handlers=LoopHandlers(manager=handlers)).send_message("Go")
    assert heard == [("log", [0, 1, 2])]


async def test_a_fork_or_an_import_leaves_the_outside_store_alone_unless_asked():
    database = {"name": "Ines"}
    agent = scripted(*[tell_name] * 4, hooks=saving_to(database))
    with open_store() as store:
        session = store.create_session()
        loop = create_conversation_loop(agent=agent, handlers=session.handlers)
        await loop.send_message("Go")
        fork, imported = session.fork(session.head), create_conversation_loop(agent=agent)
        await imported.import_conversation(loop.export_conversation())
        for other in (create_conversation_loop(agent=agent, handlers=fork.handlers), imported):
            await other.update_state("name", "Omar")
            assert ((await other.send_message("Go")).content, database) == ("Omar", {"name": "Ines"})
        asked = create_conversation_loop(agent=agent, handlers=fork.handlers, run_hooks=True)
        assert (await asked.send_message("Go")).content == "Ines"
