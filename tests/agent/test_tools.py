import asyncio
import datetime
import sys
import threading
from functools import partial
from typing import Literal

import pydantic
import pytest

from tests.support.scripts import call, results, scripted, steps_of
from workbench import (
    Image,
    InputError,
    StateError,
    ToolContext,
    ToolResult,
    create_conversation_loop,
    define_tool,
)


class Parcel(pydantic.BaseModel):
    kilos: float


def ship(ctx: "ToolContext", parcel: Parcel, day: datetime.date, speed: Literal["slow", "fast"] = "slow"):
    """Send a parcel.

    Args:
        day: When it leaves.
    """
    return {"kilos": parcel.kilos, "weekday": day.isoweekday(), "speed": speed}


async def run(tool, *, context=None, **args):
    tool = define_tool(tool, name="tool")
    loop = create_conversation_loop(agent=scripted(call("tool", **args), tools=[tool], context=context))
    assert (await loop.send_message("Go")).content == "Done"
    return loop, results(loop)[0]


def test_the_schema_comes_from_hints_and_docstring():
    spec = define_tool(ship).spec
    assert (spec.name, spec.description, spec.parameters["required"]) == ("ship", "Send a parcel.", ["parcel", "day"])
    assert spec.parameters["properties"]["day"] == {
        "type": "string",
        "format": "date",
        "description": "When it leaves.",
    }
    assert list(spec.parameters["properties"]) == ["parcel", "day", "speed"]
    renamed = define_tool(name="post")(define_tool(ship, description="Post it.", side_effects=True)).spec
    assert (renamed.name, renamed.description, renamed.side_effects) == ("post", "Post it.", True)
    assert renamed.parameters == spec.parameters


async def test_arguments_arrive_as_their_types():
    _, result = await run(ship, parcel={"kilos": 2}, day="2031-05-05")
    assert result.text == '{"kilos": 2.0, "weekday": 1, "speed": "slow"}'


async def test_what_is_wrong_with_the_arguments_goes_back_to_the_model():
    _, result = await run(ship, parcel={"kilos": "heavy"}, speed="warp", colour="red")
    assert result.is_error
    assert all(f"{name}: " in result.text for name in ("parcel.kilos", "day", "speed", "colour"))


async def test_bound_arguments_are_hidden_from_the_model():
    def look_up(sku: str, database: threading.Event, shop: str):
        return f"{sku} in {shop}"

    tool = partial(look_up, database=threading.Event(), shop="ours")
    assert (await run(tool, sku="tea"))[1].text == "tea in ours"
    assert (await run(tool, sku="tea", shop="theirs"))[1].is_error


def test_a_tool_that_cannot_be_is_refused():
    def odd(lock: threading.Event):
        pass

    for make, cause in [
        (lambda: define_tool(odd), "Cannot make a tool of odd"),
        (lambda: define_tool("ship"), "A tool is a function"),
        (lambda: define_tool(ship, timeout=0), "positive"),
        (lambda: scripted(tools=[ship, ship]), "Two tools are named ship"),
    ]:
        with pytest.raises(InputError, match=cause):
            make()


def mutates(ctx: ToolContext):
    ctx.context["cart"].append("x")


def forgets_to_await(ctx: ToolContext):
    ctx.update_context({"cart": 1})


async def cancels_itself():
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("tool", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(2), "SystemExit: 2"),
        (lambda: next(iter(())), "StopIteration"),
        (lambda: ToolResult({"a": object()}, {"cart": 1}), "result.a is of type object"),
        (lambda: ToolResult("ok", {"cart": 1, "sum.net": float("nan")}), "sum.net is nan"),
        (mutates, "read-only"),
        (forgets_to_await, "return ToolResult"),
        (cancels_itself, "CancelledError"),
    ],
)
async def test_a_failure_is_a_result_and_changes_nothing(tool, cause):
    loop, result = await run(tool, context={"cart": []})
    assert (result.is_error, loop.get_state()) == (True, {"cart": []})
    assert cause in result.text


async def test_a_failed_calls_writes_stay_and_its_traceback_is_the_users():
    async def halfway(ctx: ToolContext):
        await ctx.update_context({"paid": True})
        raise KeyError(ctx.context["paid"])

    loop, result = await run(halfway)
    traceback = steps_of(loop, "tool_result")[0].traceback
    assert (result.text, loop.get_state()) == ("KeyError: True", {"paid": True})
    assert (traceback.count("File "), "in halfway" in traceback) == (1, True)


async def test_a_timeout_is_an_error_result():
    release = threading.Event()
    for stuck in (lambda: release.wait(), lambda: asyncio.Event().wait()):
        assert (await run(define_tool(stuck, timeout=0.02)))[1].text == "tool timed out after 0.02 s"
    release.set()


async def test_a_tool_cannot_write_once_it_has_ended():
    kept = []

    async def leak(ctx: ToolContext):
        kept.append(ctx)

    loop, _ = await run(leak)
    with pytest.raises(StateError, match="has ended"):
        await kept[0].update_context({"late": 1})
    assert loop.get_state() == {}


async def test_an_image_is_a_result_and_an_unknown_tool_an_error():
    image = Image("data:image/png;base64,aGk=")
    loop = create_conversation_loop(
        agent=scripted([call("draw"), call("paint")], tools=[define_tool(lambda: image, name="draw")])
    )
    await loop.send_message("Go")
    assert loop.get_messages()[2].parts[1] == image
    assert results(loop)[1].text == "There is no tool named paint. Tools: draw"
