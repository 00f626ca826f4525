import asyncio

import pytest

from tests.support.debugging import Harness, Shop, numbers, put, said
from tests.support.replays import Priced, answer, changed, get, imported, paused, replayed, replaying, saying
from workbench import AgentHooks, ToolCall, ToolResult
from workbench.core.errors import ConfirmationNeededError, InputError
from workbench.debugger import forks
from workbench.debugger.breakpoints import Breakpoint
from workbench.debugger.compare import compare
from workbench.debugger.edits import Edit
from workbench.debugger.replay import differences
from workbench.debugger.replay.plan import Budget

GET = 'get {"key": "tenant"}'


def branch(store, report):
    return store.open_session(report.ref)


async def test_everything_recorded_runs_nothing_and_reapplies_writes_and_edits(store):
    harness = Harness(store)
    recording = await harness.branch(put("a", 1))
    await harness.debugger.edit(recording, Edit.setting([("b", 2)]))
    await harness.send(recording, "book {}")
    for shop in (None, Shop()):
        report = await replayed(store, recording, shop)
        assert report.same and report.cost == 0 and not (shop and (shop.ran or shop.requests))
        assert compare(store, recording.ref, report.ref).same
        assert branch(store, report).state() == {"tenant": "t1", "items": [], "a": 1, "b": 2}
        kinds = ["user", "assistant", "state", "tool_started", "tool_result"]
        assert {step.origin for step in branch(store, report).steps(kinds=kinds)} == {"recorded", "edited"}


async def test_the_same_request_twice_gets_a_then_b(store):
    calls = [get("k", "1")], ("1", "A"), [get("k", "2")], ("2", "B")
    recording = imported(store, "go", *calls, answer("A"), "go", answer("B"))
    assert said(branch(store, await replayed(store, recording))) == ["go", "A", "B", "A", "go", "B"]
    report = await replayed(store, recording, saying([get("k"), get("k")], "A", "B"), live_model=True)
    assert said(branch(store, report)) == ["go", "A", "B", "A", "go", "B"]


async def test_calls_in_another_order_each_get_their_own_result(store):
    recording = imported(store, "go", [get("a", "1"), get("b", "2")], ("2", "of b"), ("1", "of a"), answer("ok"))
    report = await replayed(store, recording, saying(get("b"), get("a"), "ok"), live_model=True)
    assert said(branch(store, report)) == ["go", "of b", "of a", "ok"]
    assert report.verdict == "different" and [each.path for each in report.differences] == ["tool_calls"]
    report = await replayed(store, recording)
    assert report.same and said(branch(store, report)) == said(recording)


async def test_a_date_in_the_prompt_is_named_and_can_be_ignored(store):
    recording = await Harness(store, Shop(system_prompt="Today is 2026-01-02. Help.")).branch("hi")
    report = await replayed(store, recording, today := Shop(system_prompt="Today is 2027-03-04. Help."))
    found = report.first_difference
    assert found.path == "system_prompt" and "2026-01-02" in str(found) and "2027-03-04" in str(found)
    assert said(branch(store, report)) == ["hi"]
    recording.session.ignore = [found.rule()]
    assert (await replayed(store, recording, today)).same
    assert not (await replayed(store, recording, Shop(system_prompt="Today is 2027-03-04. Refuse."))).same


async def test_a_changed_result_fails_with_its_step_and_values(store):
    recording = await Harness(store, changed("get", lambda ctx, key: {"eur": 190})).branch(GET, "thanks")
    report = await replayed(store, recording, changed("get", lambda ctx, key: {"eur": 100}), live_tools=True)
    [step] = numbers(recording, "tool_result")
    assert report.findings() == [
        f"Step {step}: the result of get differs at result.eur\n  recorded: 190\n  actual:   100"
    ]
    assert said(branch(store, report)) == [GET, '{"eur": 100}']


@pytest.mark.parametrize(("update", "path"), [({"a": 2}, "a"), ({}, "a"), ({"a": 1, "extra": 0}, "extra")])
async def test_a_changed_missing_or_extra_write_is_a_difference(store, update, path):
    recording = await Harness(store).branch(put("a", 1))
    shop = changed("put", lambda ctx, path, value: ToolResult("stored", context_update=update))
    found = (await replayed(store, recording, shop, live_tools=True)).first_difference
    assert (found.kind, found.path, found.by) == ("state", path, "put")


