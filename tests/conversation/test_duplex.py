import asyncio
import itertools
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.scripts import Stall, call, said, scripted, until
from workbench import (
    Frame,
    InputError,
    ModelError,
    Reasoning,
    ToolResult,
    create_conversation_duplex,
    create_conversation_loop,
    create_interrupt_handler,
    create_system_prompt_wrapper,
    create_turn_taking_wrapper,
)

START, END, CANCEL, ABORT, PING = (Frame(kind) for kind in ("START", "END", "CANCEL", "ABORT", "PING"))
SYSTEM = Frame("TEXT", {"text": "Be brief.", "role": "system"})


def text(words):
    return Frame("TEXT", {"text": words})


def request(words):
    return [START, text(words), END]


async def write(duplex, *frames):
    for frame in frames:
        await duplex.sink.write(frame)


async def read(duplex, last="END"):
    frames = []
    async with asyncio.timeout(30):
        async for frame in duplex.source:
            frames.append(frame)
            if frame.type == last:
                break
    return frames


def kinds(frames):
    return [frame.type for frame in frames]


def real(*replies, **options):
    loop = create_conversation_loop(agent=scripted(*replies, **options))
    return loop, create_conversation_duplex(loop)


class Adapter:
    """A user's own duplex. It answers each END unless it is `busy`, returns PINGs, and is silent about a cancel."""

    def __init__(self, busy=False):
        self.got, self.out, self.busy = [], asyncio.Queue(), busy
        self.sink, self.source = SimpleNamespace(write=self.write), self.frames()

    async def write(self, frame):
        self.got.append(frame)
        answers = {"PING": [frame], "END": [] if self.busy else request("reply")}
        for answer in answers.get(frame.type, []):
            self.out.put_nowait(answer)

    async def frames(self):
        while isinstance(item := await self.out.get(), Frame):
            yield item
        raise item


async def test_a_turn_as_frames():
    def mark():
        return ToolResult("ok", {"seen": True})

    _, duplex = real([Reasoning("Hm"), call("mark")], ["Do", "ne"], tools=[mark])
    await write(duplex, *request("Go"))
    frames = await read(duplex)
    assert kinds(frames) == ["START", "REASONING", "TOOL_CALL", "STATE", "TOOL_RESULT", "TEXT", "TEXT", "END"]
    assert (frames[-1].reason, frames[-1].content["text"]) == ("done", "Done")


async def test_errors_are_frames_and_the_duplex_goes_on():
    loop, duplex = real(ModelError("Overloaded"))
    for frames, cause in ((request("Go"), "Overloaded"), (request(" "), "empty"), ([START, END], "no user text")):
        await write(duplex, *frames)
        _, error, end = await read(duplex)
        assert (cause in error.content["message"], end.reason) == (True, "error")
    await write(duplex, Frame("RESUME"))
    await read(duplex)
    assert said(loop.get_messages()) == [("user", "Go"), ("assistant", "Done")]


@pytest.mark.parametrize("frames", [request("Go"), [text("Go")]])
@pytest.mark.parametrize(("preserve", "second"), [(True, "Be brief."), (False, "Own.")])
async def test_the_wrappers_prompt_reaches_the_model_and_not_the_source(frames, preserve, second):
    requests = []
    _, inner = real(system_prompt="Own.", requests=requests)
    duplex = create_system_prompt_wrapper(inner, system_prompt="Be brief.", preserve_system=preserve)
    for _ in range(2):
        await write(duplex, *frames)
        assert "Be brief." not in repr(await read(duplex))
    prompts = [[m.content for m in each.messages if m.role == "system"] for each in requests]
    assert prompts == [["Be brief."], [second]]


async def test_without_a_prompt_or_an_end_nothing_is_added():
    inner, turns = Adapter(), []
    counted = create_turn_taking_wrapper(inner, max_turns=1, end_on_max=False, on_turn=turns.append)
    duplex = create_system_prompt_wrapper(counted)
    for words in "ab":
        await write(duplex, *request(words))
        assert await read(duplex) == request("reply")
    assert (inner.got, turns) == (request("a") + request("b"), [1, 2])
    with pytest.raises(InputError, match="at least 1"):
        create_turn_taking_wrapper(inner, max_turns=0)


