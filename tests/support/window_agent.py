"""The agent of the window's tests. `put {"path": "a", "value": 1}; book {}` makes those calls; other text is echoed."""

import asyncio
import json
import os
from pathlib import Path

from workbench import ToolCall, ToolContext, create_agent, define_tool, function_model

PREFIX = "re"


def ran(name):
    with Path(__file__).with_name("ran.txt").open("a") as file:
        file.write(f"{name}\n")


async def put(ctx: ToolContext, path: str, value: object) -> str:
    ran("put")
    await ctx.update_context({path: value})
    return "stored"


def get(ctx: ToolContext, key: str) -> dict:
    ran("get")
    return {key: ctx.context.get(key)}


@define_tool(side_effects=True)
def book() -> str:
    ran("book")
    print("Booked <b>it</b>")
    return "booked"


async def wait() -> str:
    ran("wait")
    while not Path(__file__).with_name("proceed").exists():
        await asyncio.sleep(0.01)
    return "waited"


def fail() -> str:
    raise RuntimeError("out of stock")


def crash() -> str:
    os._exit(3)


def script(request):
    last = request.messages[-1]
    if last.content == "break":
        raise ValueError("the script broke")
    if last.role == "tool" or "{" not in last.content:
        return f"{PREFIX}: {last.content}"
    calls = [call.strip().partition(" ") for call in last.content.split(";")]
    return [ToolCall(name, json.loads(args)) for name, _, args in calls]


agent = create_agent(
    name="shop",
    model=function_model(script),
    system_prompt="Keep shop.",
    tools=[put, get, book, wait, fail, crash],
    context={"tenant": "t1", "count": 1, "cart": {"open": True, "items": ["tea"]}},
)