async def test_a_changed_tool_schema_is_a_difference(store):
    recording, shop = await Harness(store).branch("hi"), Shop()
    del shop.agent.tools["fail"]
    assert (await replayed(store, recording, shop)).first_difference.path == "tools.fail"


async def test_replaying_four_calls_and_running_one_spends_one(store):
    recording = await Harness(store, Shop(model=Priced(0.25))).branch(*"abcde")
    model = Priced(0.25)
    report = await replayed(store, recording, Shop(model=model), live_model=True, start=numbers(recording, "user")[-1])
    assert report.same and (report.cost, len(model.requests)) == (0.25, 1)

    replay = replaying(store, recording, Shop(model=model, system_prompt=lambda s: s.get("p", "")), interactive=True)
    replay.gate.breakpoints.set([Breakpoint("before_model", condition="turn == 5")])
    running = asyncio.ensure_future(replay.run())
    await paused(replay)
    await replay.apply(Edit.setting([("p", "Be brief")]))
    replay.gate.release()
    assert (await paused(replay)).detail.actual == "Be brief"
    await replay.go_live()
    assert (await running).cost == 0.25
    assert [step.origin for step in replay.branch.steps(kinds=["assistant"])] == ["recorded"] * 4 + ["live"]
    totals = replay.branch.totals()
    assert (totals.cost, totals.spent) == (1.25, 0.25)
    assert (totals.input_tokens, totals.cached_tokens, totals.output_tokens) == (500, 200, 50)


async def test_from_the_second_call_the_first_does_not_run_again(store):
    recording, shop = await Harness(store).branch(f"book {{}}; {GET}"), Shop()
    report = await replayed(store, recording, shop, live_tools=True, start=numbers(recording, "tool_started")[1])
    assert report.same and shop.ran == ["get"] and said(branch(store, report)) == said(recording)


async def test_side_effects_need_permission_even_where_the_recording_does_not_mark_them(store):
    recording, shop = imported(store, "go", [ToolCall("book", {}, "1")], ("1", "booked"), answer("ok")), Shop()
    for start in (0, numbers(recording, "tool_started")[0]):
        report = await replayed(store, recording, shop, live_tools=True, start=start)
        assert isinstance(report.error, ConfirmationNeededError) and not report.same
    assert (await replayed(store, recording, shop, live_tools=True, as_test=True)).same and shop.ran == []
    assert (await replayed(store, recording, shop, live_tools=True, allowed_tools=["book"])).same
    assert shop.ran == ["book"]


async def test_hooks_do_not_run_and_their_writes_are_reapplied(store):
    loads = []
    hooks = AgentHooks(before_respond=lambda _: loads.append(1) or {"n": len(loads)})
    recording = await Harness(store, Shop(hooks=hooks)).branch('get {"key": "n"}')
    report = await replayed(store, recording, Shop(hooks=hooks), live_model=True, live_tools=True)
    assert report.same and loads == [1] and branch(store, report).state()["n"] == 1


async def test_the_users_answers_arguments_and_prompt_come_from_the_recording(store):
    harness = Harness(store)
    recording = forks.edit_system_prompt(session := await harness.branch(), session.head, "Mine")
    harness.debugger.breakpoints(recording).set([Breakpoint("before_tool")])
    sending = harness.send(recording, f"{GET}; {put('a', 1)}")
    harness.gate(recording).release((await harness.pause(recording)).answer_tool("by hand"))
    harness.gate(recording).release((await harness.pause(recording)).run({"path": "a", "value": 7}))
    await sending
    recording = forks.edit_message(recording, recording.head, "My words")
    report = await replayed(store, recording, shop := Shop(), live_model=True, live_tools=True)
    assert report.same and shop.ran == ["put"] and [each.system_prompt for each in shop.requests] == ["Mine"]
    assert said(branch(store, report))[1:] == ["by hand", "stored", "My words"]
    assert branch(store, report).state()["a"] == 7


