"""Record, pause and edit, and replay programs on the official SDKs."""

import json

import pytest

from tests.support.model_server import Call, Reply
from tests.support.recording_rig import KEY, Anthropic, Chained, Chat, Responses, kinds, recording, said
from workbench.core.messages import ToolCall
from workbench.recorder.playback import ReplayOptions

ADD = Call("add", {"a": 1, "b": 2})
programs = pytest.mark.parametrize("program", [Chat, Responses, Chained, Anthropic])
streams = pytest.mark.parametrize("stream", [False, True])


@programs
@streams
async def test_a_program_is_recorded_and_then_replayed_with_no_upstream(model_server, program, stream):
    model_server.queue(["Adding.", ADD], ["It is ", "3."], "Bye.")
    async with recording(model_server.url) as rig:
        agent = program(rig, stream=stream)
        assert [await agent.ask("1+2?"), await agent.ask("Thanks")] == ["It is 3.", "Bye."]
        (session,) = rig.recorder.sessions
        ref, recorded = session.ref, said(session)
        assert recorded == ["Be brief.", "1+2?", "Adding.", "3", "It is 3.", "Thanks", "Bye."]
        assert kinds(session).count("prompt") == 1
        assert (session.totals().input_tokens, session.session.info.format, rig.problems) == (30, "recorded", [])
    assert KEY in str(model_server.requests[0].headers)

    async with recording(model_server.url, replay=lambda store: ReplayOptions(store.open_session(ref))) as rig:
        agent = program(rig, stream=stream)
        assert [await agent.ask("1+2?"), await agent.ask("Thanks")] == ["It is 3.", "Bye."]
        assert (agent.ran, said(rig.branch), rig.recorder.difference) == ([ADD.args], recorded, None)
        assert {step.origin for step in rig.branch.steps(kinds=["assistant"])} == {"recorded"}
    assert len(model_server.requests) == 3


@programs
@streams
async def test_a_held_reply_and_its_call_are_edited_before_the_program_sees_them(model_server, program, stream):
    model_server.queue(["Adding.", ADD], "It is 42.")
    async with recording(model_server.url) as rig:
        rig.break_at("after_model", "before_tool", "after_tool")
        agent = program(rig, stream=stream)
        asked = agent.ask("1+2?")
        gate = await rig.paused()
        gate.release(gate.pause.answer_model("Summing.", gate.pause.point.pending.message.tool_calls))
        gate = await rig.paused()
        assert (gate.pause.call.args, agent.ran) == (ADD.args, [])
        gate.release(gate.pause.run({"a": 10, "b": 20}))
        gate = await rig.paused()
        assert gate.pause.point.pending.message.content == "30"
        gate.release(gate.pause.answer_tool("forty-two"))
        (await rig.paused()).release()

        assert await asked == "It is 42."
        assert agent.ran == [{"a": 10, "b": 20}]
        sent = json.dumps(model_server.bodies[1])
        assert "Summing." in sent and "forty-two" in sent and "previous_response_id" not in sent
        assert [s.original.content for s in rig.branch.steps() if s.origin == "edited" and hasattr(s, "original")] == [
            "Adding.",
            "30",
        ]
        assert (len(rig.recorder.sessions), rig.problems, model_server.rejected) == (1, [], [])


@programs
async def test_an_edit_of_the_history_forks_and_is_made_in_every_later_request(model_server, program):
    model_server.queue(Reply("Hi.", reasoning="Hm.", signature="sealed"), ADD, "Three.", "Bye.")
    async with recording(model_server.url) as rig:
        agent = program(rig)
        await agent.ask("I am Ann")
        rig.break_at("before_model")
        asked = agent.ask("1+2?")
        gate, main = await rig.paused(), rig.branch
        fork = rig.recorder.edit_history(main, 2, "I am Zoe")
        assert rig.recorder.edit_history(fork, 1, "Be kind.").ref == fork.ref
        assert (rig.debugger.activity(fork).gate, rig.debugger.activity(main)) == (gate, None)
        assert gate.pause.point.view.history.messages[1].content == "I am Zoe"
        rig.break_at()
        gate.release()
        await asked
        await agent.ask("Thanks")
        assert said(main) == ["Be brief.", "I am Ann", "Hi.", "1+2?"]
        assert said(fork)[1:] == ["I am Zoe", "Hi.", "1+2?", "", "3", "Three.", "Thanks", "Bye."]
    for sent in map(json.dumps, model_server.bodies[1:]):
        assert "I am Zoe" in sent and "Be kind." in sent
        assert not any(old in sent for old in ("I am Ann", "Be brief.", "sealed"))

    model_server.queue("Live.")
    async with recording(model_server.url, replay=lambda s: ReplayOptions(s.open_session(fork.ref), 11, True)) as rig:
        agent = program(rig)
        assert [await agent.ask(text) for text in ("I am Ann", "1+2?", "Thanks")] == ["Hi.", "Three.", "Live."]
    sent = json.dumps(model_server.bodies[4:])
    assert "I am Zoe" in sent and "Be kind." in sent and "Three." in sent and "previous_response_id" not in sent


@programs
async def test_the_user_answers_for_the_model_and_for_a_tool(model_server, program):
    model_server.queue("Sorry.")
    async with recording(model_server.url) as rig:
        rig.recorder.pause_next()
        agent = program(rig, stream=True)
        asked = agent.ask("1+2?")
        gate = await rig.paused()
        gate.release(gate.pause.answer_model("", [ToolCall("add", {"a": 5, "b": 5})]), step=True)
        (await rig.paused()).release(step=True)
        gate = await rig.paused()
        assert "runs this tool itself" in gate.pause.reason
        gate.release(gate.pause.answer_tool("out of order", is_error=True))
        assert (await asked, agent.ran) == ("Sorry.", [{"a": 5, "b": 5}])
        assert next(rig.branch.steps(kinds=["tool_result"])).failed
    (sent,) = map(json.dumps, model_server.bodies)
    assert "out of order" in sent and "1+2?" in sent
