"""Long work leaves gaps for other writers, and a delete that is cut short is finished."""

import subprocess
import sys
from itertools import count

import pytest
from msgspec.structs import replace

from tests.support.storage import begin, dump, on_disk, say, write
from workbench import open_store
from workbench.core.messages import text_message
from workbench.core.steps import MessageAdded
from workbench.store import connection, search
from workbench.store.transfer import export_recording, import_recording


def long_session(store, word, length=1500):
    session = begin(store)
    steps = (MessageAdded(message=text_message("user", f"{word}{number} shared " * 20)) for number in range(length))
    session.append([replace(step, number=number) for number, step in enumerate(steps, 1)])
    write(session, {word: word})
    assert store.search(word)
    return session


@pytest.fixture
def in_each_gap(store, monkeypatch):
    """Another connection says something whenever long work pauses, without waiting for the lock."""
    with open_store(store.path) as other:
        session, numbers = begin(other), count()

        def speak(_):
            assert not store.db._conn.in_transaction
            say(session, f"meanwhile{next(numbers)}")

        monkeypatch.setattr(connection, "_SHIFT_SECONDS", 1e-9)
        monkeypatch.setattr(search, "_MERGED_AT_ONCE", 1)
        yield lambda: monkeypatch.setattr(connection, "time", Clock(speak)) or session


class Clock:
    monotonic = staticmethod(connection.time.monotonic)

    def __init__(self, sleep):
        self.sleep = sleep


def test_others_write_during_a_delete_and_its_text_still_goes(store, in_each_gap):
    kept, doomed = long_session(store, "ordinary", 300), long_session(store, "xylophone")
    talker = in_each_gap()
    store.delete(doomed.ref)
    said = talker.head
    assert said > 20 and b"lophone" not in on_disk(store.path)
    assert len(store.search("meanwhile", 10_000)) >= said and len(store.search("shared", 10_000)) == 300
    assert kept.head == 301 and dump(store.path)


def test_others_write_during_an_import(store, in_each_gap, tmp_path):
    with open_store(tmp_path / "elsewhere.db") as elsewhere:
        recording = export_recording(long_session(elsewhere, "long"))
    talker = in_each_gap()
    assert import_recording(store, recording, native=True).head == 1501
    assert talker.head > 0


@pytest.mark.parametrize("dies_in", ["search.delete_first_steps", "search.drop_forgotten", "Connection.empty_log"])
def test_a_delete_that_is_cut_short_is_finished_by_whoever_opens_the_file_next(tmp_path, dies_in):
    with open_store(tmp_path / "a.db") as store:
        kept, doomed = long_session(store, "ordinary", 10), long_session(store, "xylophone")
    program = f"""
import os, sys
from workbench.store import open_store, search
from workbench.store.connection import Connection
{dies_in} = lambda *_: os._exit(9)
open_store(sys.argv[1]).delete(sys.argv[2])
"""
    assert subprocess.run([sys.executable, "-c", program, store.path, doomed.ref], check=False).returncode == 9
    assert b"lophone" in on_disk(store.path)
    with open_store(store.path) as store:
        assert [info.ref for info in store.sessions()] == [kept.ref]
        assert b"lophone" not in on_disk(store.path) and len(store.search("shared")) == 10