async def test_the_default_limit_is_twenty_and_a_new_wrapper_gives_twenty_more():
    loop, inner = real()
    for total in (20, 40):
        duplex = create_turn_taking_wrapper(inner)
        await write(duplex, *request("Go") * 21)
        ends = [frame.reason for frame in await read(duplex, None) if frame.type == "END"]
        assert (ends, loop.get_analytics().turn_count) == (["done"] * 20 + ["max_turns"], total)


@pytest.mark.parametrize("how", ["cancel", "abort", "signal"])
async def test_an_interrupt_stops_the_turn_and_the_duplex_stays_usable(how):
    stall, signal, reasons = Stall(), asyncio.Event(), []
    loop, inner = real(stall)
    duplex = create_interrupt_handler(inner, on_interrupt=reasons.append, interrupt_signal=signal)
    await write(duplex, *request("Go"), *request("Queued"))
    await stall.reached.wait()
    signal.set() if how == "signal" else await write(duplex, Frame(how.upper()))
    assert kinds(await read(duplex, "INTERRUPTED")) == ["START", "INTERRUPTED"]
    await write(duplex, *request("Again"))
    assert kinds(await read(duplex)) == ["START", "TEXT", "END"]
    assert (reasons, signal.is_set()) == ([how], False)
    assert [message.content for message in loop.get_messages()] == ["Go", "Again", "Done"]


async def test_a_tool_can_stop_its_own_turn():
    async def halt():
        await write(duplex, CANCEL)

    loop, duplex = real(call("halt"), tools=[halt])
    await write(duplex, *request("Go"))
    assert "END" not in kinds(await read(duplex, "INTERRUPTED"))
    assert loop.get_messages()[-1].role == "tool"


@pytest.mark.parametrize(("grace", "cleanup", "cleaned"), [(60_000, 0.01, [True]), (10, 600, [])])
async def test_work_gets_the_grace_period_and_is_then_forced(grace, cleanup, cleaned):
    stall, done = Stall(), []

    async def tidy():
        try:
            await stall()
        finally:
            await asyncio.sleep(cleanup)
            done.append(True)

    duplex = create_interrupt_handler(real(call("tidy"), tools=[tidy])[1], grace_period_ms=grace)
    await write(duplex, *request("Go"))
    await stall.reached.wait()
    await write(duplex, CANCEL)
    assert (kinds(await read(duplex, "INTERRUPTED"))[-1], done) == ("INTERRUPTED", cleaned)


@pytest.mark.parametrize(("answer", "grace"), [(END, 60_000), (Frame("INTERRUPTED"), 60_000), (None, 10)])
async def test_your_own_duplex_gets_the_grace_period_too(answer, grace):
    inner = Adapter(busy=True)
    duplex = create_interrupt_handler(inner, grace_period_ms=grace)
    await write(duplex, *request("Go"))
    cancelling = asyncio.create_task(write(duplex, CANCEL))
    await until(lambda: "CANCEL" in kinds(inner.got))
    if answer:
        inner.out.put_nowait(answer)
    await cancelling
    await write(duplex, PING)
    assert kinds(await read(duplex, "PING")) == ["END"] * (answer == END) + ["INTERRUPTED", "PING"]
    assert ("ABORT" in kinds(inner.got)) == (answer is None)


@pytest.mark.parametrize("wrap", [create_system_prompt_wrapper, create_turn_taking_wrapper, create_interrupt_handler])
async def test_an_inner_error_passes_through_unchanged(wrap):
    inner, error = Adapter(), ConnectionError("gone")
    inner.out.put_nowait(error)
    with pytest.raises(ConnectionError) as caught:
        await read(wrap(inner))
    assert caught.value is error


ORDERS = list(itertools.permutations(["system", "turns", "interrupt"]))


def wrapped(inner, order, limit, turns):
    wrappers = {
        "system": partial(create_system_prompt_wrapper, system_prompt="Be brief."),
        "turns": partial(create_turn_taking_wrapper, max_turns=limit, on_turn=turns.append),
        "interrupt": create_interrupt_handler,
    }
    for name in order:
        inner = wrappers[name](inner)
    return inner


