"""Stored sessions to test with, and checks on database files."""

import sqlite3
import threading
from contextlib import closing

from msgspec.structs import replace

from workbench.core.changes import plan
from workbench.core.messages import text_message
from workbench.core.steps import MessageAdded, Started, StateChanged


def begin(store, state=None):
    session = store.create_session()
    session.append([Started(state=state or {})])
    return session


def add(session, step):
    session.append([replace(step, number=session.length)])


def say(session, text):
    add(session, MessageAdded(message=text_message("user", text), by="user"))


def write(session, updates, by="tool"):
    add(session, StateChanged(changes=plan(session.trees().state, updates.items()), by=by))


def on_disk(path):
    """The bytes of a database and of its side files."""
    return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


def dump(path):
    """Check the file's integrity, and return what it holds of sessions and steps."""
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        tables = ("sessions", "branches", "steps", "writes", "snapshots", "notes")
        exists = db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
        return [db.execute(f"SELECT * FROM {table}").fetchall() for table in tables] if exists else []


def hold_the_lock(store):
    """A job that never ends. It makes a file beside the database once it has the write lock."""
    with store.db.writing():
        store.path.with_suffix(".held").touch()
        threading.Event().wait()
