"""One branch of a stored session. Every read pages from the database; nothing is loaded up front."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from workbench.core.errors import InputError
from workbench.core.keys.finding import find_keys
from workbench.core.messages import Message, ToolCall
from workbench.core.paths import PathLike, parse_path
from workbench.core.steps import MessageStep, Scope, StateChanged, Step, ToolFinished, ToolStarted, decode_step
from workbench.core.totals import Totals
from workbench.core.values import EMPTY, Tree, encode, parse_json, thaw
from workbench.core.view import View, fold
from workbench.store import catalog
from workbench.store.blame import Write, blame
from workbench.store.catalog import BranchInfo, SessionInfo
from workbench.store.connection import Connection
from workbench.store.lineage import END, Kind, Lineage
from workbench.store.states import States, Trees
from workbench.store.writer import Writer, decode_totals

if TYPE_CHECKING:
    from workbench.conversation.handlers import LoopHandlers

T = TypeVar("T")


def _copy(value: Any) -> Any:
    return thaw(value) if isinstance(value, dict | list) else value


def _own(step: Step) -> Step:
    """A step that the caller may do anything with. Messages are read-only throughout, so most need no copy."""
    read_only = isinstance(step, MessageStep) and getattr(step, "raw", None) is None
    return step if read_only else decode_step(encode(step))


class _Column(Generic[T]):
    """A column of the session's or the branch's row, read and written as an attribute."""

    def __init__(self, table: str, column: str) -> None:
        self._table, self._column = table, column

    def _row(self, session: "Session") -> int:
        return session.id if self._table == "branches" else session.session_id

    def __get__(self, session: "Session", _: type) -> T:
        value: T = session.db.value(f"SELECT {self._column} FROM {self._table} WHERE id = ?", (self._row(session),))
        return value

    def __set__(self, session: "Session", value: T) -> None:
        stored = session.db.safe(value) if isinstance(value, str) else value
        session.db.run(f"UPDATE {self._table} SET {self._column} = ? WHERE id = ?", (stored, self._row(session)))


class Session:
    """`launch` says how to start this branch's agent, and is never exported. `unsent` is the composer's text."""

    title = _Column[str]("sessions", "title")
    agent = _Column[str]("sessions", "agent")
    name = _Column[str]("branches", "name")
    hooks = _Column[bool]("branches", "hooks")
    _unsent = _Column[str]("branches", "unsent")
    recorded_with = _Column[str | None]("sessions", "recorded_with")
    _launch = _Column[str]("branches", "launch")
    _ignore = _Column[str]("sessions", "ignore")

    def __init__(self, db: Connection, branch: int) -> None:
        self.db, self.id, self.redactor = db, branch, db.redactor
        self.session_id, root_ref, ref, self._parent, self.forked_at = db.row(
            f"SELECT session, ref, {catalog.BRANCH_REF}, parent, at "
            "FROM branches JOIN sessions ON sessions.id = session WHERE branches.id = ?",
            (branch,),
        )
        self.root_ref: str = root_ref
        self.ref: str = ref
        self.lineage = Lineage.of(db, branch)
        self.writer = Writer(self.lineage, self.session_id, self.ref)
        self._states = States(self.lineage)

    @cached_property
    def handlers(self) -> "LoopHandlers":
        """Handlers that persist a loop here. The groups inside serve the other primitives."""
        from workbench.conversation.handlers import ContextHandlers, HistoryHandlers, LoopHandlers, ManagerHandlers

        history, context = HistoryHandlers(on_steps=self.writer), ContextHandlers(on_steps=self.writer)
        manager = ManagerHandlers(on_steps=self.writer, history=history, context=context)
        return LoopHandlers(on_steps=self.writer, manager=manager)

    @property
    def length(self) -> int:
        return self.writer.length

    @property
    def head(self) -> int:
        return max(self.length - 1, 0)

    @cached_property
    def parent(self) -> "Session | None":
        return None if self._parent is None else Session(self.db, self._parent)

    @property
    def from_elsewhere(self) -> bool:
        """Whether this session was imported, or recorded from another program."""
        return bool(self.db.value("SELECT source || format FROM sessions WHERE id = ?", (self.session_id,)))

    @property
    def info(self) -> SessionInfo:
        sql = f"SELECT {catalog.SESSION_COLUMNS} FROM sessions WHERE id = ?"
        return SessionInfo(*self.db.row(sql, (self.session_id,)))

    @property
    def launch(self) -> str:
        return self.db.redactor.unmask(self._launch)

    @launch.setter
    def launch(self, text: str) -> None:
        self.db.redactor.add(find_keys(parse_json(text or "{}")))
        self._launch = text

    @property
    def unsent(self) -> str:
        return self.db.redactor.unmask(self._unsent)

    @unsent.setter
    def unsent(self, text: str) -> None:
        self._unsent = text

    @property
    def ignore(self) -> list[str]:
        """The rules for differences that a replay of this session passes over."""
        return self.db.redactor.unmask(msgspec.json.decode(self._ignore, type=list[str]))

    @ignore.setter
    def ignore(self, rules: Sequence[str]) -> None:
        self._ignore = encode(list(rules)).decode()

    def branches(self) -> list[BranchInfo]:
        return catalog.list_branches(self.db, self.session_id)

    def recorded_together(self) -> list["Session"]:
        """This branch, then the others of its session and of the sessions that the same recorder made."""
        rows = self.db.rows(
            "SELECT branches.id FROM branches JOIN sessions ON sessions.id = session "
            "WHERE session = ?1 OR recorded_with = ?2 ORDER BY branches.id != ?3, session < ?1, session, ordinal",
            (self.session_id, self.recorded_with, self.id),
        )
        return [Session(self.db, branch) for (branch,) in rows]

    def transaction(self) -> AbstractContextManager[None]:
        """Make several writes all or nothing, synced to disk. Do not await inside."""
        return self.db.writing(durable=True)

    def append(self, steps: Sequence[Step]) -> None:
        """Store steps whose numbers follow the head; if the head has moved, raise ConflictError."""
        self.writer(steps)

    def fork(self, at: int, name: str = "") -> "Session":
        """A new branch that has the steps up to `at`, exactly there."""
        with self.db.writing():
            self.shared_step(self._checked(at))
            return Session(self.db, catalog.insert_branch(self.db, self.session_id, name, parent=self.id, at=at))

    def _checked(self, at: int | None) -> int:
        head = self.head
        if at is not None and not 0 <= at <= head:
            raise InputError(f"{self.ref} has steps 0 to {head}; there is no step {at}")
        return head if at is None else at

    def step(self, number: int) -> Step:
        return _own(self.shared_step(number))

    def shared_step(self, number: int) -> Step:
        """The step as other readers have it too: never change what it holds."""
        if found := self.lineage.step(number):
            return found
        raise InputError(
            f"{self.ref} has {f'steps 0 to {self.head}' if self.length else 'no steps'}; there is no step {number}"
        )

    def steps(self, first: int = 0, last: int = END, *, kinds: Sequence[Kind] = ()) -> Iterator[Step]:
        return chain.from_iterable(self.lineage.pages(first, last, kinds=kinds))

    def revealed_steps(self, first: int = 0, last: int = END, *, kinds: Sequence[Kind] = ()) -> Iterator[Step]:
        """The steps for running code, with the keys put back that this process knows."""
        return map(self.db.redactor.reveal, self.steps(first, last, kinds=kinds))

    def latest(self, kind: Kind, upto: int = END, limit: int = 1, *, agent: int | None = None) -> list[Step]:
        """The last steps of a kind, newest first: any agent's, or one's."""
        whose = "" if agent is None else f"agent = {agent:d}"
        return list(
            map(_own, self.lineage.steps(agent or 0, upto, kinds=[kind], where=whose, backwards=True, limit=limit))
        )

    def view(self, at: int | None = None) -> View:
        """Everything up to a step, folded. This reads the whole branch."""
        return fold(self.steps(0, self._checked(at)))

    def messages(self, at: int | None = None) -> list[Message]:
        last = self._checked(at)
        if self.latest("cleared", last):
            return list(self.view(last).history.messages)
        return self.lineage.messages(last)

    def trees(self, at: int | None = None) -> Trees:
        """The state and metadata at a step, shared and not to be changed."""
        number = self._checked(at)
        return self._states.at(number) if number or self.length else Trees(0, EMPTY, EMPTY)

    def state(self, at: int | None = None) -> Tree:
        copy: Tree = thaw(self.trees(at).state)
        return copy

    def metadata(self, at: int | None = None) -> Tree:
        copy: Tree = thaw(self.trees(at).metadata)
        return copy

    def totals(self, at: int | None = None) -> Totals:
        number = self.head if at is None else at
        rows = self.lineage.select("totals", number, number)
        return decode_totals(rows[0][0]) if rows else Totals()

    def blame(self, path: PathLike, *, scope: Scope = "state", at: int | None = None, limit: int = END) -> list[Write]:
        writes = blame(self.lineage, parse_path(path), scope, self._checked(at), limit) if self.length else []
        return [
            replace(write, old=_copy(write.old), new=_copy(write.new))
            if isinstance(write.old, dict | list) or isinstance(write.new, dict | list)
            else write
            for write in writes
        ]

    def call_of(self, started: ToolStarted) -> ToolCall:
        """The call that a step starts, as the model made it."""
        for limit in (1, 50):
            for reply in self.latest("assistant", started.number, limit, agent=started.agent):
                calls = reply.message.tool_calls if isinstance(reply, MessageStep) else []
                if same_id := [call for call in calls if call.id == started.call_id]:
                    before = self.steps(reply.number, started.number - 1, kinds=["tool_started"]) if same_id[1:] else ()
                    own = (step for step in before if isinstance(step, ToolStarted) and step.agent == started.agent)
                    nth = sum(step.call_id == started.call_id for step in own)
                    return same_id[min(nth, len(same_id) - 1)]
        return ToolCall(started.name, id=started.call_id)

    def tool_start(self, step: Step) -> ToolStarted | None:
        """The start of the tool call that a step is the start, a write or the result of."""
        first = self.shared_step(step.call) if step.call and isinstance(step, StateChanged | ToolFinished) else step
        return first if isinstance(first, ToolStarted) else None

    def parts_of(self, call: int, upto: int, limit: int) -> list[Step]:
        """A call's own writes and its end, without the calls under it. Of more than `limit`, the last."""
        own = f"call != 0 AND call = {call:d} AND kind IN ('state', 'tool_result', 'call_ended')"
        table = "steps INDEXED BY steps_by_call"
        return self.lineage.steps(call, upto, where=own, table=table, backwards=True, limit=limit)[::-1]

    def notes(self) -> dict[int, str]:
        rows: list[Any] = self.lineage.select("number, text", table="notes")
        return dict(rows)

    def set_note(self, number: int, text: str) -> None:
        """Put a note on a step, or with empty text take it off. Every branch that has the step shows it."""
        owner = self.lineage.owner(self.shared_step(self._checked(number)).number)
        if text.strip():
            self.db.run("REPLACE INTO notes VALUES (?, ?, ?)", (owner, number, self.db.safe(text)))
        else:
            self.db.run("DELETE FROM notes WHERE branch = ? AND number = ?", (owner, number))
