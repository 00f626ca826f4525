from tests.support.debugging import Harness, Shop, numbers, put
from tests.support.replays import changed, replayed
from workbench import ToolResult
from workbench.debugger import forks
from workbench.debugger.edits import Edit
from workbench.debugger.files import Pasted, import_files
from workbench.debugger.replay.saving import build_test, preview_test


async def run_test(store, ref, shop, keep=()):
    test = store.open_session(import_files(store, [Pasted(build_test(store, ref, keep))]).sessions[0].ref)
    return await replayed(store, test, shop, live_tools=True, as_test=True)


def writing(update):
    return changed("put", lambda ctx, path, value: ToolResult("stored", context_update=update))


async def test_a_corrected_write_is_expected_and_any_other_edit_is_reapplied(store):
    harness = Harness(store)
    session = await harness.branch(put("a", '{"fee": 50, "n": 1}'))
    await harness.debugger.edit(session, Edit.setting([("a.fee", 20), ("tenant", "t2")]))
    await harness.debugger.edit(session, Edit.setting([("a.fee", 15)]))
    await harness.send(session, 'get {"key": "a"}; get {"key": "tenant"}; book {}')
    preview = preview_test(store, session.ref)
    assert (preview.runs, preview.recorded) == (["get", "put"], ["book"])
    assert [(each.tool, each.path, each.expected) for each in preview.corrections][-1] == ("put", "a.fee", "15")
    found = (await run_test(store, session.ref, Shop())).first_difference
    assert (found.by, found.path, found.recorded, found.actual) == ("put", "a.fee", 15, 50)
    fixed = writing({"a": {"fee": 15, "n": 1}})
    assert (await run_test(store, session.ref, fixed)).same and "book" not in fixed.ran
    assert (await run_test(store, session.ref, Shop(), keep=numbers(session, "state"))).same


async def test_a_write_that_the_user_undid_must_not_be_made(store):
    harness = Harness(store)
    session = await harness.branch(put("tenant", '"wrong"'), 'get {"key": "items"}')
    await harness.debugger.edit(session, Edit.setting([("tenant", "t1")]))
    assert preview_test(store, session.ref).corrections[0].stale == ("get",)
    assert (await run_test(store, session.ref, Shop())).first_difference.actual == "wrong"
    assert (await run_test(store, session.ref, writing({}))).same


async def test_a_corrected_result_is_expected_in_a_test_and_reapplied_in_a_replay(store):
    harness = Harness(store)
    session = await harness.branch('get {"key": "tenant"}')
    session = forks.edit_message(session, numbers(session, "tool_result")[0], '{"tenant": "t9"}')
    await harness.go_on(session)
    assert (await replayed(store, session, Shop(), live_tools=True)).same
    assert (await run_test(store, session.ref, Shop())).first_difference.path == "result.tenant"
    assert (await run_test(store, session.ref, changed("get", lambda ctx, key: {key: "t9"}))).same


async def test_a_test_holds_no_credential_and_still_passes(store):
    key = "sk-ant-" + "k" * 24
    shop = changed("get", lambda ctx, key, secret=key: {"key": secret})
    session = await Harness(store, shop).branch('get {"key": "x"}')
    assert key.encode() not in build_test(store, session.ref)
    assert (await run_test(store, session.ref, shop)).same
