import itertools
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.support.debugging import Shop, put
from tests.support.storage import add, begin, dump, on_disk, say
from workbench import create_conversation_loop, open_store
from workbench.core.errors import ConflictError, StoreError
from workbench.core.messages import text_message
from workbench.core.steps import MessageAdded, ModelReplied
from workbench.debugger import forks
from workbench.debugger.debugger import Debugger
from workbench.debugger.edits import Edit, edit_stored
from workbench.formats import read_bytes
from workbench.store import connection
from workbench.store.transfer import import_recording

(RECORDING,) = read_bytes(b'[{"role": "user", "content": "hi"}]', "chat.json")


class Failing:
    """A real connection whose nth write meets a full disk."""

    def __init__(self, real, nth):
        self._real, self._left, self.failed = real, nth, False

    def __getattr__(self, name):
        return getattr(self._real, name)

    def _count(self, sql):
        if not sql.startswith(("SELECT", "PRAGMA")):
            self._left -= 1
            if self._left == -1:
                self.failed = True
                error = sqlite3.OperationalError("database or disk is full")
                error.sqlite_errorcode = sqlite3.SQLITE_FULL
                raise error

    def execute(self, sql, params):
        self._count(sql)
        return self._real.execute(sql, params)

    def executemany(self, sql, rows):
        self._count(sql)
        return self._real.executemany(sql, rows)


@contextmanager
def failing(store, nth):
    real = store.db._conn
    store.db._conn = fault = Failing(real, nth)
    try:
        yield fault
    except StoreError as error:
        assert "the disk is full" in str(error)
    else:
        assert not fault.failed, "The fault was not reported"
    finally:
        store.db._conn = real


async def test_whichever_write_of_a_turn_fails_memory_equals_the_file_and_the_session_goes_on(store):
    agent = Shop().agent
    for nth in itertools.count():
        session = store.create_session()
        loop = create_conversation_loop(agent=agent, handlers=session.handlers)
        await loop.start()
        with failing(store, nth) as fault:
            await loop.send_message(put("a", 1))
        stored = store.open_session(session.ref)
        assert list(stored.steps()) == loop.get_view().steps()
        assert (await loop.send_message("again")).content == "re: again"
        assert (stored.totals(), stored.state()) == (loop.get_view().totals, loop.get_state())
        if not fault.failed:
            break
    assert nth > 20 and dump(store.path)


@pytest.mark.parametrize(
    "change",
    [
        lambda store, session: store.create_session(),
        lambda store, session: session.fork(1),
        lambda store, session: forks.edit_message(session, 1, "hello"),
        lambda store, session: edit_stored(session, Edit.setting([("a", 1)]), 0),
        lambda store, session: import_recording(store, RECORDING),
    ],
)
def test_whichever_write_of_a_change_fails_the_file_is_as_it_was(store, change):
    session = begin(store)
    say(session, "hi")
    before = dump(store.path)
    for nth in itertools.count():
        with failing(store, nth) as fault:
            change(store, session)
        if not fault.failed:
            break
        assert dump(store.path) == before
    assert nth > 2 and dump(store.path) != before


@contextmanager
def no_more_pages(store):
    store.db.run("PRAGMA max_page_count = 1")
    yield
    store.db.run("PRAGMA max_page_count = 1000000")


@contextmanager
def small_files(_store):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("full", [no_more_pages, small_files])
async def test_a_full_disk_is_named_and_the_session_goes_on_once_there_is_room(store, full):
    session = store.create_session()
    loop = create_conversation_loop(agent=Shop().agent, handlers=session.handlers)
    await loop.send_message("hi")
    with full(store), pytest.raises(StoreError, match="full"):
        await loop.send_message("word " * 200_000)
    assert len(loop.get_messages()) == len(session.messages()) == 2
    await loop.send_message("again")
    assert len(session.messages()) == 4 and dump(store.path)


@pytest.fixture
def unprivileged():
    """A folder, and for the test's duration a user whom permissions bind."""
    root = os.geteuid() == 0
    if root:
        os.seteuid(65534)
    try:
        folder = Path(tempfile.mkdtemp(dir="/tmp"))
        yield folder
        folder.chmod(0o700)
        shutil.rmtree(folder)
    finally:
        if root:
            os.seteuid(0)


@pytest.fixture
def old_store(store):
    """Read, like the modules that `store` imports, while the process still may."""
    return (Path(__file__).parent.parent / "fixtures" / "store-v1.sqlite").read_bytes()


def test_a_read_only_file_can_be_read_and_refuses_writes(store, unprivileged):
    path = unprivileged / "a.db"
    with open_store(path) as writable:
        say(session := begin(writable), "hi")
    path.chmod(0o400)
    before = path.read_bytes()
    with open_store(path) as readable, pytest.raises(StoreError, match="read-only"):
        assert readable.open_session(session.ref).head == 1
        say(readable.open_session(session.ref), "more")
    assert path.read_bytes() == before
    path.chmod(0o600)
    with open_store(path) as writable:
        say(writable.open_session(session.ref), "more")
    unprivileged.chmod(0o500)
    with pytest.raises(StoreError, match="Permission denied"):
        open_store(unprivileged / "b.db")


def test_a_read_only_file_of_version_1_is_read_and_left_as_it_is(old_store, unprivileged):
    (path := unprivileged / "old.db").write_bytes(old_store)
    path.chmod(0o400)
    with open_store(path) as readable:
        branch = readable.open_session(readable.sessions()[0].ref)
        assert "100.00 EUR" in branch.messages()[-1].content and branch.blame("refund.fee_pct")
        with pytest.raises(StoreError, match="read-only"):
            say(branch, "more")
    assert path.read_bytes() == old_store


