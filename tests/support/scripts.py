"""Scripted agents, and ways to look at what a loop did."""

import asyncio

from workbench import ToolCall, create_agent, function_model


def scripted(*replies, requests=None, **options):
    """An agent that gives these replies in turn and then "Done". A function is called, and an exception raised."""
    waiting = list(replies)

    def model(request):
        if requests is not None:
            requests.append(request)
        reply = waiting.pop(0) if waiting else "Done"
        if isinstance(reply, Exception):
            raise reply
        return reply(request) if callable(reply) else reply

    return create_agent(name="test", model=function_model(model), **options)


def call(name, /, **args):
    return ToolCall(name=name, args=args)


def said(messages):
    return [(message.role, message.content) for message in messages]


def steps_of(loop, kind):
    return [step for step in loop.get_view().steps() if step.kind == kind]


def results(loop):
    return [message.result for message in loop.get_messages() if message.role == "tool"]


def refuse(*_):
    raise OSError("the database is down")


class Stall:
    """Awaited by a tool, model or handler to hang until it is cancelled."""

    def __init__(self):
        self.reached = asyncio.Event()

    async def __call__(self, *_):
        self.reached.set()
        await asyncio.Event().wait()

    async def stop(self, turn):
        task = asyncio.create_task(turn)
        await asyncio.wait_for(self.reached.wait(), 60)
        await stop(task)


async def stop(task):
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)
