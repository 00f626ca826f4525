"""Stopping, the gate and going on."""

import asyncio
from contextlib import suppress

import pytest

from tests.support.scripts import Stall, call, refuse, results, said, scripted, steps_of
from workbench import (
    ConfirmationNeededError,
    Decision,
    LoopHandlers,
    ManagerHandlers,
    ModelError,
    ModelReplied,
    SuspendedError,
    ToolContext,
    ToolFinished,
    create_conversation_loop,
    define_tool,
    open_store,
    text_message,
    tool_message,
)


@pytest.fixture
def booked():
    return []


@pytest.fixture
def book(booked):
    async def book(ctx: ToolContext, van: int = 1) -> str:
        booked.append(van)
        return f"van {van} to {ctx.context.get('city')}"

    return book


@pytest.fixture
def session():
    with open_store() as store:
        yield store.create_session()


def deciding(place, decision):
    async def gate(point):
        if point.at != place:
            return None
        if isinstance(decision, Exception):
            raise decision
        return decision

    return gate


async def test_a_stop_between_calls_answers_every_call(book, booked):
    stall, requests = Stall(), []
    tools = [book, define_tool(lambda: stall(), name="wait")]
    agent = scripted([call("book"), call("wait"), call("book")], tools=tools, requests=requests)
    loop = create_conversation_loop(agent=agent)
    await stall.stop(loop.send_message("Go"))
    assert [step.cancelled for step in steps_of(loop, "tool_result")] == [False, True, True]
    assert (await loop.send_message("Again")).content == "Done"
    assert (booked, requests[-1].repairs) == ([1], ())


@pytest.mark.parametrize("chunks", [["a", "b", "c"], []])
async def test_a_stopped_reply_keeps_what_came_and_nothing_later(session, chunks):
    stall = Stall()

    async def slow(_):
        for chunk in chunks:
            yield chunk
        await stall()
        yield "late"

    await stall.stop(create_conversation_loop(agent=scripted(slow), handlers=session.handlers).send_message("Go"))
    loop = create_conversation_loop(agent=scripted(), handlers=session.handlers)
    await loop.send_message("Again")
    replies = [(step.message.content, step.finish) for step in steps_of(loop, "model")]
    assert replies == [("abc", "interrupted")] * bool(chunks) + [("Done", "done")]
    assert len(steps_of(loop, "interrupted")) == 1


async def test_a_tool_that_swallows_the_stop_does_not_keep_the_turn_going(book, booked):
    stall = Stall()

    async def stubborn():
        with suppress(asyncio.CancelledError):
            await stall()
        return "finished anyway"

    loop = create_conversation_loop(agent=scripted([call("stubborn"), call("book")], tools=[stubborn, book]))
    await stall.stop(loop.send_message("Go"))
    assert (results(loop)[0].text, results(loop)[1].is_error, booked) == ("finished anyway", True, [])


async def test_a_stop_during_a_slow_handler_keeps_the_real_result(book):
    stall = Stall()
    slow = ManagerHandlers(on_tool_response_added=lambda *_: stall.reached.is_set() or stall())
    loop = create_conversation_loop(agent=scripted(call("book"), tools=[book]), handlers=LoopHandlers(manager=slow))
    await stall.stop(loop.send_message("Go"))
    assert [result.text for result in results(loop)] == ["van 1 to None"]


async def test_the_gate_sees_each_point_and_an_edit_there_is_read_next(book):
    places = []

    async def gate(point):
        places.append(point.at)
        await loop.update_state("city", point.at)

    requests = []
    agent = scripted(call("book"), tools=[book], system_prompt=lambda state: str(state.get("city")), requests=requests)
    loop = create_conversation_loop(agent=agent, gate=gate)
    await loop.send_message("Go")
    assert places == ["before_model", "after_model", "before_tool", "after_tool", "before_model", "after_model"]
    assert results(loop)[0].text == "van 1 to before_tool"
    assert [request.system_prompt for request in requests] == ["before_model"] * 2


async def test_the_gate_changes_arguments(book, booked):
    gate = deciding("before_tool", Decision(args={"van": 7}))
    loop = create_conversation_loop(agent=scripted(call("book"), tools=[book]), gate=gate)
    await loop.send_message("Go")
    assert (booked, steps_of(loop, "tool_started")[0].origin) == ([7], "edited")


@pytest.mark.parametrize(("place", "runs"), [("before_tool", []), ("after_tool", [1])])
async def test_the_gate_answers_for_a_tool_whatever_id_it_uses(book, booked, place, runs):
    gate = deciding(place, Decision(answer=ToolFinished(message=tool_message("other", "book", "full"))))
    loop = create_conversation_loop(agent=scripted(call("book"), tools=[book]), gate=gate)
    await loop.send_message("Go")
    assert ([result.text for result in results(loop)], booked) == (["full"], runs)


@pytest.mark.parametrize(
    ("place", "own"), [("before_model", "A"), ("after_model", "A"), ("model_error", ModelError(""))]
)
async def test_the_gate_answers_for_the_model(place, own):
    gate = deciding(place, Decision(answer=ModelReplied(message=text_message("assistant", "Mine"))))
    loop = create_conversation_loop(agent=scripted(own), gate=gate)
    await loop.send_message("Go")
    assert said(loop.get_messages()) == [("user", "Go"), ("assistant", "Mine")]


@pytest.mark.parametrize("place", ["after_model", "before_tool", "after_tool"])
async def test_a_suspended_turn_resumes_with_nothing_lost_or_repeated(session, book, booked, place):
    agent = scripted(call("book"), tools=[book])
    gate = deciding(place, SuspendedError("later"))
    with pytest.raises(SuspendedError):
        await create_conversation_loop(agent=agent, handlers=session.handlers, gate=gate).send_message("Go")
    loop = create_conversation_loop(agent=agent, handlers=session.handlers)
    assert (await loop.resume()).content == "Done"
    assert (booked, len(session.messages()), loop.get_analytics().turn_count) == ([1], 4, 1)
    assert (await loop.resume()).stop_reason == "nothing_to_do"


@pytest.mark.parametrize(
    ("decision", "runs"),
    [(Decision(rerun=True), [7, 7]), (Decision(answer=ToolFinished(message=tool_message("", "book", "ok"))), [7])],
)
async def test_a_call_that_may_have_run_asks_first(session, book, booked, decision, runs):
    agent = scripted(call("book"), tools=[book])
    source = create_conversation_loop(
        agent=agent,
        handlers=LoopHandlers(manager=ManagerHandlers(on_tool_response_added=refuse)),
        gate=deciding("before_tool", Decision(args={"van": 7})),
    )
    with pytest.raises(OSError, match="down"):
        await source.send_message("Go")
    session.append(source.get_view().steps())
    with pytest.raises(ConfirmationNeededError, match="book was started"):
        await create_conversation_loop(agent=agent, handlers=session.handlers).resume()

    async def gate(point):
        return decision if point.may_have_run else None

    loop = create_conversation_loop(agent=agent, handlers=session.handlers, gate=gate)
    assert ((await loop.resume()).content, booked) == ("Done", runs)
    assert steps_of(loop, "tool_started")[-1].args == {"van": 7}


async def test_a_new_message_closes_the_calls_left_open(book, booked):
    gate = deciding("before_tool", SuspendedError("later"))
    loop = create_conversation_loop(agent=scripted(call("book"), tools=[book]), gate=gate)
    with pytest.raises(SuspendedError):
        await loop.send_message("Go")
    await loop.send_message("Never mind")
    assert [message.role for message in loop.get_messages()] == ["user", "assistant", "tool", "user", "assistant"]
    assert not booked
