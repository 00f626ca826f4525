"""The store against a model in which a branch is a plain list of (message, state) pairs."""

import copy
import itertools
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec import UNSET

from tests.support.storage import begin, dump, say
from workbench import open_store
from workbench.core.paths import lookup
from workbench.core.values import same
from workbench.debugger import forks
from workbench.debugger.edits import Edit, edit_stored
from workbench.debugger.files import Pasted, export_sessions, import_files

KEYS = st.sampled_from(["a", "b.c", "0"])
LEAVES = st.sampled_from([None, True, 1, 1.0, "", "é\0", "x" * 9000])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=5)
PICK = st.integers(0, 1000)
with_sessions = precondition(lambda self: self.branches)


def paths(value, path=()):
    yield path
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        yield from paths(item, (*path, key))


def choose(options, pick):
    options = list(options)
    return options[pick % len(options)]


class Sessions(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.serial = itertools.count()
        self.store = self.new_store()
        self.branches = {}

    def new_store(self):
        return open_store(Path(self.folder.name) / f"{next(self.serial)}.db")

    def teardown(self):
        self.store.close()
        dump(self.store.path)
        self.folder.cleanup()

    def place(self, pick, at):
        ref = choose(self.branches, pick)
        return self.store.open_session(ref), self.branches[ref], at % len(self.branches[ref])

    @initialize(state=st.dictionaries(KEYS, VALUES))
    def first(self, state):
        self.create(state)

    @rule(state=st.dictionaries(KEYS, VALUES))
    def create(self, state):
        self.branches[begin(self.store, state).ref] = [(None, state)]

    @with_sessions
    @rule(pick=PICK)
    def append(self, pick):
        session, steps, _ = self.place(pick, 0)
        say(session, word := f"word{next(self.serial)}z")
        steps.append((word, steps[-1][1]))

    @with_sessions
    @rule(pick=PICK, at=PICK | st.just(-1), where=PICK, key=KEYS, value=VALUES | st.just(UNSET))
    def edit(self, pick, at, where, key, value):
        session, steps, at = self.place(pick, at)
        state = copy.deepcopy(steps[at][1])
        path = choose(paths(state), where) or (key,)
        parent = lookup(state, path[:-1])
        if value is not UNSET:
            parent[path[-1]] = value
        elif lookup(state, path) is not UNSET:
            del parent[path[-1]]
        branch, step = edit_stored(session, Edit.setting([(path, value)]), at)
        assert (step is None) == same(state, steps[at][1])
        if step:
            assert (branch.ref == session.ref) == (at == len(steps) - 1)
            self.branches[branch.ref] = [*steps[: at + 1], (None, state)]

    @with_sessions
    @rule(pick=PICK, at=PICK)
    def fork(self, pick, at):
        session, steps, at = self.place(pick, at)
        self.branches[forks.fork(session, at).ref] = steps[: at + 1]

    @with_sessions
    @rule(pick=PICK, places=st.lists(PICK, min_size=1, max_size=4), where=PICK)
    def seek_and_blame(self, pick, places, where):
        session, steps, at = self.place(pick, places[0])
        assert all(same(session.state(n % len(steps)), steps[n % len(steps)][1]) for n in places)
        if path := choose(paths(steps[at][1]), where):
            values = [UNSET, *(lookup(state, path) for _, state in steps)]
            changed = {number for number in range(len(steps)) if not same(values[number], values[number + 1])}
            assert {write.step for write in session.blame(path)} == changed

    @with_sessions
    @rule(pick=PICK)
    def delete(self, pick):
        session, _, _ = self.place(pick, 0)
        whole = session.ref == session.session.ref
        if whole or all(branch.parent != session.id for branch in session.session.branches()):
            self.store.delete(session.ref)
            for ref in [ref for ref in self.branches if (ref[:8] if whole else ref) == session.ref]:
                del self.branches[ref]

    @with_sessions
    @rule(pick=PICK)
    def export_and_import(self, pick):
        ref = choose(self.branches, pick)
        data = export_sessions(self.store, [ref]).data
        assert import_files(self.store, [Pasted(data)]).sessions[0].ref == ref
        with self.new_store() as elsewhere:
            (imported,) = import_files(elsewhere, [Pasted(data)]).sessions
            assert export_sessions(elsewhere, [imported.ref]).data == data
            assert same(elsewhere.open_session(imported.ref).state(), self.branches[ref][-1][1])

    @rule()
    def reopen(self):
        self.store.close()
        self.store = open_store(self.store.path)

    @rule()
    def search(self):
        words = {word for steps in self.branches.values() for word, _ in steps if word}
        assert sorted(hit.snippet for hit in self.store.search("word")) == sorted(words)

    @invariant()
    def every_branch_is_as_modelled(self):
        listed = [
            branch.ref
            for info in self.store.sessions()
            for branch in self.store.open_session(info.ref).session.branches()
        ]
        assert sorted(listed) == sorted(self.branches)
        for ref, steps in self.branches.items():
            session = self.store.open_session(ref)
            assert [message.content for message in session.messages()] == [word for word, _ in steps if word]
            assert same(session.state(), steps[-1][1])


TestSessions = Sessions.TestCase
TestSessions.settings = settings(max_examples=25, stateful_step_count=40)
