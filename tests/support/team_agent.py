"""A lead with sub-agents, to be copied to a folder. A message is a JSON list of [tool, arguments] to call at once."""

import asyncio
import json
from collections import defaultdict
from pathlib import Path

from workbench import ModelError, ToolCall, ToolContext, create_agent, define_tool, function_model

arrived = defaultdict(list)


def note(what):
    with Path(__file__).with_name("ran.txt").open("a") as file:
        file.write(f"{what}\n")


def script(request):
    note("model")
    last = request.messages[-1]
    if last.role == "tool":
        return "re: " + " ".join(sorted(message.content for message in request.messages if message.role == "tool"))
    if last.content == "break":
        raise ModelError("the script broke")
    if not last.content.startswith("["):
        return f"re: {last.content}"
    return [ToolCall(name, args) for name, args in json.loads(last.content)]


async def put(ctx: ToolContext, path: str, value: object) -> str:
    note("put")
    await ctx.update_context({path: value})
    return "stored"


async def meet(ctx: ToolContext, place: str, write: str = "") -> str:
    """Ends only once another call is at the same place."""
    arrived[place].append(ctx)
    while len(arrived[place]) % 2:
        await asyncio.sleep(0.001)
    if write:
        await ctx.update_context({write: len(arrived[place]) + arrived[place].index(ctx)})
    await asyncio.sleep(0.02)
    return "met"


@define_tool(side_effects=True)
def book() -> str:
    note("book")
    return "booked"


def use(ctx: ToolContext) -> str:
    return f"{ctx.deps.secret} {ctx.deps.number}"


class Connection:
    made = 0

    def __init__(self):
        Connection.made += 1
        self.secret, self.number = "open", Connection.made


def member(name, *tools, **options):
    tools = [put, meet, book, use, *tools]
    return create_agent(
        name=name, model=function_model(script), system_prompt=f"You are {name}", tools=tools, **options
    )


clerk = member("clerk", max_retries=0)
helper = member("helper", clerk.as_tool(), context={"count": -1, "helper_notes": []}, max_retries=0)


async def ask(ctx: ToolContext, input: str) -> str:
    note("ask")
    response = await helper.respond(input)
    return f"{response.content} count={ctx.context['count']}"


def ask_blocking(input: str) -> str:
    return asyncio.run(helper.respond(input)).content


agent = member(
    "lead",
    helper.as_tool(),
    clerk.as_tool(),
    ask,
    ask_blocking,
    context={"count": 0},
    parallel_tools=True,
    deps=Connection,
)
