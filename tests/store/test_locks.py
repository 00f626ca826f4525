"""Closing any descriptor of a file drops the process's POSIX locks on it, which are all that SQLite has."""

import gc
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress

import psutil
import pytest

from tests.support.storage import begin, dump, say
from workbench import create_agent, create_conversation_loop, function_model, open_store
from workbench.core.messages import ToolCall
from workbench.store import connection

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Its locks belong to a handle")

PRELUDE = """
import os, signal, sqlite3, sys
from tests.support.storage import begin, say
from workbench import open_store
from workbench.core.errors import StoreError
from workbench.store import connection
path = sys.argv[1]
"""
VISIT = "with open_store(path) as store: say(begin(store), 'visit')"
FOREIGN_VISIT = "db = sqlite3.connect(path); db.execute('SELECT * FROM steps').fetchall(); db.close()"


def program(path, source):
    return [sys.executable, "-c", PRELUDE + source, path]


def elsewhere(path, source):
    done = subprocess.run(program(path, source), capture_output=True, text=True, timeout=120)
    assert not done.stderr
    return done.stdout.strip()


def stored(path):
    """How many steps another process finds, which is what would survive this one."""
    return int(elsewhere(path, "print(sqlite3.connect(path).execute('SELECT count(*) FROM steps').fetchone()[0])"))


def look_at_files(folder):
    for file in folder.iterdir():
        with suppress(OSError), file.open("rb") as stream:
            stream.read(16)


def names(folder):
    return sorted(file.name for file in folder.iterdir())


@pytest.mark.parametrize("visit", [VISIT, FOREIGN_VISIT], ids=["workbench", "sqlite"])
@pytest.mark.parametrize("name", ["real/a.db", "link.db"])
def test_steps_outlast_a_look_at_the_files_and_a_visit_from_another_process(tmp_path, name, visit):
    (folder := tmp_path / "real").mkdir()
    (tmp_path / "link.db").symlink_to(folder / "a.db")
    with open_store(tmp_path / name) as store:
        say(session := begin(store), "before")
        look_at_files(folder)
        elsewhere(folder / "a.db", visit)
        say(session, "after")
        assert stored(store.path) == (5 if visit == VISIT else 3)
    assert names(folder) == ["a.db"] and dump(store.path)


def test_a_file_whose_tables_are_made_late_is_kept_too(tmp_path):
    with open_store(tmp_path / "a.db", hurried=True) as store:
        session = begin(store)
        look_at_files(tmp_path)
        elsewhere(store.path, FOREIGN_VISIT)
        say(session, "after")
        assert stored(store.path) == 2


def test_a_write_keeps_other_writers_out_after_a_look_at_the_files(store):
    session = begin(store)
    intruder = f"connection.WAIT_SECONDS = 0.05\ntry:\n {VISIT}\nexcept StoreError as error: print(error)"
    with store.db.writing():
        say(session, "mine")
        look_at_files(store.path.parent)
        assert "locked" in elsewhere(store.path, intruder)
    assert not elsewhere(store.path, intruder) and stored(store.path) == 4


@pytest.mark.parametrize("logged", [True, False])
def test_a_read_sees_one_moment_after_a_look_at_the_files(store, logged):
    with store.db.writing():
        store.db.run_many("INSERT INTO notes VALUES (1, ?, ?)", [(number, "a" * 900) for number in range(300)])
    assert logged or store.db.empty_log(patient=True)
    store.db.run("PRAGMA shrink_memory")
    rewrite = """
with open_store(path) as store:
    for letter in "bc":
        store.db.run("UPDATE notes SET text = ?", (letter * 900,))
        store.db.empty_log(patient=False)
"""

    def meanwhile(number):
        if number == 0:
            look_at_files(store.path.parent)
            elsewhere(store.path, rewrite)

    store.db._conn.create_function("meanwhile", 1, meanwhile)
    assert {text[0] for _, text in store.db.rows("SELECT meanwhile(number), text FROM notes")} == {"a"}
    assert store.db.rows("SELECT DISTINCT substr(text, 1, 1) FROM notes") == [("c",)]


async def test_a_tool_that_walks_the_folder_loses_nothing_while_another_process_writes(store):
    walking, done = threading.Event(), threading.Event()

    def walk():
        while not done.wait(0.0001):
            look_at_files(store.path.parent)
            walking.set()

    def index_folder() -> str:
        """Read every file, and go on watching them."""
        if not walking.is_set():
            walker.start()
        look_at_files(store.path.parent)
        return "indexed"

    def model(request):
        return "done" if request.messages[-1].role == "tool" else ToolCall("index_folder")

    walker, session = threading.Thread(target=walk), store.create_session()
    agent = create_agent(name="a", model=function_model(model), tools=[index_folder])
    loop = create_conversation_loop(agent=agent, handlers=session.handlers)
    visits = """
for _ in range(30):
    with open_store(path) as store:
        session = begin(store)
        for _ in range(19):
            say(session, "word " * 500)
"""
    try:
        with subprocess.Popen(program(store.path, visits)) as other:
            while other.poll() is None:
                await loop.send_message("go")
    finally:
        done.set()
        walker.join()
    assert other.returncode == 0 and walking.is_set()
    assert stored(store.path) == 600 + len(loop.get_view().steps()) and dump(store.path)


