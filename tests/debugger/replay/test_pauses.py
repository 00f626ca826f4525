import asyncio

import pytest

from tests.support.debugging import Harness, Shop, put, said
from tests.support.replays import changed, get, paused, replayed, replaying, saying
from workbench import ToolResult
from workbench.core.errors import InputError
from workbench.debugger.breakpoints import Breakpoint
from workbench.debugger.edits import Edit

GET = 'get {"key": "tenant"}'


async def begin(store, shop, *messages, breakpoints=(), **plan):
    replay = replaying(store, await Harness(store).branch(*messages), shop, interactive=True, **plan)
    replay.gate.breakpoints.set(breakpoints)
    running = asyncio.ensure_future(replay.run())
    return replay, running, await paused(replay)


def other_put():
    return changed("put", lambda ctx, path, value: ToolResult("changed", context_update={path: 2}))


async def test_going_live_keeps_the_new_result_and_asks_the_model(store):
    replay, running, pause = await begin(store, other_put(), put("a", 1), "bye", live_tools=True)
    assert (pause.cause, pause.detail.path, replay.busy) == ("difference", "a", True)
    await replay.go_live()
    assert not (await running).same and not replay.busy
    assert said(replay.branch)[1:] == ["changed", "re: changed", "bye", "re: bye"]


async def test_the_recorded_answer_replaces_a_live_result_and_its_writes(store):
    replay, running, _ = await begin(store, shop := other_put(), put("a", 1), live_tools=True)
    replay.policy.use_recorded()
    assert len((await running).differences) == 1 and shop.requests == []
    assert said(replay.branch) == said(replay.recording) and replay.branch.state()["a"] == 1


async def test_an_answer_by_hand_changes_the_next_request(store):
    replay, running, pause = await begin(store, other_put(), put("a", 1), live_tools=True)
    replay.gate.release(pause.answer_tool("mine"))
    pause = await paused(replay)
    assert (pause.point.at, pause.detail.recorded, pause.detail.actual) == ("before_model", "stored", "mine")
    replay.gate.release(pause.answer_model("my reply"))
    await running
    assert said(replay.branch)[1:] == ["mine", "my reply"]


async def test_ignoring_saves_a_rule(store):
    replay, running, _ = await begin(store, Shop(system_prompt="New"), "a", "b")
    assert replay.policy.ignore() == "system_prompt"
    assert (await running).same and replay.recording.session.ignore == ["system_prompt"]
    assert (await replayed(store, replay.recording, Shop(system_prompt="Newer"))).same


async def test_a_bare_release_neither_serves_nor_goes_live(store):
    replay, running, _ = await begin(store, shop := Shop(system_prompt="New"), "a", "b")
    replay.gate.release()
    assert (await paused(replay)).cause == "difference" and said(replay.branch) == ["a"]
    replay.policy.use_recorded()
    await running
    assert said(replay.branch) == said(replay.recording) and shop.requests == []


async def test_a_call_that_was_never_recorded_can_go_live(store):
    shop = saying(get("tenant"), "done")
    replay, running, pause = await begin(store, shop, "hi", live_model=True)
    assert "ever recorded" in pause.reason and replay.choices == ["live"]
    with pytest.raises(InputError):
        replay.policy.use_recorded()
    await replay.go_live()
    assert not (await running).inconclusive and shop.ran == ["get"]


async def test_breakpoints_stepping_and_edits_work(store):
    replay, running, pause = await begin(store, None, GET, breakpoints=[Breakpoint("after_model")])
    assert (pause.cause, pause.point.pending.origin) == ("breakpoint", "recorded")
    replay.gate.release(step=True)
    assert (await paused(replay)).point.at == "before_tool"
    await replay.apply(Edit.setting([("tenant", "t2")]))
    replay.gate.release()
    assert (await paused(replay)).detail.path == "tenant" and replay.choices == ["recorded", "ignore"]
    with pytest.raises(InputError, match="choose an agent"):
        await replay.go_live()
    await replay.stop()
    assert (await running).inconclusive and replay.branch.writer.leased_by is None


async def test_other_arguments_get_no_recorded_result(store):
    replay, running, pause = await begin(store, None, GET, breakpoints=[Breakpoint("before_tool")])
    replay.gate.release(pause.run({"key": "items"}))
    assert (await paused(replay)).detail.path == "args.key"
    replay.gate.suspend()
    assert not (await running).same and said(replay.branch) == [GET]
