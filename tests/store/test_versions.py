import json
import shutil
from pathlib import Path

import pytest

from tests.support.storage import dump, say
from workbench import open_store
from workbench.core import recording
from workbench.core.errors import FormatError
from workbench.debugger.files import Pasted, export_sessions, import_files
from workbench.store import schema

FIXTURES = Path(__file__).parent.parent / "fixtures"


def assert_whole(store):
    (info,) = store.sessions()
    main, fixed, rest = (store.open_session(branch.ref) for branch in store.open_session(info.ref).branches())
    assert ("100.00 EUR" in main.messages()[-1].content, "170.00 EUR" in fixed.messages()[-1].content) == (True, True)
    assert [write.by for write in fixed.blame("refund.fee_pct")] == ["user", "assess_return", "initial state"]
    assert (list(fixed.notes().values()), len(rest.metadata()["notes"])) == (["The wrong fee"], 20_000)
    assert (rest.totals().cached_tokens, rest.totals().cost, store.search("退款")[0].ref) == (4, 0.5, rest.ref)
    assert len({step.kind for branch in (main, rest) for step in branch.steps()}) == 11
    exported = export_sessions(store, [info.ref]).data
    say(main, "more")
    assert dump(store.path)
    return exported


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
def test_a_database_of_each_version_opens_whole(tmp_path, version):
    with open_store(shutil.copyfile(FIXTURES / f"store-v{version}.sqlite", tmp_path / "old.db")) as store:
        assert_whole(store)
        assert store.create_session().ref


@pytest.mark.parametrize("version", range(1, recording.VERSION + 1))
def test_an_export_of_each_version_opens_whole(store, version):
    import_files(store, [file := FIXTURES / f"export-v{version}.json"])
    assert json.loads(assert_whole(store))["sessions"] == json.loads(file.read_bytes())["sessions"]


def test_a_newer_export_is_refused_plainly(store):
    with pytest.raises(FormatError, match="upgrade"):
        import_files(store, [Pasted(b'{"format": "workbench", "version": 99, "sessions": []}')])
