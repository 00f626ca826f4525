"""Running an agent in a real worker process."""

from contextlib import closing, suppress

import psutil

from workbench import create_conversation_loop
from workbench.agent.launch import Launch
from workbench.agent.worker.remote import WorkerAgent


def worker(target, log=None, **options):
    """An agent that is not started yet, as a context manager. What it prints is added to the list `log`."""
    return closing(WorkerAgent(Launch.of(str(target)), log=([] if log is None else log).append, **options))


async def ask(agent, text="Go"):
    return (await create_conversation_loop(agent=agent).send_message(text)).content


def running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def running_children():
    """A child may end between being listed and being asked for its status."""
    return {child for child in psutil.Process().children(recursive=True) if running(child.pid)}