def test_whichever_write_of_a_delete_fails_the_session_is_whole_or_the_next_delete_erases_it(store):
    outcomes = set()
    for nth in itertools.count():
        say(session := begin(store), "xylophone")
        assert store.search("xylophone")
        before = dump(store.path)
        with failing(store, nth) as fault:
            store.delete(session.ref)
        outcomes.add(whole := store.find_session(session.ref) is not None)
        assert not whole or dump(store.path) == before
        store.delete(session.ref if whole else begin(store).ref)
        assert b"lophone" not in on_disk(store.path)
        if not fault.failed:
            break
    assert outcomes == {True, False}


def test_a_locked_file_is_named_and_works_once_it_is_free(store, monkeypatch):
    monkeypatch.setattr(connection, "WAIT_SECONDS", 0.05)
    ref = begin(store).ref
    with open_store(store.path) as other:
        with store.db.writing(), pytest.raises(StoreError, match="locked"):
            say(other.open_session(ref), "hi")
        say(other.open_session(ref), "hi")
    assert store.open_session(ref).head == 1


def test_a_reader_that_keeps_deleted_text_in_the_file_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "WAIT_SECONDS", 0.05)
    with open_store(tmp_path / "a.db") as store, closing(sqlite3.connect(store.path)) as reader:
        session = begin(store)
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM steps").fetchall()
        with pytest.raises(StoreError, match="Deleted, but the text stays"):
            store.delete(session.ref)


def changed_by(sql):
    def spoil(path):
        with closing(sqlite3.connect(path)) as db:
            db.executescript(sql)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("my notes"), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (changed_by("UPDATE steps SET body = x'7b'"), "damaged"),
        (changed_by("PRAGMA user_version = 99"), "newer Workbench"),
        (changed_by("PRAGMA application_id = 0; PRAGMA user_version = 0"), "another program"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(tmp_path, spoil, cause):
    with open_store(path := tmp_path / "a.db") as store:
        ref = begin(store).ref
    spoil(path)
    before = on_disk(path)
    with pytest.raises(StoreError, match=cause), open_store(path) as store:
        store.open_session(ref).step(0)
    assert on_disk(path) == before


def test_a_running_turn_holds_its_branch_and_a_stale_append_is_refused(store):
    session = begin(store)
    other = store.open_session(session.ref)
    with session.writer.holding():
        for attempt in (lambda: say(other, "hi"), lambda: store.delete(session.ref)):
            with pytest.raises(ConflictError, match=f"pid {os.getpid()}"):
                attempt()
        say(other.fork(0), "a fork is free")
    say(other, "hi")
    with pytest.raises(ConflictError, match="wrote to"):
        session.append([MessageAdded(message=text_message("user", "late"), number=1)])


async def test_an_edit_keeps_the_reply_that_a_dead_process_was_streaming(store):
    session = begin(store)
    session.writer.draft([ModelReplied(message=text_message("assistant", "Once upon"), finish="interrupted")])
    await Debugger(store).edit(session, Edit.setting([("a", 1)]))
    assert [step.kind for step in session.steps()] == ["start", "model", "state"]


def test_the_end_of_a_turn_is_synced_to_disk(store):
    session, statements = begin(store), []
    store.db._conn.set_trace_callback(statements.append)
    with session.writer.holding():
        add(session, ModelReplied(message=text_message("assistant", "hi")))
    commits = [sql for sql in statements if sql == "COMMIT" or "synchronous" in sql]
    assert commits[-3:] == ["PRAGMA synchronous = FULL", "COMMIT", "PRAGMA synchronous = NORMAL"]


WRITERS = """
import asyncio, multiprocessing, sys
from workbench import create_agent, create_conversation_loop, function_model, open_store
from workbench.core.errors import ConflictError
from workbench.debugger.files import Pasted, import_files

async def echo(request):
    await asyncio.sleep(0.001)
    return "re: " + request.messages[-1].content

agent = create_agent(name="a", model=function_model(echo))

async def write(name):
    together.wait()
    with open_store(sys.argv[1]) as store:
        ref = import_files(store, [Pasted(b'[{"role": "system", "content": "shared"}]')]).sessions[0].ref
        for session in (store.create_session(), store.open_session(ref)):
            loop = create_conversation_loop(agent=agent, handlers=session.handlers)
            for turn in range(10):
                while True:
                    try:
                        await loop.send_message(f"{name} {turn}")
                        break
                    except ConflictError:
                        await asyncio.sleep(0.005)

context = multiprocessing.get_context("fork")
together = context.Barrier(8)
writers = [context.Process(target=lambda name=name: asyncio.run(write(name))) for name in range(8)]
[writer.start() for writer in writers]
[writer.join() for writer in writers]
"""


def test_eight_writers_lose_nothing_and_never_interleave(tmp_path):
    done = subprocess.run([sys.executable, "-c", WRITERS, tmp_path / "a.db"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    with open_store(tmp_path / "a.db") as store:
        sessions = [store.open_session(info.ref).messages() for info in store.sessions()]
        assert len(store.search("re", 1000)) == 160
    talks = [[message.content for message in messages if message.role != "system"] for messages in sessions]
    assert sorted(len(set(talk)) for talk in talks) == [20] * 8 + [160]
    assert all(talk[1::2] == [f"re: {words}" for words in talk[::2]] for talk in talks)