@pytest.mark.parametrize("order", ORDERS)
async def test_a_cancelled_turn_counts_and_the_last_reply_still_comes_out(order):
    inner = Adapter(busy=True)
    duplex = wrapped(inner, order, 2, [])
    await write(duplex, *request("a"), CANCEL)
    inner.busy = False
    await write(duplex, *request("b"))
    assert kinds(await read(duplex, None)) == ["INTERRUPTED", "START", "TEXT", "END", "END"]


@pytest.mark.parametrize("order", ORDERS)
async def test_cancelling_the_last_turn_ends_the_source(order):
    duplex = wrapped(Adapter(busy=True), order, 1, [])
    await write(duplex, *request("a"), CANCEL)
    assert [frame.reason for frame in await read(duplex, None)] == ["cancel", "max_turns"]


async def settle():
    for _ in range(12):
        await asyncio.sleep(0)


async def play(duplex, script):
    """Write frames, with None for a pause, while reading. Gives what came out and whether the source ended."""
    out = []

    async def collect():
        async for frame in duplex.source:
            out.append(frame)

    reader = asyncio.create_task(collect())
    for frame in [*script, None]:
        await (duplex.sink.write(frame) if frame else settle())
    ended = reader.done()
    reader.cancel()
    with suppress(asyncio.CancelledError):
        await reader
    return out, ended


ODD = [START, END, CANCEL, ABORT, PING, Frame("RESUME"), text("x"), Frame("TEXT", {"role": "assistant"}), None]
scripts = st.lists(st.sampled_from([request("x")] * 3 + [[frame] for frame in ODD]), max_size=8).map(
    lambda pieces: list(itertools.chain(*pieces))
)


@settings(max_examples=500)
@given(st.sampled_from(ORDERS), scripts)
def test_any_order_of_wrappers_is_transparent_to_your_own_duplex(order, script):
    async def check():
        inner, turns = Adapter(), []
        out, ended = await play(wrapped(inner, order, 99, turns), script)
        sent = [frame for frame in script if frame]
        expected = [f for frame in sent for f in ([frame, SYSTEM] if frame is START else [frame])]
        assert [CANCEL if frame.type == "CANCEL" else frame for frame in inner.got] == [
            CANCEL if frame is ABORT else frame for frame in expected
        ]
        answers = {"PING": ["PING"], "END": kinds(request("")), "CANCEL": ["INTERRUPTED"], "ABORT": ["INTERRUPTED"]}
        assert kinds(out) == [kind for frame in sent for kind in answers.get(frame.type, [])]
        assert (turns, ended) == (list(range(1, sent.count(text("x")) + 1)), False)

    asyncio.run(check())


@settings(max_examples=500)
@given(st.sampled_from(ORDERS), scripts, st.integers(1, 4))
def test_any_order_of_wrappers_keeps_its_promises_over_the_real_duplex(order, script, limit):
    async def slow(_):
        yield "a"
        await asyncio.sleep(0)
        yield "b"

    async def check():
        requests, turns = [], []
        loop, inner = real(*[slow] * 20, requests=requests)
        out, ended = await play(wrapped(inner, order, limit, turns), [*script, END, None, None])
        sent = script.count(text("x"))
        assert turns == list(range(1, min(sent, limit) + 1))
        assert ended == (sent >= limit)
        assert [frame for frame in out if frame.reason == "max_turns"] == out[-1:] * ended
        assert all(each.system_prompt == "Be brief." for each in requests)
        assert loop.get_analytics().turn_count <= len(turns)
        if not (stops := script.count(CANCEL) + script.count(ABORT)):
            assert loop.get_analytics().turn_count == len(turns)
            assert kinds(out).count("TEXT") == 2 * len(turns)
        assert ended or kinds(out).count("INTERRUPTED") == stops
        replying = False
        for kind in kinds(out[: len(out) - ended]):
            assert kind == "INTERRUPTED" or replying == (kind != "START")
            replying = kind not in ("END", "INTERRUPTED")
        assert not replying

    asyncio.run(check())
