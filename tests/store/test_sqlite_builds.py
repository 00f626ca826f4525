"""Workbench runs on whichever SQLite its Python was built with."""

import re
import sqlite3

import pytest

from tests.support.storage import begin, on_disk, say, write
from tests.support.terminal import cli
from workbench.store import catalog

NEWER_THAN_3_32 = re.compile(r"\bRETURNING\b|^UPDATE [^(]* FROM |->>")


def test_a_delete_and_a_change_of_main_branch_need_nothing_newer_than_the_oldest_sqlite(store):
    statements = []
    store.db._conn.set_trace_callback(statements.append)
    say(session := begin(store), "hi")
    write(session, {"xylophone": 1})
    fork = session.fork(1)
    catalog.make_main(store.db, fork.id)
    assert store.open_session(session.session.ref).id == fork.id
    store.delete(session.session.ref)
    assert not store.sessions() and b"lophone" not in on_disk(store.path)
    assert not list(filter(NEWER_THAN_3_32.search, statements))


def test_an_older_sqlite_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    cli("--db", tmp_path / "new" / "a.db", "sessions").refused("SQLite 3.31.1", "3.32 or later")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("extension", ["FTS5", "JSON"])
def test_a_sqlite_that_lacks_an_extension_is_refused_before_anything_is_written(tmp_path, monkeypatch, extension):
    class Lacking(sqlite3.Connection):
        def execute(self, sql, *params):
            return super().execute(sql.replace(extension.lower(), "absent"), *params)

    monkeypatch.setattr(sqlite3, "connect", Lacking)
    cli("--db", tmp_path / "a.db", "sessions").refused(f"without {extension}")
    assert not (tmp_path / "a.db").exists()


def test_syncs_are_asked_to_pass_the_drives_cache(store):
    assert store.db.value("PRAGMA fullfsync") == 1
