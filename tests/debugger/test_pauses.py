import asyncio

import pytest

from tests.support.debugging import Bench, Shop, numbers, put, said
from tests.support.storage import write
from workbench import ToolCall, function_model
from workbench.core.errors import InputError, ModelError
from workbench.debugger.breakpoints import Breakpoint
from workbench.debugger.edits import Edit
from workbench.store.calls import call_of


async def paused(bench, breakpoint, text):
    session = await bench.branch()
    bench.debugger.breakpoints(session).set([breakpoint])
    turn = bench.send(session, text)
    pause = await bench.pause(session)
    bench.debugger.breakpoints(session).set([])
    return session, turn, pause


@pytest.mark.parametrize(
    ("breakpoint", "at", "ran"),
    [
        (Breakpoint("before_model"), "before_model", []),
        (Breakpoint("after_model"), "after_model", []),
        (Breakpoint("before_tool"), "before_tool", []),
        (Breakpoint("before_tool", "push"), "before_tool", ["put"]),
        (Breakpoint("after_tool", "push"), "after_tool", ["put", "push"]),
        (Breakpoint("before_tool", condition="args.item == 'x'"), "before_tool", ["put"]),
        (Breakpoint("after_tool", condition="result == 1 and turn == 1 and cost == 0"), "after_tool", ["put", "push"]),
        (Breakpoint("before_model", condition="state.a.b > 4"), "before_model", ["put", "push"]),
        (Breakpoint("state", "a.b"), "after_tool", ["put"]),
        (Breakpoint("state", "items"), "after_tool", ["put", "push"]),
        (Breakpoint("error"), "after_tool", ["put", "push"]),
    ],
)
async def test_a_breakpoint_pauses_at_its_place(store, breakpoint, at, ran):
    bench = Bench(store)
    session, turn, pause = await paused(bench, breakpoint, put("a.b", 5) + '; push {"item": "x"}; fail {}')
    assert (pause.cause, pause.point.at, bench.shop.ran) == ("breakpoint", at, ran)
    bench.gate(session).release()
    assert "out of stock" in (await turn).text


async def test_breakpoints_that_do_not_apply_let_the_turn_through(store):
    bench = Bench(store)
    session = await bench.branch()
    bench.debugger.breakpoints(session).set(
        [
            Breakpoint("before_tool", enabled=False),
            Breakpoint("after_tool", "book"),
            Breakpoint("before_model", condition="state.missing.key > 1"),
            Breakpoint("state", "a.other"),
            Breakpoint("error"),
        ]
    )
    assert (await asyncio.wait_for(bench.send(session, put("a.b", 5)), 20)).reason == "done"


async def test_a_state_breakpoint_sees_an_item_move_along_its_list(store):
    bench = Bench(store)
    session = await bench.branch(put("items", "[1, 2, 3]"))
    bench.debugger.breakpoints(session).toggle("state", "items.1")
    turn = bench.send(session, put("items", "[2, 3]"))
    assert (await bench.pause(session)).point.view.state["items"] == [2, 3]
    bench.gate(session).release()
    await turn


async def test_breakpoints_persist_per_agent_and_are_passed_over_where_nobody_can_be_asked(store):
    bench = Bench(store)
    session = await bench.branch()
    bench.debugger.breakpoints(session).toggle("before_tool", "put")
    restarted = Bench(store, interactive=False)
    assert restarted.debugger.breakpoints(session).all == [Breakpoint("before_tool", "put")]
    assert restarted.debugger.breakpoints_of("other.py").all == []
    assert (await restarted.send(session, put("a", 1))).reason == "done"


async def test_stepping_visits_every_point(store):
    bench = Bench(store)
    session, turn, pause = await paused(bench, Breakpoint("before_model"), put("a", 1))
    visited = [pause.point.at]
    for _ in range(5):
        bench.gate(session).release(step=True)
        visited.append((await bench.pause(session)).point.at)
    assert visited == ["before_model", "after_model", "before_tool", "after_tool", "before_model", "after_model"]
    bench.gate(session).release()
    assert (await turn).text == "re: stored"


async def test_edited_arguments_are_used_and_the_original_call_is_kept(store):
    bench = Bench(store)
    session, turn, pause = await paused(bench, Breakpoint("before_tool"), put("a", 1))
    bench.gate(session).release(pause.run({"path": "a", "value": 2}))
    await turn
    (started,) = session.latest("tool_started")
    assert (session.state()["a"], started.origin, call_of(session, started).args["value"]) == (2, "edited", 1)


@pytest.mark.parametrize("is_error", [False, True])
async def test_answering_for_a_tool_or_failing_it_does_not_run_it(store, is_error):
    bench = Bench(store)
    session, turn, pause = await paused(bench, Breakpoint("before_tool"), "book {}")
    bench.gate(session).release(pause.answer_tool("by hand", is_error=is_error))
    assert (await turn).text == "re: by hand"
    (result,) = session.latest("tool_result")
    assert (bench.shop.ran, result.origin, result.failed) == ([], "edited", is_error)


