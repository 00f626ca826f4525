"""An agent for the worker's tests. The user's message names the tool to call, and the reply is its result."""

import asyncio
import ctypes
import os
import resource
import subprocess
import sys
import time

from workbench import AgentHooks, ModelError, ToolCall, ToolContext, create_agent, define_tool, function_model

SLEEPER = [sys.executable, "-c", "import time; time.sleep(600)"]


async def count(ctx: ToolContext):
    await ctx.update_context({"count": ctx.context["count"] + 1})
    return ctx.context["count"]


async def spoil(ctx: ToolContext):
    await ctx.update_context({"count": -1})


def stuck():
    print("waiting", subprocess.Popen(SLEEPER).pid)
    time.sleep(600)


async def blocked():
    stuck()


async def waits():
    print("waiting")
    await asyncio.sleep(600)


def spins():
    print("waiting", subprocess.Popen(SLEEPER).pid)
    sum(range(10**15))


def exits():
    sys.exit(4)


def vanishes():
    if not (child := os.fork()):
        time.sleep(600)
    print("waiting", child)
    os._exit(7)


def crashes():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def floods():
    os.write(1, b"\xff not text\n")
    print(("x" * 99 + "\n") * 20_000, "y" * 100_000, "\nlast line")
    return "z" * 5_000_000


def odd():
    return {"when": object()}


def on_context_update(new, previous):
    print("saved", previous["count"], new["count"])
    if new["count"] < 0:
        raise ValueError("A count cannot be negative")


def script(request):
    last = request.messages[-1]
    if last.role == "tool":
        return last.content[:300]
    if last.content == "overload":
        raise ModelError("Too many", code="rate_limit")
    if last.content == "recall":
        return [f"{message.content} " for message in request.messages if message.role == "user"]
    return ToolCall(name=last.content)


timed = [define_tool(tool, name=f"{tool.__name__}_briefly", timeout=0.2) for tool in (stuck, blocked)]
agent = create_agent(
    name="worker",
    model=function_model(script),
    tools=[count, spoil, stuck, blocked, waits, spins, exits, vanishes, crashes, floods, odd, *timed],
    context={"count": 0},
    hooks=AgentHooks(before_respond=lambda _: {"loaded": True}, on_context_update=on_context_update),
)
