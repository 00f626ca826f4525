import asyncio

import pytest
from msgspec import UNSET

from tests.support.debugging import Harness, Shop, numbers, put, said
from tests.support.storage import begin, say
from workbench import AgentHooks, ToolCall, open_store
from workbench.core.errors import InputError, StateError
from workbench.debugger import forks
from workbench.debugger.edits import Edit


def setting(path, value):
    return Edit.setting([(path, value)])


async def test_an_edited_message_is_the_only_one_in_the_new_request(store):
    harness = Harness(store)
    session = await harness.branch("hi", "later")
    before = list(session.steps())
    branch = forks.edit_message(session, 1, "hello")
    await harness.go_on(branch)
    assert [message.content for message in harness.shop.requests[2].messages] == ["hello"]
    assert said(branch) == ["hello", "re: hello", "later", "re: later"]
    assert list(session.steps()) == before
    assert await harness.go_on(branch) == []


async def test_every_fork_sees_only_its_ancestors_writes_after_a_restart(store):
    harness = Harness(store)
    session = await harness.branch(put("a", 1))
    siblings = [forks.fork(session, session.head) for _ in range(3)]
    for index, branch in enumerate(siblings):
        await harness.send(branch, put(f"k{index}", index))
    child = forks.fork(siblings[1], siblings[1].head)
    await harness.send(child, put("child", 1))
    await harness.send(session, put("late", 1))
    with open_store(store.path) as reopened:
        keys = [list(reopened.open_session(info.ref).state())[2:] for info in session.session.branches()]
    assert keys == [["a", "late"], ["a", "k0"], ["a", "k1"], ["a", "k2"], ["a", "k1", "child"]]
    (junction,) = forks.junctions(siblings[2]).values()
    assert ([way.ref for way in junction.branches[1:]], junction.current) == ([each.ref for each in siblings], 3)


async def test_a_key_added_later_is_absent_in_an_earlier_fork(store):
    session = await Harness(store).branch("hi", put("k", 1))
    assert forks.fork(session, numbers(session, "user")[1] - 1).state() == {"tenant": "t1", "items": []}


async def test_rerunning_the_second_call_does_not_book_the_courier_again(store):
    harness = Harness(store)
    session = await harness.branch('book {}; push {"item": "x"}')
    branch = forks.before(session, numbers(session, "tool_result")[1])
    await harness.go_on(branch)
    assert (harness.shop.ran, branch.state()["items"]) == (["book", "push", "push"], ["x"])


async def test_a_fork_inside_a_tool_call_moves_to_its_result(store):
    session = await Harness(store).branch(put("a", 1))
    (started,), (result,) = numbers(session, "tool_started"), numbers(session, "tool_result")
    assert [forks.fork(session, at).head for at in range(started - 1, result + 1)] == [started - 1, *[result] * 3]


async def test_editing_a_result_a_reply_or_the_prompt_forks_there(store):
    harness = Harness(store, Shop(system_prompt="Be long"))
    session = await harness.branch("book {}")
    call, answer = numbers(session, "assistant")
    result = forks.edit_message(session, numbers(session, "tool_result")[0], "full")
    other_call = forks.edit_message(session, call, "", [ToolCall("push", {"item": "y"})])
    regenerated = forks.before(session, answer)
    prompt = forks.edit_system_prompt(session, answer - 1, "Be brief")
    replies = [(await harness.go_on(branch))[-1].text for branch in (result, other_call, regenerated, prompt)]
    assert replies == ["re: full", "re: 1", "re: booked", "re: booked"]
    assert [request.system_prompt for request in harness.shop.requests[-2:]] == ["Be long", "Be brief"]
    assert (harness.shop.ran, said(session)) == (["book", "push"], ["book {}", "booked", "re: booked"])


async def test_going_on_leaves_out_a_removed_message_and_resends_the_rest_through_nested_forks(store):
    harness = Harness(store)
    session = await harness.branch("one", "two", "three")
    without = forks.remove_message(session, numbers(session, "user")[1])
    nested = forks.edit_message(without, 1, "ONE")
    await harness.go_on(nested)
    assert said(nested) == ["ONE", "re: ONE", "three", "re: three"]
    await harness.send(without, "something else")
    assert forks.later_messages(without) == []


def test_a_very_long_chain_of_forks_still_knows_what_to_resend(store):
    branch = session = begin(store)
    say(session, "hi")
    for _ in range(60):
        branch = branch.fork(0)
    assert [step.message.content for step in forks.later_messages(branch)] == ["hi"]


async def test_bad_edits_of_the_past_make_no_branch(store):
    session = await Harness(store).branch("hi")
    for attempt in (
        lambda: forks.edit_message(session, 0, "x"),
        lambda: forks.edit_message(session, 1, ""),
        lambda: forks.before(session, 1),
        lambda: forks.fork(session, -1),
        lambda: forks.remove_message(session, 99),
    ):
        with pytest.raises(InputError):
            attempt()
    assert len(session.session.branches()) == 1


