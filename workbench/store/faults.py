"""Tell a fault of the machine, which gets advice, from a bug, which gets a traceback."""

import sqlite3
from contextlib import closing
from pathlib import Path

from workbench.core.errors import StoreError

_OLDEST_SQLITE = (3, 32)  # For iif(). So no UPDATE FROM (3.33), RETURNING (3.35) or ->> (3.38).
_EXTENSIONS = {"FTS5": "SELECT fts5_source_id()", "JSON": "SELECT * FROM json_each('[]')"}
ADVICE = {
    sqlite3.SQLITE_FULL: "the disk is full; free some space and try again",
    sqlite3.SQLITE_IOERR: "the disk refused a read or write; it may be full or failing",
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only",
    sqlite3.SQLITE_PERM: "permission denied",
    sqlite3.SQLITE_CANTOPEN: "the file cannot be opened; check the path and its permissions",
    sqlite3.SQLITE_BUSY: "another program has locked it; close that program and try again",
    sqlite3.SQLITE_NOTADB: "it is not a database",
    sqlite3.SQLITE_CORRUPT: "the file is damaged",
    sqlite3.SQLITE_TOOBIG: "a value is too large to store",
}
FORKED = "it was opened before this process was forked; open it only in the child, or start the child with spawn"


def code_of(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0) & 0xFF)


def require_sqlite() -> None:
    found, advice = f"This Python has SQLite {sqlite3.sqlite_version}", "use a Python with a newer SQLite"
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StoreError(f"{found}, and Workbench needs {'.'.join(map(str, _OLDEST_SQLITE))} or later; {advice}")
    with closing(sqlite3.connect(":memory:")) as scratch:
        for name, probe in _EXTENSIONS.items():
            try:
                scratch.execute(probe)
            except sqlite3.OperationalError as error:
                raise StoreError(f"{found} without {name}, which Workbench needs; {advice}") from error


def refusal(path: Path, reason: str | None) -> StoreError:
    return StoreError(f"Cannot use the database {path}: {reason}")


def explain(path: Path, error: sqlite3.Error) -> Exception:
    if advice := ADVICE.get(code_of(error)):
        return refusal(path, advice)
    if "closed database" in str(error):
        return StoreError(f"The database {path} has been closed")
    return error
