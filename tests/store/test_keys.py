import json

import pytest
from msgspec import UNSET

from tests.support.storage import add, begin, on_disk, say, write
from workbench import open_store
from workbench.agent.launch import Launch
from workbench.core.changes import plan
from workbench.core.errors import AgentLoadError
from workbench.core.keys.finding import Key
from workbench.core.messages import text_message, tool_message
from workbench.core.recording import read_native
from workbench.core.steps import Failed, ModelReplied, StateChanged, ToolFinished
from workbench.core.view import fold
from workbench.debugger.debugger import Debugger
from workbench.debugger.edits import Edit
from workbench.debugger.files import Pasted, export_sessions, import_files

KEY = "n0q7w2e9r4t1y6u3i8o5"
OTHER = KEY[::-1]


def test_a_key_reaches_no_column(store):
    store.redactor.add([Key("API_KEY", KEY)])
    session = begin(store, {"given": KEY})
    say(session, f"{'x' * 70} {KEY}")
    write(session, {KEY: KEY * 1000})
    add(session, ToolFinished(message=tool_message("c", KEY, KEY), traceback=KEY))
    add(session, Failed(text=KEY))
    session.fork(1, KEY).set_note(1, KEY)
    session.unsent = session.session.agent = KEY
    session.session.ignore = [KEY]
    session.writer.draft([ModelReplied(message=text_message("assistant", KEY))])
    store.save_setting(KEY, [KEY])
    assert store.search(KEY) == [] and KEY[:8].encode() not in on_disk(store.path)
    assert store.open_session(session.ref).blame((store.redactor.mask(KEY),))[0].step == 2


def test_a_state_that_held_keys_before_they_were_known_is_still_written_to(store):
    tree = {KEY: {"n": 1, "m": 1}, OTHER: 1}
    session = begin(store, tree)
    store.redactor.add([Key("A_TOKEN", KEY), Key("B_TOKEN", OTHER)])
    add(session, StateChanged(changes=plan(tree, [(f"{KEY}.n", 2), (OTHER, UNSET)])))
    assert fold(store.open_session(session.ref).revealed_steps()).state == {KEY: {"n": 2, "m": 1}}
    exported = export_sessions(store, [session.ref]).data
    assert KEY.encode() not in exported and OTHER.encode() not in exported
    assert store.redactor.unmask(fold(read_native(exported)[0].lineage()).state) == {KEY: {"n": 2, "m": 1}}


async def test_a_key_in_the_servers_url_is_used_by_this_process_and_never_stored(store):
    launch = Launch(model="openai/x", options={"api_base": f"http://127.0.0.1:1/v1?key={KEY}"})
    session = begin(store)
    session.launch = launch.encode()
    assert Launch.decode(session.fork(0).launch) == launch and KEY.encode() not in on_disk(store.path)
    with open_store(store.path) as later, pytest.raises(AgentLoadError, match="--api-base"):
        await Debugger(later).run(later.open_session(session.ref)).send("hi")


async def test_imports_edits_and_exports_mask_the_keys_in_a_known_agents_env_file(store, tmp_path):
    session = begin(store)
    session.launch = Launch(target=str(tmp_path / "agent.py")).encode()
    session.hooks = False
    (tmp_path / ".env").write_text(f"CRM_TOKEN={KEY}\n")
    with open_store(store.path) as later:
        import_files(later, [Pasted(json.dumps([{"role": "user", "content": KEY}]).encode())])
    with open_store(store.path) as later:
        await Debugger(later).edit(later.open_session(session.ref), Edit.setting([("a", KEY)]))
    assert KEY.encode() not in on_disk(store.path)
    say(session, KEY)
    session.set_note(1, KEY)
    with open_store(store.path) as later:
        assert KEY.encode() not in export_sessions(later, [session.ref], mask_known=False).data