def test_a_checkpoint_never_runs_beside_a_write(store):
    """SQLite before 3.51.3 can lose a write that starts the log afresh just as a checkpoint begins."""
    say(session := begin(store), "xylophone")
    size = store.path.stat().st_size
    with open_store(store.path) as other, store.db.writing():
        say(session, "more")
        assert not other.db.empty_log(patient=False)
        assert store.path.stat().st_size == size
    assert store.db.empty_log(patient=False) and store.path.stat().st_size > size


def test_the_log_stays_short_and_a_delete_empties_it_while_others_are_open(store):
    log = store.path.with_name(f"{store.path.name}-wal")
    with open_store(store.path) as other:
        session = begin(store)
        for _ in range(300):
            say(session, "x" * 50_000)
            assert other.sessions()
        assert log.stat().st_size < 6_000_000
        look_at_files(store.path.parent)
        store.delete(session.ref)
        assert log.stat().st_size < 50_000 and store.path.stat().st_size < 500_000


def test_closing_one_connection_leaves_the_others_of_this_process_safe(tmp_path):
    with open_store(path := tmp_path / "a.db") as store:
        open_store(path).close()
        elsewhere(path, FOREIGN_VISIT)
        begin(store)
        plain = sqlite3.connect(path, isolation_level=None)
        plain.execute("SELECT * FROM steps").fetchall()
    with closing(plain):
        elsewhere(path, VISIT)
        plain.execute("DELETE FROM steps")
        assert stored(path) == 0
    assert names(tmp_path) == ["a.db"]


def test_descriptors_do_not_pile_up(tmp_path):
    counts = []
    for round in range(4):
        with open_store(tmp_path / f"{round}.db") as store:
            for _ in range(2 + round):
                open_store(store.path).close()
            counts.append(psutil.Process().num_fds())
    assert counts[-1] <= counts[0]


def test_a_store_that_is_never_closed_leaves_no_side_files(tmp_path):
    begin(open_store(tmp_path / "a.db"))
    gc.collect()
    elsewhere(tmp_path / "b.db", "begin(store := open_store(path))")
    assert names(tmp_path) == ["a.db", "b.db"]


def test_a_file_that_was_taken_out_of_wal_mode_can_be_written(tmp_path):
    open_store(path := tmp_path / "a.db").close()
    elsewhere(path, "sqlite3.connect(path).execute('PRAGMA journal_mode = DELETE')")
    with open_store(path) as store:
        begin(store)
    assert stored(path) == 1


def test_a_forked_child_must_open_the_file_anew_and_takes_no_lock_from_its_parent(tmp_path):
    source = f"""
from tests.store.test_locks import elsewhere
store = open_store(path)
session = begin(store)
if not os.fork():
    try:
        say(session, "inherited")
    except StoreError as error:
        print(error)
    with open_store(path) as own:
        begin(own)
    store.close()
    sys.exit()
os.wait()
open(path).close()
elsewhere(path, {FOREIGN_VISIT!r})
say(session, "after")
os._exit(0)
"""
    assert "before this process was forked" in elsewhere(tmp_path / "a.db", source)
    assert stored(tmp_path / "a.db") == 3


def test_a_forked_child_that_outlives_the_side_files_is_refused_and_harms_nothing(tmp_path):
    source = """
from tests.store.test_locks import elsewhere
store, (closed, tell) = open_store(path), os.pipe()
if not os.fork():
    os.read(closed, 1)
    try:
        begin(open_store(path))
    except StoreError as error:
        print(error)
    sys.exit()
store.close()
elsewhere(path, "begin(store := open_store(path)); os._exit(0)")
os.write(tell, b".")
os.wait()
"""
    assert "before this process was forked" in elsewhere(tmp_path / "a.db", source)
    assert stored(tmp_path / "a.db") == 1


def test_a_forked_child_does_not_keep_the_lock_of_a_parent_that_died_writing(store, monkeypatch):
    source = """
with (store := open_store(path)).db.writing():
    if not os.fork():
        print(flush=True)
        sys.stdin.read()
        os._exit(0)
    os.kill(os.getpid(), signal.SIGKILL)
"""
    monkeypatch.setattr(connection, "WAIT_SECONDS", 1)
    with subprocess.Popen(program(store.path, source), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() and parent.wait() == -signal.SIGKILL
        assert begin(store).length == 1


@pytest.mark.parametrize("command", [None, 9999], ids=["platform", "kernel"])
def test_the_store_works_where_there_are_no_such_locks(tmp_path, monkeypatch, command):
    monkeypatch.setattr("workbench.store.locks._SET_LOCK", command)
    with open_store(tmp_path / "a.db") as store, open_store(store.path) as other:
        other.delete(begin(store).ref)
        begin(store)
    assert names(tmp_path) == ["a.db"] and stored(store.path) == 1


def test_a_close_from_the_wrong_thread_leaves_the_store_open_to_all(store):
    def close():
        with suppress(sqlite3.ProgrammingError):
            store.close()

    (thread := threading.Thread(target=close)).start()
    thread.join()
    look_at_files(store.path.parent)
    elsewhere(store.path, VISIT)
    begin(store)
    assert stored(store.path) == 3
