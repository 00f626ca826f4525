"""Recordings into the store and out of it. Taking one in again adds only what is new."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext

from workbench.core.recording import BranchRecord, Recording
from workbench.core.steps import Step, decode_step, is_turn, message_of
from workbench.core.values import encode
from workbench.store import catalog
from workbench.store.connection import Connection
from workbench.store.session import Session
from workbench.store.store import Store

# A long conversation is written in batches, so that other writers get their turn; importing again completes it.
_BATCH = 1000


def export_recording(session: Session) -> Recording:
    """The whole session, with this branch in focus."""
    db = session.db
    uid, created = db.rows("SELECT uid, created FROM sessions WHERE id = ?", (session.session_id,))[0]
    branches = session.branches()
    places = {branch.id: place for place, branch in enumerate(branches)}
    records = []
    for branch in branches:
        stored = Session(db, branch.id)
        records.append(
            BranchRecord(
                name=branch.name,
                parent=None if branch.parent is None else places[branch.parent],
                at=branch.at,
                subagent=branch.subagent,
                notes={number: text for number, text in stored.notes().items() if number > branch.at},
                steps=[_masked(db, step) for step in stored.steps(branch.at + 1, branch.head)],
            )
        )
    info = session.info
    return Recording(
        id=uid,
        title=info.title,
        agent=info.agent,
        format=info.format,
        created=created,
        ignore=session.ignore,
        focus=places[session.id],
        branches=records,
    )


def _masked(db: Connection, step: Step) -> Step:
    if not db.secrets.values:
        return step
    body = encode(step)
    return step if (masked := db.secrets.mask_json(body)) == body else decode_step(masked)


def import_recording(
    store: Store,
    recording: Recording,
    *,
    native: bool = False,
    file: str = "",
    position: int = 0,
    grouped: bool = False,
) -> Session:
    """Store a recording, and return its branch in focus.

    It is known again by its id; lacking one, by its file's name, its position there and its first message.
    """
    db = store.db
    source = _source(recording, file, position)
    short = sum(len(branch.steps) for branch in recording.branches) <= _BATCH
    with db.writing() if short else nullcontext():
        session = _known(db, recording, source, native)
        merging = _Merge(db, session) if session else None
        if merging is None:
            with db.writing():
                session = catalog.insert_session(
                    db,
                    title=recording.title,
                    agent=recording.agent,
                    format=recording.format,
                    uid=recording.id if native else "",
                    source=source,
                    collection=file if grouped else "",
                    ignore=recording.ignore,
                    created=recording.created,
                )
                main = Session(db, catalog.insert_branch(db, session, recording.branches[0].name))
                main.append(recording.branches[0].steps[:_BATCH])
            merging = _Merge(db, session)
        return merging.take(recording)


def _source(recording: Recording, file: str, position: int) -> str:
    if recording.id:
        return f"{recording.format}:{recording.id}"
    first = next((message_of(step) for step in recording.branches[0].steps if is_turn(step)), None)
    return hashlib.sha256(encode([recording.format, file, position, first.content if first else ""])).hexdigest()[:32]


def _known(db: Connection, recording: Recording, source: str, native: bool) -> int | None:
    """The stored session that this recording is an earlier, later or diverging copy of."""
    steps = recording.branches[0].steps
    own = db.safe(recording.id) if native and recording.id else None
    for session, branch in db.rows(
        "SELECT sessions.id, branches.id FROM sessions JOIN branches ON session = sessions.id AND ordinal = 1 "
        "WHERE source = ?1 OR uid = ?2 OR ref = ?2",
        (db.safe(source), own),
    ):
        stored = Session(db, branch)
        common = _common(stored, 0, steps)
        if common in (len(steps), stored.length):
            return int(session)
        continued_here = stored.step(common).origin != "imported"
        if (own and common) or ((recording.id or continued_here) and any(map(is_turn, steps[:common]))):
            return int(session)
    return None


def _common(stored: Session, first: int, steps: Sequence[Step]) -> int:
    count = 0
    for have, new in zip(stored.steps(first), steps, strict=False):
        if encode(have) != encode(new) and encode(have) != encode(decode_step(encode(_masked(stored.db, new)))):
            break
        count += 1
    return count


class _Merge:
    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._session = db, session
        self._stored = {branch.id: branch for branch in catalog.list_branches(db, session)}
        self._free = dict(self._stored)

    def take(self, recording: Recording) -> Session:
        placed: list[Session] = []
        for record in recording.branches:
            parent = None if record.parent is None else placed[record.parent]
            placed.append(branch := self._place(record, parent, record.at, record.steps))
            for number in record.notes.keys() - branch.notes().keys() if record.notes else ():
                if 0 <= number < branch.length:
                    branch.set_note(number, record.notes[number])
        return placed[recording.focus]

    def _place(self, record: BranchRecord, parent: Session | None, at: int, steps: Sequence[Step]) -> Session:
        """Find or make the branch that goes on from a parent's step with these steps."""
        common, match = self._closest(record, parent, at, steps)
        if match is None:
            name = record.name if at == record.at else f"{record.name} (imported again)"
            with self._db.writing():
                parent_id = parent.id if parent else None
                branch = catalog.insert_branch(
                    self._db, self._session, name, parent=parent_id, at=at, subagent=record.subagent
                )
            match = Session(self._db, branch)
        elif common < len(steps) and at + 1 + common < match.length:
            return self._place(record, match, at + common, steps[common:])
        self._free.pop(match.id, None)
        for start in range(common, len(steps), _BATCH):
            match.append(steps[start : start + _BATCH])
        return match

    def _closest(
        self, record: BranchRecord, parent: Session | None, at: int, steps: Sequence[Step]
    ) -> tuple[int, Session | None]:
        owner = parent.lineage.owner(at) if parent else None
        best: tuple[int, bool] = (0, False)
        match = None
        for info in self._free.values():
            joins = None if info.parent is None else catalog.owner_of(self._stored, info.parent, at)
            if (info.at, joins, info.subagent) != (at, owner, record.subagent):
                continue
            stored = Session(self._db, info.id)
            common = _common(stored, at + 1, steps)
            related = common in (len(steps), stored.length - at - 1) or common > record.subagent
            if related and (score := (common, info.name == record.name)) > best:
                best, match = score, stored
        return best[0], match