async def test_a_stopped_turn_replays_as_it_was(store):
    harness = Harness(store)
    recording = await harness.branch()
    sending = harness.send(recording, f"wait {{}}; {GET}")
    await harness.shop.waiting.wait()
    await harness.debugger.stop(recording)
    await sending
    await harness.send(recording, "hi")
    for live in (False, True):
        report = await replayed(store, recording, shop := Shop(), live_model=live, live_tools=live)
        assert report.same and shop.ran == [] and said(branch(store, report)) == said(recording)


async def test_an_untidy_import_replays_as_it_is(store):
    calls = [get("a", "1"), get("b", "2")], ("2", "b"), answer("early"), ("1", "late"), ("9", "orphan")
    recording = imported(store, answer("Hello"), "x", "y", answer("one"), *calls, answer("ok"), "z", [get("c", "3")])
    report = await replayed(store, recording)
    assert report.same and compare(store, recording.ref, report.ref).same


async def test_what_an_import_lacks_is_listed_and_supplied(store):
    calls = [get("tenant", "1"), get("vip", "2")], ("1", '{"tenant": "t1"}'), ("2", '{"vip": true}')
    recording = imported(store, "go", *calls, answer("ok"))
    report = await replayed(store, recording, Shop(system_prompt="Help"), live_tools=True, state={"vip": True})
    assert report.same and report.live_calls == 2
    assert report.lacked == ["system prompt (from the agent)", "tool schemas (from the agent)", "state (given)"]


async def test_other_state_than_the_recordings_gets_no_recorded_result(store):
    report = await replayed(store, await Harness(store).branch(GET), state={"tenant": "t2"})
    assert (report.first_difference.path, report.first_difference.actual) == ("tenant", "t2")
    assert numbers(branch(store, report), "tool_result") == []


async def test_a_live_model_goes_on_until_a_result_was_never_recorded(store):
    recording = await Harness(store).branch("hi", GET, "bye")
    shop = saying("Hello there", get("other"))
    report = await replayed(store, recording, shop, live_model=True)
    assert [each.path for each in report.differences] == ["content", "args.key"]
    assert report.inconclusive == 'No result was ever recorded for get(key="other")' and shop.ran == []


async def test_a_live_model_is_not_asked_where_the_recording_has_no_reply(store):
    report = await replayed(store, imported(store, "a", answer("re: a"), "bye"), Shop(), live_model=True)
    assert report.same and report.live_replies == 1 and said(branch(store, report))[-1] == "bye"


async def test_a_live_model_that_had_nothing_to_answer_proves_nothing(store):
    recording = await Harness(store).branch("hi")
    report = await replayed(store, recording, Shop(), live_model=True, start=recording.length)
    assert "never called" in report.inconclusive


async def test_a_model_that_never_stops_calling_is_stopped(store):
    recording = await Harness(store).branch("hi")
    report = await replayed(store, recording, saying(*[get("a")] * 99), live_model=True, live_tools=True)
    assert "still calling tools" in report.inconclusive and report.live_replies < 30


@pytest.mark.parametrize(("price", "calls", "why"), [(0.25, 2, "cap of"), (None, 1, "price is unknown")])
async def test_the_spend_is_capped(store, price, calls, why):
    recording, model = await Harness(store).branch(*"abcde"), Priced(price)
    report = await replayed(store, recording, Shop(model=model), live_model=True, budget=Budget(0.6))
    assert len(model.requests) == calls and why in report.inconclusive and report.cost == (price and price * calls)


@pytest.mark.parametrize("plan", [{"live_model": True}, {"live_tools": True}, {"start": 99}, {"ignore": ["("]}])
async def test_a_plan_that_cannot_work_makes_no_branch(store, plan):
    recording = await Harness(store).branch("hi")
    with pytest.raises(InputError):
        replaying(store, recording, **plan)
    assert len(recording.session.branches()) == 1


async def test_a_step_costs_the_same_however_long_the_history(store, monkeypatch):
    compared = []
    same = differences.same
    monkeypatch.setattr(differences, "same", lambda a, b: compared.append(1) or same(a, b))
    counts = []
    for turns in (10, 20, 30):
        recording = await Harness(store).branch(*[GET] * turns)
        compared.clear()
        assert (await replayed(store, recording, Shop(), live_tools=True)).same
        counts.append(len(compared))
    assert counts[2] - counts[1] == counts[1] - counts[0] > 0