async def test_an_edited_result_or_reply_keeps_the_original(store):
    bench = Bench(store)
    session, turn, pause = await paused(bench, Breakpoint("after_tool"), "book {}")
    bench.debugger.breakpoints(session).toggle("after_model")
    bench.gate(session).release(pause.answer_tool("full"))
    bench.gate(session).release((await bench.pause(session)).answer_model("Sorry."))
    assert (await turn).text == "Sorry."
    edited = [(step.original.content, step.message.content) for step in session.steps() if step.origin == "edited"]
    assert edited == [("booked", "full"), ("re: full", "Sorry.")]


async def test_answering_for_the_model_can_call_a_tool(store):
    bench = Bench(store)
    session, turn, pause = await paused(bench, Breakpoint("before_model"), "hello")
    with pytest.raises(InputError, match="needs text or a tool call"):
        pause.answer_model(" ")
    bench.gate(session).release(pause.answer_model("", [ToolCall("book")]))
    assert ((await turn).text, len(bench.shop.requests)) == ("re: booked", 1)


async def test_a_failed_model_call_can_be_answered_by_hand(store):
    def broken(_):
        raise ModelError("overloaded")

    bench = Bench(store, Shop(model=function_model(broken)))
    session, turn, pause = await paused(bench, Breakpoint("error"), "hello")
    assert "overloaded" in pause.point.pending.text
    bench.gate(session).release(pause.answer_model("Hi."))
    assert (await turn).text == "Hi."


async def test_the_next_tool_and_prompt_read_a_value_edited_while_paused(store):
    bench = Bench(store, Shop(system_prompt=lambda state: f"Serve {state['tenant']}"))
    session, turn, _ = await paused(bench, Breakpoint("before_tool"), 'get {"key": "tenant"}')
    await bench.debugger.edit(session, Edit.setting([("tenant", "t2")]))
    bench.gate(session).release()
    assert "t2" in (await turn).text
    assert [request.system_prompt for request in bench.shop.requests] == ["Serve t1", "Serve t2"]


async def test_an_edit_during_a_tool_call_applies_at_the_next_gate(store):
    bench = Bench(store)
    session = await bench.branch()
    turn = bench.send(session, 'wait {}; get {"key": "tenant"}')
    await bench.shop.waiting.wait()
    edit = asyncio.ensure_future(bench.debugger.edit(session, Edit.setting([("tenant", "t2")])))
    await asyncio.sleep(0.01)
    assert session.state()["tenant"] == "t1"
    bench.shop.proceed.set()
    assert "t2" in (await turn).text
    assert await edit is session


async def test_an_idle_run_reads_what_another_writer_stored(store):
    bench = Bench(store)
    session = await bench.branch("hi")
    write(store.open_session(session.ref), {"tenant": "t3"}, by="user")
    assert "t3" in (await bench.send(session, 'get {"key": "tenant"}')).text


@pytest.mark.parametrize("when", ["before_model", "after_model", "before_tool", "after_tool"])
async def test_a_paused_turn_goes_on_after_a_restart_and_nothing_runs_twice(store, when):
    bench = Bench(store)
    session, turn, _ = await paused(bench, Breakpoint(when), "book {}")
    await bench.debugger.aclose()
    await turn
    reopened = store.open_session(session.ref)
    await Bench(store, bench.shop).go_on(reopened)
    assert said(reopened) == ["book {}", "booked", "re: booked"]
    assert (bench.shop.ran, len(bench.shop.requests), reopened.totals().turns) == (["book"], 2, 1)


async def test_a_call_that_may_have_run_is_not_rerun_unasked(store):
    bench = Bench(store)
    session = await bench.branch(put("a", 1))
    crashed = session.fork(numbers(session, "tool_started")[0])
    (outcome,) = await Bench(store, bench.shop, interactive=False).go_on(crashed)
    assert "--allow-tool put" in str(outcome.error)
    turn = bench.go_on(crashed)
    pause = await bench.pause(crashed)
    assert (pause.cause, bench.shop.ran) == ("rerun", ["put"])
    bench.gate(crashed).release(pause.run())
    assert ((await turn)[0].text, bench.shop.ran) == ("re: stored", ["put", "put"])


@pytest.mark.parametrize("when", ["before_model", "after_model", "before_tool", "after_tool"])
async def test_stopping_at_a_pause_leaves_no_call_open(store, when):
    bench = Bench(store)
    session, turn, _ = await paused(bench, Breakpoint(when), "book {}; book {}")
    await bench.debugger.stop(session)
    assert ((await turn).reason, session.view().history.open_calls, bench.gate(session).pause) == ("stopped", (), None)
    assert (await bench.send(session, "again")).text == "re: again"
