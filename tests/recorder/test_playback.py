import openai
import pytest

from tests.support.model_server import Call
from tests.support.recording_rig import Chat, recording
from workbench.recorder.playback import ReplayOptions


def replaying(server, ref, *arguments, interactive=False, **options):
    def replay(store):
        return ReplayOptions(store.open_session(ref), *arguments, **options)

    return recording(server.url, interactive=interactive, replay=replay)


async def text_of(asked):
    return (await asked).json()["choices"][0]["message"]["content"]


async def test_equal_requests_get_their_replies_in_order_and_others_in_any_order(model_server):
    model_server.queue("A", "B", "sub")
    async with recording(model_server.url) as rig:
        for text in ("same", "same", "task"):
            await rig.post(text)
        ref = rig.recorder.sessions[0].ref
    async with replaying(model_server, ref) as rig:
        assert [await text_of(rig.post(text)) for text in ("task", "same", "same")] == ["sub", "A", "B"]
        assert (await rig.http.get(f"{rig.url()}/models")).status_code == 400
        assert (await rig.post("same")).status_code == 400
        assert rig.recorder.difference.actual == "same"
    assert len(model_server.requests) == 3


async def test_a_changed_result_stops_the_replay_and_a_date_can_be_ignored(model_server):
    model_server.queue(Call("add", {"a": 100, "b": 90}), "190 EUR")
    async with recording(model_server.url) as rig:
        await Chat(rig, system="Today is 2026-01-01.").ask("Refund?")
        ref = rig.branch.ref
    async with replaying(model_server, ref, interactive=True) as rig:
        asked = Chat(rig, system="Today is 2026-02-02.").ask("Refund?")
        gate = await rig.paused()
        assert (gate.pause.cause, gate.pause.detail.path) == ("difference", "system_prompt")
        rig.debugger.activity(rig.branch).policy.use_recorded()
        assert await asked == "190 EUR"
        rule = rig.recorder.difference.rule()
    async with replaying(model_server, ref, ignore=[rule]) as rig:
        asked = Chat(rig, system="Today is 2026-02-02.", offset=-90).ask("Refund?")
        with pytest.raises(openai.BadRequestError, match="Step 6: the result of add differs"):
            await asked
        found = rig.recorder.difference
        assert (found.step, found.path, found.recorded, found.actual) == (6, "result", 190, 100)
        assert rig.recorder.counts.replayed == 1
    assert len(model_server.requests) == 2
