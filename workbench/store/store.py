"""The database as a whole: its sessions, search and settings."""

import os
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import msgspec
import platformdirs

from workbench.core.errors import ConflictError, InputError
from workbench.core.values import clean_text, encode
from workbench.store import catalog, erasing, search
from workbench.store.catalog import SessionInfo
from workbench.store.connection import Connection
from workbench.store.session import Session

_REF = re.compile(r"([0-9a-f]{8})(?:\.([0-9]{1,9}))?")


def default_path() -> Path:
    return Path(os.environ.get("WORKBENCH_DB") or platformdirs.user_data_path("workbench", False) / "workbench.db")


def open_store(path: str | os.PathLike[str] | None = None, *, hurried: bool = False) -> "Store":
    """Open a database, creating or migrating it as needed. Use the result as a context manager.

    `hurried` leaves new tables to their first use, and a delete that was cut short to someone else.
    """
    file = os.path.expanduser(path or default_path())  # noqa: PTH111 - Path's raises on an unknown user.
    db = Connection(Path(file).absolute(), create_late=hurried)
    if not hurried:
        erasing.finish_abandoned(db)
    return Store(db)


class Store:
    def __init__(self, db: Connection) -> None:
        self.db = db
        self.path, self.redactor = db.path, db.redactor

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()

    def transaction(self) -> AbstractContextManager[None]:
        """Make several writes all or nothing. Do not await inside."""
        return self.db.writing()

    def create_session(self, *, title: str = "", agent: str = "", format: str = "", hooks: bool = True) -> Session:
        with self.db.writing():
            session = catalog.insert_session(self.db, title=title, agent=agent, format=format)
            return Session(self.db, catalog.insert_branch(self.db, session, "main", hooks=hooks))

    def find_session(self, ref: str) -> Session | None:
        if not (match := _REF.fullmatch(ref)):
            return None
        branch = self.db.value(
            "SELECT branches.id FROM sessions JOIN branches ON session = sessions.id "
            "WHERE ref = ? AND ordinal = coalesce(?, main)",
            (match[1], match[2] and int(match[2])),
        )
        if branch is None:
            return None
        session = Session(self.db, branch)
        session.writer.recover()
        return session

    def open_session(self, ref: str) -> Session:
        if session := self.find_session(ref):
            return session
        raise InputError(f"There is no session {clean_text(ref)!r} in {self.path}; `workbench sessions` lists them")

    def sessions(self) -> list[SessionInfo]:
        """Every session, the most recently changed first."""
        sql = f"SELECT {catalog.SESSION_COLUMNS} FROM sessions ORDER BY updated DESC, id DESC"
        return [SessionInfo(*row) for row in self.db.rows(sql)]

    def launches(self) -> list[str]:
        """How each agent that has run here was started."""
        return [launch for (launch,) in self.db.rows("SELECT DISTINCT launch FROM branches WHERE launch != ''")]

    def search(self, text: str, limit: int = 200) -> list[search.Hit]:
        return search.search(self.db, text, limit)

    def delete(self, *refs: str, finish: bool = True) -> None:
        """Delete sessions, or single branches that nothing forks from, and erase their text from the file.

        The last part of erasing keeps other writers out. With `finish` off, it is left for `erasing.finish`.
        """
        with self.db.writing(durable=True):
            for session in sorted(map(self.open_session, refs), key=lambda session: -session.id):
                self._delete(session)
        (erasing.finish if finish else erasing.erase_rows)(self.db)

    def _delete(self, session: Session) -> None:
        whole = session.ref == session.root_ref
        branches = sorted(session.branches(), key=lambda branch: -branch.id)
        if not whole and (forks := [branch.ref for branch in branches if branch.parent == session.id]):
            raise InputError(f"{session.ref} has forks that need its steps; delete {', '.join(forks)} first")
        for branch in [branch for branch in branches if whole or branch.id == session.id]:
            if pid := Session(self.db, branch.id).writer.leased_by:
                raise ConflictError(f"A turn is running on {branch.ref} (pid {pid}); stop it first")
            erasing.delete_branch(self.db, branch.id)
        if whole:
            self.db.run("DELETE FROM sessions WHERE id = ?", (session.session_id,))

    def setting(self, key: str) -> Any:
        if self.db.blank:
            return None
        stored = self.db.value("SELECT value FROM settings WHERE key = ?", (self.db.safe(key),))
        return None if stored is None else self.redactor.unmask(msgspec.json.decode(stored))

    def save_setting(self, key: str, value: Any) -> None:
        self.db.run("REPLACE INTO settings VALUES (?, ?)", (self.db.safe(key), encode(self.redactor.masked(value))))
