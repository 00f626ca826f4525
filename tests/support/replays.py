"""Recordings and replays of the shop agent, and the refund example's corrected branch."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

from workbench.resources.examples import refund

from tests.support.debugging import LAUNCH, Harness, Shop
from workbench import function_model
from workbench.agent.launch import Launch
from workbench.core.messages import Message, Text, ToolCall
from workbench.core.steps import ModelReplied, Usage
from workbench.debugger.debugger import Debugger
from workbench.debugger.edits import Edit
from workbench.debugger.files import Pasted, import_files
from workbench.debugger.replay.plan import Plan
from workbench.debugger.replay.replay import Replay

BUG = 'FEE_PCT["sealed" if condition == "sealed" else "damaged"]'


def replaying(store, recording, shop=None, *, interactive=False, allowed_tools=(), **plan):
    """A replay against a shop; with none, it has no agent."""
    harness = Harness(store, shop, interactive=interactive, allowed_tools=allowed_tools)
    return Replay(harness.debugger, recording, Plan(launch=LAUNCH if shop else Launch(), **plan))


async def replayed(store, recording, shop=None, **plan):
    return await replaying(store, recording, shop, **plan).run()


async def paused(replay):
    async with asyncio.timeout(20):
        while not replay.gate.pause:
            await asyncio.sleep(0)
    return replay.gate.pause


def changed(name, function, **options):
    """A shop in which one tool has another body."""
    shop = Shop(**options)
    shop.agent.tools[name] = replace(shop.agent.tools[name], function=function)
    return shop


def saying(*answers, **options):
    """A shop whose model gives these answers in turn."""
    left = iter(answers)
    return Shop(model=function_model(lambda _: next(left)), **options)


class Priced:
    """A model that echoes, at a price."""

    name = "priced"

    def __init__(self, cost):
        self.cost, self.requests = cost, []

    async def reply(self, request, emit):
        self.requests.append(request)
        message = Message("assistant", (Text(f"re: {request.messages[-1].content}"),))
        return ModelReplied(message=message, cost=self.cost, usage=Usage(100, 40, 10, 4), model=self.name)


def imported(store, *messages):
    """Chat messages. Text is the user's, a list the assistant's calls, and an (id, text) pair a result."""

    def spelled(message):
        if isinstance(message, str):
            return {"role": "user", "content": message}
        if isinstance(message, tuple):
            return {"role": "tool", "tool_call_id": message[0], "content": message[1]}
        if isinstance(message, list):
            calls = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in message
            ]
            return {"role": "assistant", "tool_calls": calls}
        return message

    data = json.dumps([spelled(message) for message in messages]).encode()
    return store.open_session(import_files(store, [Pasted(data)]).sessions[0].ref)


def answer(text):
    return {"role": "assistant", "content": text}


def get(key, id=""):
    return ToolCall("get", {"key": key}, id)


def write_refund_agent(file, *, fixed):
    source = Path(refund.__file__).read_text(encoding="utf-8")
    assert BUG in source
    file.write_text(source.replace(BUG, "FEE_PCT[condition]") if fixed else source, encoding="utf-8")
    return file


async def corrected_refund(store):
    """The example's conversation, and its branch with the fee corrected by hand and the refund issued."""
    debugger = Debugger(store)
    try:
        first = await debugger.new_session(Launch.of("example"))
        for text in ("I want to return order A-1001", "It is opened", "How much do I get back?", "Go ahead"):
            await debugger.run(first).send(text)
        branch = await debugger.edit(first, Edit.setting([("refund.fee_pct", 15)]), 11)
        debugger.run(branch).gate.permissions.allowed = ["issue_refund"]
        await debugger.go_on(branch)
    finally:
        await debugger.aclose()
    return first, branch
