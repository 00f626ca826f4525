"""Deleting. A branch is gone at once; its rows and words are then erased in shifts, so that others can write meanwhile.

Each deleted branch leaves a mark in the settings until it is erased. The mark names the process that is at work, and if
that dies, whoever next opens the file finishes.
"""

from collections.abc import Iterator
from contextlib import suppress

from workbench.core.errors import StoreError
from workbench.store import search
from workbench.store.connection import Connection
from workbench.store.holders import live_pid, new_holder

_MARK = "erasing:"
_ROWS_AT_ONCE = {"writes": ("path, number", 1000), "snapshots": ("number", 4), "notes": ("number", 1000)}


def delete_branch(db: Connection, branch: int) -> None:
    """Call `erase` once the transaction has ended."""
    db.run("DELETE FROM branches WHERE id = ?", (branch,))
    db.run("REPLACE INTO settings VALUES (?, ?)", (f"{_MARK}{branch}", new_holder()))
    db.forget_reads()


def _marks(db: Connection) -> dict[int, str]:
    rows = db.rows(f"SELECT key, value FROM settings WHERE key GLOB '{_MARK}*'")
    return {int(key.removeprefix(_MARK)): holder for key, holder in rows}


def finish_abandoned(db: Connection) -> None:
    if (marks := _marks(db)) and not any(map(live_pid, marks.values())):
        with suppress(StoreError):  # A file that cannot be written can still be read.
            erase(db)


def erase(db: Connection) -> None:
    branches = list(_marks(db))
    try:
        db.in_shifts(unit for branch in branches for unit in _erase_rows(db, branch))
        db.in_shifts(search.drop_forgotten(db))
        db.in_shifts(db.release_space())
        emptied = db.empty_log()
        with db.writing():
            db.run_many("DELETE FROM settings WHERE key = ?", [(f"{_MARK}{branch}",) for branch in branches])
    except StoreError as error:
        raise StoreError(f"Deleted, but the text is not erased yet. {error}") from error
    if not emptied:
        raise StoreError(f"Deleted, but the text stays in {db.path} until another program stops reading it")


def _erase_rows(db: Connection, branch: int) -> Iterator[None]:
    while search.delete_first_steps(db, branch):
        yield
    for table, (key, count) in _ROWS_AT_ONCE.items():
        some = f"SELECT {key} FROM {table} WHERE branch = ?1 LIMIT {count}"
        while db.rows(f"DELETE FROM {table} WHERE branch = ?1 AND ({key}) IN ({some}) RETURNING 1", (branch,)):
            yield
