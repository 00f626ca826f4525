"""A planner that asks two sub-agents at once. Each calls a tool that writes `booked`, and then streams its answer.

While a file named `hold` is beside this one, the answers stop halfway. For the city "Both", the two tools overlap.
"""

import asyncio
from pathlib import Path

from workbench import ToolCall, ToolContext, create_agent, function_model

both_have_written = asyncio.Barrier(2)


def specialist(name, found):
    async def search(ctx: ToolContext, city: str) -> str:
        await ctx.update_context({"booked": name})
        if city == "Both":
            await both_have_written.wait()
        return f"{found} in {city}"

    async def script(request):
        last = request.messages[-1]
        if last.role == "user":
            yield ToolCall("search", {"city": last.content})
            return
        yield f"I found {last.content}. "
        while Path(__file__).with_name("hold").exists():
            await asyncio.sleep(0.01)
        yield "It is booked."

    return create_agent(name=name, model=function_model(script), system_prompt=f"Book {name}.", tools=[search])


def plan(request):
    last = request.messages[-1]
    if last.role == "user":
        return [ToolCall(name, {"input": last.content}) for name in ("flights", "hotels")]
    return "Plan: " + " ".join(message.content for message in request.messages[-2:])


agent = create_agent(
    name="planner",
    model=function_model(plan),
    system_prompt="Plan trips.",
    tools=[specialist("flights", "a seat").as_tool(), specialist("hotels", "a room").as_tool()],
    parallel_tools=True,
    context={"booked": ""},
)
