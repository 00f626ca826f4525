import json

from tests.support.debugging import LAUNCH, Harness, numbers, put
from workbench.agent.launch import Launch
from workbench.debugger import forks
from workbench.debugger.files import Pasted, import_files


def imported(store, *calls, launch=LAUNCH):
    made = [{"id": f"c{n}", "function": {"name": name, "arguments": "{}"}} for n, name in enumerate(calls)]
    messages = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Hello", "tool_calls": made}]
    tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in set(calls)]
    report = import_files(store, [Pasted(json.dumps({"messages": messages, "tools": tools}).encode())])
    session = store.open_session(report.sessions[0].ref)
    session.launch = launch.encode()
    return session


async def allow(harness, session):
    pause = await harness.pause(session)
    harness.gate(session).release(pause.run())
    return pause.cause


async def test_in_an_import_each_tool_asks_before_its_first_run(store):
    harness, session = Harness(store), imported(store)
    turn = harness.send(session, f"{put('a', 1)}; {put('b', 2)}")
    assert (await allow(harness, session), harness.shop.ran) == ("permission", [])
    assert ((await turn).reason, harness.shop.ran) == ("done", ["put", "put"])


async def test_a_tool_with_side_effects_asks_each_time_though_the_import_does_not_mark_it(store):
    harness, session = Harness(store), imported(store, "book", "book")
    turn = harness.go_on(session)
    await allow(harness, session)
    pause = await harness.pause(session)
    assert (harness.shop.ran, "side effects" in pause.reason) == (["book"], True)
    harness.gate(session).release(pause.answer_tool("skipped"))
    assert (await turn)[0].text == "re: skipped"


async def test_on_a_fork_side_effects_need_an_answer_or_an_allowance(store):
    harness = Harness(store, interactive=False)
    session = await harness.branch("book {}")
    branch = forks.before(session, numbers(session, "tool_started")[0])
    (refused,) = await harness.go_on(branch)
    assert ("--allow-tool book" in str(refused.error), harness.shop.ran) == (True, ["book"])
    await Harness(store, harness.shop, interactive=False, allowed_tools=["book"]).go_on(branch)
    assert harness.shop.ran == ["book", "book"]


async def test_with_only_a_model_an_imported_tool_is_answered_by_hand(store):
    harness, session = Harness(store), imported(store, "weather", launch=Launch(model="any/model"))
    turn = harness.go_on(session)
    pause = await harness.pause(session)
    harness.gate(session).release(pause.answer_tool("4 °C"))
    assert (pause.cause, (await turn)[0].text) == ("no_tool", "re: 4 °C")
