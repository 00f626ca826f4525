import sys

from tests.support.recording_rig import recording
from tests.support.storage import on_disk
from tests.support.terminal import cli, real
from workbench.core.keys.finding import Key
from workbench.debugger.edits import Edit
from workbench.recorder.playback import ReplayOptions

KEY = "n0q7w2e9r4t1y6u3i8o5"


async def test_a_program_gets_the_key_in_a_replayed_reply_or_is_told_which_is_missing(model_server):
    async with recording(model_server.url) as rig:
        rig.store.redactor.add([Key("CRM_TOKEN", KEY)])
        model_server.queue(f"Use {KEY}")
        await rig.post("Which key?")
        ref, path = rig.branch.ref, rig.store.path
    assert KEY.encode() not in on_disk(path)

    def replay(store):
        store.redactor.add(known)
        return ReplayOptions(store.open_session(ref))

    for known, status, text in (([Key("CRM_TOKEN", KEY)], 200, f"Use {KEY}"), ([], 400, "the key CRM_TOKEN")):  # noqa: B007
        async with recording(None, replay=replay, interactive=False) as rig:
            response = await rig.post("Which key?")
            assert (response.status_code, text in response.text, "[secret" in response.text) == (status, True, False)


async def test_a_program_reads_its_state_back_with_its_keys_after_an_edit(model_server):
    async with recording(model_server.url) as rig:
        rig.store.redactor.add([Key("CRM_TOKEN", KEY)])
        url = rig.url("WORKBENCH_STATE_URL")
        await rig.http.post(url, json={"token": KEY})
        await rig.debugger.edit(rig.branch, Edit.setting([("copy", rig.branch.state()["token"])]))
        assert (await rig.http.get(url)).json() == {"token": KEY, "copy": KEY}


def test_an_export_names_the_program_and_holds_none_of_its_arguments(model_server, tmp_path):
    (program := tmp_path / "support.py").write_text(
        "import httpx, os\nhttpx.post(os.environ['WORKBENCH_STATE_URL'], json={'n': 1})"
    )
    command = (sys.executable, program, "--customer", "Ann Example")
    ref = real("record", "--upstream", model_server.url, "--json", "--", *command).json["ref"]
    for format in ("workbench", "markdown"):
        exported = cli("export", ref, "--format", format).out
        assert not [word for word in ("Ann", "customer", str(tmp_path), sys.executable) if word in exported]
    assert cli("export", ref).json["sessions"][0]["agent"] == "support.py"
