"""kill -9 at seeded random points. WORKBENCH_TEST_KILLS sets how many there are of each kind."""

import asyncio
import json
import os
import random
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.debugging import Shop, said
from tests.support.storage import begin, dump
from tests.support.terminal import cli, start
from workbench import create_conversation_loop, open_store
from workbench.debugger.files import import_files

each_kill = pytest.mark.parametrize("seed", range(int(os.environ.get("WORKBENCH_TEST_KILLS", "1"))))

AGENT = """
import asyncio
from workbench import ToolCall, ToolContext, create_agent, function_model

async def count(ctx: ToolContext, text: str) -> str:
    await ctx.update_context({"last": text, "padding": text * 500})
    return text

async def script(request):
    last = request.messages[-1]
    return ToolCall("count", {"text": last.content}) if last.role == "user" else f"re: {last.content}"

agent = create_agent(name="a", model=function_model(script), tools=[count])
"""
RUN = f"""{AGENT}
from workbench import create_conversation_loop, open_store

async def main():
    session = open_store().create_session()
    report = lambda progress: progress.step and print(progress.step.number, flush=True)
    loop = create_conversation_loop(agent=agent, handlers=session.handlers, on_progress=report)
    for turn in range(10**6):
        await loop.send_message(str(turn))

asyncio.run(main())
"""
STREAM = """
import asyncio
from workbench import create_agent, create_conversation_loop, function_model, open_store
from workbench.core.deltas import Delta

agent = create_agent(name="a", model=function_model(str))

async def stream(view, emit):
    for number in range(10**6):
        await emit(Delta("text", f"{number} "))
        await asyncio.sleep(0.02)
        if number >= 50:
            print(number, flush=True)

agent.call_model = stream
asyncio.run(create_conversation_loop(agent=agent, handlers=open_store().create_session().handlers).send_message("hi"))
"""
IMPORT = """
import pathlib, sys
from workbench import open_store
from workbench.debugger.files import import_files
import_files(open_store(), [pathlib.Path(sys.argv[1])], on_progress=lambda _, done, __: print(done, flush=True))
input()
"""
MIGRATE = """
import sys
from workbench import open_store
for number in range(10**6):
    open_store(f"{sys.argv[1]}/{number}.new").close()
    print(number, flush=True)
"""


def killed(process, seed, within, victim=lambda process: process):
    """Kill at a random time after the first acknowledgement, and return all that were made."""
    with process:
        first = process.stdout.readline()
        time.sleep(random.Random(seed).uniform(0, within))
        children = psutil.Process(process.pid).children(recursive=True)
        victim(psutil.Process(process.pid)).kill()
        assert first
        if process.stdin:
            process.stdin.close()
        acknowledged = (first + process.stdout.read()).split("\n")[:-1]
    while any(alive(child) for child in children):
        time.sleep(0.02)
    return acknowledged


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def script(source, *args):
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", source, *args], stdin=pipe, stdout=pipe, text=True)


def continued(store):
    """The only session, once it has been checked and has taken another turn."""
    dump(store.path)
    (info,) = store.sessions()
    session = store.open_session(info.ref)
    head, view = session.head, session.view()
    assert (session.state(), session.totals()) == (view.state, view.totals)
    loop = create_conversation_loop(agent=Shop().agent, handlers=session.handlers)
    assert asyncio.run(loop.send_message("more")).content == "re: more"
    return session, head


@each_kill
def test_a_killed_run_keeps_every_step_that_it_reported(seed):
    acknowledged = killed(script(RUN), seed, 0.3)
    with open_store() as store:
        assert continued(store)[1] >= int(acknowledged[-1])


@each_kill
@pytest.mark.parametrize("victim", [lambda cli: cli, lambda cli: cli.children()[0]], ids=["command", "worker"])
def test_a_killed_command_or_worker_keeps_every_reply_and_leaves_no_process(tmp_path, seed, victim):
    (tmp_path / "agent.py").write_text(AGENT)
    process = start("run", tmp_path / "agent.py", stderr=subprocess.DEVNULL)
    process.stdin.write("".join(f"{turn}\n" for turn in range(150)))
    process.stdin.flush()
    replies = killed(process, seed, 0.3, victim)
    with open_store() as store:
        assert set(replies) <= set(said(continued(store)[0]))


@each_kill
def test_a_killed_stream_loses_at_most_its_last_second(seed):
    last = int(killed(script(STREAM), seed, 0.3)[-1])
    with open_store() as store:
        session, head = continued(store)
        reply = session.step(head)
    assert reply.finish == "interrupted" and int(reply.message.content.split()[-1]) >= last - 50


@each_kill
def test_a_killed_stream_is_shown_as_interrupted(seed):
    killed(script(STREAM), seed, 0.3)
    ref = cli("sessions", "--json").json[0]["ref"]
    assert "[interrupted] 0 1 2 " in cli("show", ref).out
    assert cli("show", ref, "--json").json[-1]["finish"] == "interrupted"
    assert " · interrupted\n" in cli("export", ref, "--format", "markdown").out


@each_kill
def test_a_killed_import_keeps_what_it_reported_and_importing_again_completes_it(tmp_path, seed):
    lengths = [2, *[2500, 2, 40] * 2]
    roles = ("user", "assistant")
    talks = [[{"role": roles[n % 2], "content": f"{t} {n}"} for n in range(size)] for t, size in enumerate(lengths)]
    (file := tmp_path / "talks.jsonl").write_text("\n".join(json.dumps({"messages": talk}) for talk in talks))
    done = int(killed(script(IMPORT, file), seed, 0.3)[-1])
    with open_store() as store:
        dump(store.path)
        stored = {info.title: len(store.open_session(info.ref).messages()) for info in store.sessions()}
        assert [stored[f"{talk} 0"] for talk in range(done)] == lengths[:done]
        sessions = [store.open_session(each.ref) for each in import_files(store, [file]).sessions]
        assert [len(session.messages()) for session in sessions] == lengths
        assert [info.forks for info in store.sessions()] == [1] * len(lengths)
        assert len(store.search("2499")) == 2


@each_kill
def test_a_killed_migration_is_made_again(tmp_path, seed):
    done = int(killed(script(MIGRATE, tmp_path), seed, 0.1)[-1])
    for path in (tmp_path / f"{number}.new" for number in (done, done + 1)):
        with open_store(path) as store:
            begin(store)
            assert continued(store)[1] == 0