async def test_the_wrong_value_is_blamed_edited_and_answered_again_without_earlier_tools(store):
    harness = Harness(store)
    session = await harness.branch("book {}", put("fee", 50), 'get {"key": "fee"}')
    (write,) = session.blame("fee")
    branch = await harness.debugger.edit(session, setting("fee", 15), write.step)
    assert "15" in (await harness.go_on(branch))[-1].text
    assert (write.by, harness.shop.ran, session.state()["fee"]) == ("put", ["book", "put", "get", "get"], 50)


async def test_editing_the_past_stops_the_running_turn_first(store):
    harness = Harness(store)
    session = await harness.branch("hi")
    turn = harness.send(session, "wait {}")
    await harness.shop.waiting.wait()
    branch = await harness.debugger.edit(session, setting("tenant", "t2"), 1)
    assert ((await turn).reason, branch.forked_at, branch.state()["tenant"]) == ("stopped", 1, "t2")


async def test_two_calls_append_and_a_rewritten_object_shows_one_change(store):
    session = await Harness(store).branch('push {"item": "a"}; push {"item": "b"}')
    assert session.state()["items"] == ["a", "b"]
    big = {f"k{index}": index for index in range(500)}
    texts = [put("big", str(tree).replace("'", '"')) for tree in (big, big | {"k7": -1})]
    session = await Harness(store).branch(*texts)
    (step,) = session.latest("state")
    assert (step.by, [(c.path, c.old, c.new) for c in step.changes]) == ("put", [(("big", "k7"), 7, -1)])


async def test_a_tool_that_writes_nan_is_refused_by_path(store):
    session = await Harness(store).branch("nan {}")
    (result,) = session.latest("tool_result")
    assert result.failed and "price.net" in result.message.content and "price" not in session.state()


async def test_undo_and_redo_append_steps(store):
    harness = Harness(store)
    debugger, session = harness.debugger, await harness.branch(put("items", "[1, 2, 3]"))
    states = [session.state()]
    for edit in (setting("items.0", UNSET), Edit.renaming(("tenant",), "owner"), setting("a.b", None)):
        await debugger.edit(session, edit)
        states.append(session.state())
    for redo, expected in [*((False, state) for state in states[-2::-1]), *((True, state) for state in states[1:])]:
        head = session.head
        await debugger.undo(session, redo=redo)
        assert (session.state(), session.head) == (expected, head + 1)
    await debugger.undo(session)
    await debugger.edit(session, setting("b", 1))
    assert not debugger.can_undo(session, redo=True)


async def test_an_undo_that_no_longer_fits_does_not_block_earlier_ones(store):
    harness = Harness(store)
    session = await harness.branch(put("a.b", 1))
    await harness.debugger.edit(session, setting("tenant", "t2"))
    await harness.debugger.edit(session, setting("a.b", 2))
    await harness.send(session, put("a", 5))
    with pytest.raises(StateError, match=r"a\.b"):
        await harness.debugger.undo(session)
    await harness.debugger.undo(session)
    assert session.state() == {"tenant": "t1", "items": [], "a": 5}


async def test_an_invalid_edit_changes_nothing(store):
    harness = Harness(store)
    session = await harness.branch("hi")
    head = session.head
    for edit in (Edit.setting([("a", 1), ("tenant.x", 1)]), Edit.renaming(("tenant",), "items")):
        for at in (None, 1):
            with pytest.raises(StateError):
                await harness.debugger.edit(session, edit, at)
    assert (session.head, len(session.session.branches())) == (head, 1)


async def test_hooks_reach_the_outside_store_from_the_main_branch_only(store):
    outside = {"tenant": "outside"}
    hooks = AgentHooks(before_respond=lambda _: dict(outside), on_context_update=lambda new, _: outside.update(new))
    harness = Harness(store, Shop(hooks=hooks))
    session = await harness.branch("hi")
    await harness.debugger.edit(session, setting("tenant", "edited"))
    assert outside["tenant"] == "edited"
    before = dict(outside)
    branch = await harness.debugger.edit(session, setting("tenant", "forked"), 1)
    await harness.send(branch, put("a", 1))
    await harness.debugger.edit(branch, setting("b", 1))
    assert (outside, branch.state()["tenant"]) == (before, "forked")


async def test_a_cancelled_send_does_not_leave_its_turn_running(store):
    harness = Harness(store)
    session = await harness.branch()
    turn = harness.send(session, "wait {}")
    await harness.shop.waiting.wait()
    turn.cancel()
    await asyncio.wait([turn])
    assert store.open_session(session.ref).writer.leased_by is None
    assert (await harness.send(session, "hi")).text == "re: hi"
