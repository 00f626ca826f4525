"""Telling conversations apart, and their state."""

import asyncio

import pytest

from tests.support.model_server import Call, Reply
from tests.support.recording_rig import Chat, kinds, recording, said
from workbench.core.errors import InputError
from workbench.debugger.edits import Edit, edit_stored


def echo(body):
    return f"re {body['messages'][-1]['content']}"


async def test_a_servers_conversations_are_separate_sessions(model_server):
    model_server.answer = lambda body: Reply(echo(body), delay=0.02)
    async with recording(model_server.url) as rig:

        async def talk(system, first, second):
            await rig.post(first, system=system)
            await rig.post(first, f"re {first}", second, system=system)

        await asyncio.gather(talk("S", "hi", "a"), talk("S", "hi", "b"), talk("T", "hi", "c"), talk("S", "yo", "d"))
        assert sorted((s[0], s[1], s[3], len(s)) for s in map(said, rig.recorder.sessions)) == [
            ("S", "hi", "a", 5),
            ("S", "hi", "b", 5),
            ("S", "yo", "d", 5),
            ("T", "hi", "c", 5),
        ]


async def test_a_new_prompt_and_a_rewritten_history_are_steps_of_one_branch(model_server):
    model_server.answer = echo
    async with recording(model_server.url) as rig:
        await rig.post("a", system="S")
        await rig.post("a", "re a", "b", system="T")
        (session,) = rig.recorder.sessions
        assert (said(session), session.view().history.system_prompt) == (["S", "a", "re a", "b", "re b"], "T")
        await rig.http.post(rig.url("WORKBENCH_STATE_URL"), json={"n": 1})
        await rig.post("a", "re a", "c", system="T")
        assert said(session) == ["S", "a", "re a", "c", "re c"]
        await rig.post("summary", "re c", "d", system="T")
        assert said(session) == ["S", "summary", "re c", "d", "re d"]
        assert (len(session.session.branches()), len(rig.recorder.sessions), session.state()) == (1, 1, {"n": 1})


async def test_an_earlier_response_id_goes_back_and_an_unknown_one_is_noted(model_server):
    model_server.answer = lambda body: f"re {body['input']}"
    async with recording(model_server.url) as rig:

        async def ask(text, link=None):
            body = {"model": "m", "input": text, "previous_response_id": link}
            return (await rig.http.post(f"{rig.url()}/responses", json=body)).json()["id"]

        first = await ask("a")
        await ask("b", first)
        await ask("d", await ask("c", first))
        await ask("e", "resp_elsewhere")
        main, unknown = rig.recorder.sessions
        assert (said(main)[::2], main.totals().turns) == (["a", "c", "d"], 4)
        assert "resp_elsewhere" in unknown.step(1).text
    assert model_server.bodies[1]["previous_response_id"] == first


async def test_an_edit_follows_its_message_when_the_program_trims_the_history(model_server):
    model_server.answer = echo
    async with recording(model_server.url) as rig:
        await rig.post("a")
        with pytest.raises(InputError, match="is being held"):
            rig.recorder.edit_history(rig.branch, 1, "x")
        rig.break_at("before_model")
        asked = rig.post("a", "re a", "b")
        gate = await rig.paused()
        with pytest.raises(InputError, match="not a message"):
            rig.recorder.edit_history(rig.branch, 0, "x")
        rig.recorder.edit_history(rig.recorder.edit_history(rig.branch, 4, "B"), 3, None)
        rig.break_at()
        gate.release()
        await asked
        await rig.post("b", "re B", "c")
    sent = [[message["content"] for message in body["messages"]] for body in model_server.bodies]
    assert sent[1:] == [["a", "B"], ["B", "re B", "c"]]


async def test_reported_state_has_a_history_and_breakpoints_and_edits_come_back(model_server):
    model_server.queue("Hello.", "Again.")
    async with recording(model_server.url) as rig:
        url = rig.url("WORKBENCH_STATE_URL")
        await rig.http.post(url, json={"total": 1, "items": []})
        await rig.post("hi")
        (session,) = rig.recorder.sessions
        edit_stored(rig.store.open_session(session.ref), Edit.setting([("coupon", "X")]))
        rig.break_at("state", subject="total")
        reported = asyncio.create_task(rig.http.post(url, json={"total": 2, "items": ["a"]}))
        gate = await rig.paused()
        await rig.debugger.edit(session, Edit.setting([("total", 5)]))
        gate.release()
        await reported
        assert (await rig.http.get(url)).json() == {"total": 5, "items": ["a"], "coupon": "X"}
        assert [write.by for write in session.blame("total")] == ["user", "program", "program"]
        await rig.post("hi", "Hello.", "more")
        assert (len(rig.recorder.sessions), kinds(session)[-1], rig.problems) == (1, "model", [])
        for bad, cause in ((b"[1]", "object"), (b'{"x": NaN}', "x is nan"), (b"{", "Not valid JSON")):
            refused = await rig.http.post(url, content=bad)
            assert refused.status_code == 400 and cause in refused.text


async def test_state_can_name_its_conversation_by_a_tool_call(model_server):
    model_server.queue(Call("add", {"a": 1, "b": 1}, id="call_x"), "Other.")
    async with recording(model_server.url) as rig:
        agent = Chat(rig)
        agent.history.append({"role": "user", "content": "1+1?"})
        await agent.round()
        await rig.post("something else", system=agent.system)
        await rig.http.post(rig.url("WORKBENCH_STATE_URL"), params={"id": "call_x"}, json={"sum": 2})
        first, second = rig.recorder.sessions
        assert (first.blame("sum")[0].by, second.state()) == ("add", {})
        assert rig.debugger.activity(first) and not rig.debugger.activity(second)


@pytest.mark.parametrize("named", ["conv_1", {"id": "conv_1"}])
async def test_a_kept_conversation_is_followed_and_sent_in_full_once_edited(model_server, named):
    model_server.queue("A", "X", "B", "C")
    async with recording(model_server.url) as rig:

        def ask(text, conversation=named):
            body = {"model": "m", "input": text, "conversation": conversation}
            return asyncio.create_task(rig.http.post(f"{rig.url()}/responses", json=body))

        await ask("a")
        await ask("a", "conv_2")
        await ask("b")
        first, other = rig.recorder.sessions
        assert (said(first), said(other)) == (["a", "A", "b", "B"], ["a", "X"])
        rig.break_at("before_model")
        asked = ask("c")
        gate = await rig.paused()
        rig.recorder.edit_history(first, next(iter(first.steps(kinds=["user"]))).number, "edited")
        gate.release()
        await asked
    untouched, edited = model_server.bodies[2:]
    assert (untouched["conversation"], untouched["input"]) == (named, "b")
    assert [item["content"] for item in edited["input"][::2]] == ["edited", "b", "c"]
    assert "conversation" not in edited


async def test_a_call_to_a_listed_model_has_its_cost(model_server):
    model_server.queue("One.", "Two.")
    async with recording(model_server.url) as rig:
        await rig.post("a", model="gpt-4.1-mini")
        await rig.post("b", model="home-made")
        assert [session.totals().cost for session in rig.recorder.sessions] == [pytest.approx(1.2e-5), None]
