import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

from tests.support.storage import add, begin, on_disk, say, write
from workbench import open_store
from workbench.agent.launch import Launch
from workbench.core.changes import plan
from workbench.core.errors import AgentLoadError
from workbench.core.messages import text_message, tool_message
from workbench.core.secrets import Secrets, find_secrets
from workbench.core.steps import Failed, ModelReplied, StateChanged, ToolFinished
from workbench.core.values import encode
from workbench.debugger.debugger import Debugger
from workbench.debugger.edits import Edit
from workbench.debugger.files import Pasted, export_sessions, import_files

KEY = "n0q7w2e9r4t1y6u3i8o5"


@pytest.mark.parametrize(
    "settings",
    [
        {"OPENAI_API_KEY": KEY},
        {"PGPASSWORD": KEY},
        {"DB_PASS": KEY},
        {"DATABASE_URL": f"postgres://me:{KEY}@db/shop"},
        {"OTEL_EXPORTER_OTLP_HEADERS": f"team=a,api-key={KEY}"},
        {"extra_headers": {"Authorization": f"Bearer {KEY}"}},
        {"url": f"https://example.test/mcp?a=1&apiKey={KEY}"},
        {"env": {"githubToken": KEY}},
        {"args": ["--api-key", KEY]},
        {"args": [f"--token={KEY}"]},
        {"args": ["run", "-e", f"GITHUB_TOKEN={KEY}"]},
        {"args": [f"--env=GITHUB_TOKEN={KEY}"]},
        {"args": ["--header", f"Authorization: Bearer {KEY}"]},
    ],
)
def test_a_key_is_found_by_any_route(settings):
    assert KEY in find_secrets(settings)


def test_placeholders_and_places_are_not_keys():
    settings = {"OPENAI_API_KEY": "ollama", "PWD": f"/{KEY}", "SSH_AUTH_SOCK": f"/{KEY}", "KEY_FILE": KEY, "PATH": KEY}
    assert list(find_secrets(settings)) == []


def test_a_key_is_masked_as_urls_headers_and_nested_json_spell_it():
    key = f'{KEY}/+"é'
    secrets = Secrets(find_secrets(f"https://me:{quote(key, safe='')}@example.test"))
    for spelling in (
        key,
        quote(key),
        json.dumps(key, ensure_ascii=False),
        base64.b64encode(f"me:{key}".encode()).decode(),
    ):
        assert (
            secrets.mask(spelling).strip('"')
            == json.loads(secrets.mask_json(encode(spelling))).strip('"')
            == "[secret]"
        )


@given(st.text('n1"\\\né', min_size=16, max_size=18), st.text('n1"\\\n', max_size=3))
def test_masked_json_is_still_json_and_holds_no_key(key, around):
    value = [around + key + around, "\n" + key[1:], 1111111111111111]
    masked = json.loads(Secrets([key, "1" * 16]).mask_json(encode(value)))
    assert len(masked) == 3 and key not in masked[0] and masked[2] == "[secret]"


def test_a_key_reaches_no_column(store):
    store.db.secrets.add([KEY])
    session = begin(store, {"given": KEY})
    say(session, f"{'x' * 70} {KEY}")
    write(session, {KEY: KEY * 1000})
    add(session, ToolFinished(message=tool_message("c", KEY, KEY), traceback=KEY))
    add(session, Failed(text=KEY))
    session.fork(1, KEY).set_note(1, KEY)
    session.unsent = session.agent = KEY
    session.ignore = [KEY]
    session.writer.draft(ModelReplied(message=text_message("assistant", KEY)))
    store.save_setting(KEY, [KEY])
    assert store.search(KEY) == [] and KEY[:8].encode() not in on_disk(store.path)
    assert store.open_session(session.ref).blame("[secret]")[0].step == 2


def test_a_state_whose_keys_are_masked_still_opens(store):
    other, tree = KEY[::-1], {KEY: {"n": 1}, KEY[::-1]: 1}
    session = begin(store, tree)
    store.db.secrets.add([KEY, other])
    changes = plan(tree, [(f"{KEY}.n", 2), (KEY, UNSET), (other, UNSET)])
    add(session, StateChanged(changes=changes))
    assert "[secret]" not in store.open_session(session.ref).state()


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
