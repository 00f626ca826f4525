"""The tables, as migrations. A released migration is never edited; the format version is their number."""

import sqlite3
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = 0x574B4248
VERSION = 1

_FIRST = """
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    ref TEXT NOT NULL UNIQUE,
    uid TEXT NOT NULL,
    source TEXT NOT NULL,
    title TEXT NOT NULL,
    agent TEXT NOT NULL,
    format TEXT NOT NULL,
    collection TEXT NOT NULL,
    ignore TEXT NOT NULL,
    forks INTEGER NOT NULL,
    main INTEGER NOT NULL,
    created REAL NOT NULL,
    updated REAL NOT NULL
);
CREATE INDEX sessions_by_uid ON sessions (uid);
CREATE INDEX sessions_by_source ON sessions (source);
CREATE TABLE branches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL,
    ordinal INTEGER NOT NULL,
    name TEXT NOT NULL,
    parent INTEGER,
    at INTEGER NOT NULL,
    subagent INTEGER NOT NULL,
    hooks INTEGER NOT NULL,
    launch TEXT NOT NULL DEFAULT '',
    unsent TEXT NOT NULL DEFAULT '',
    holder TEXT,
    draft BLOB,
    UNIQUE (session, ordinal)
);
CREATE TABLE steps (
    id INTEGER PRIMARY KEY,
    branch INTEGER NOT NULL,
    number INTEGER NOT NULL,
    kind TEXT NOT NULL,
    tool TEXT,
    failed INTEGER NOT NULL,
    seconds REAL,
    totals BLOB NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (branch, number)
);
CREATE INDEX steps_by_kind ON steps (branch, kind, number, failed, tool, seconds);
CREATE TABLE writes (
    branch INTEGER NOT NULL,
    path BLOB NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (branch, path, number)
) WITHOUT ROWID;
CREATE TABLE snapshots (
    branch INTEGER NOT NULL,
    number INTEGER NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (branch, number)
);
CREATE TABLE notes (
    branch INTEGER NOT NULL,
    number INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (branch, number)
) WITHOUT ROWID;
CREATE TABLE settings (key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
CREATE VIRTUAL TABLE search USING fts5 (text, content='', columnsize=0, tokenize='unicode61 remove_diacritics 2');
INSERT INTO settings VALUES ('indexed', 0)
"""


def create_tables(db: "Database") -> None:
    for statement in _FIRST.split(";"):
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute("PRAGMA user_version = 1")


def migrate(connection: sqlite3.Connection) -> None:
    """Importing sqlite-utils takes a third of a command's time, so only a file that needs migrating pays for it."""
    from sqlite_utils import Database, Migrations

    migrations = Migrations("workbench")
    migrations()(create_tables)
    migrations.apply(Database(connection, execute_plugins=False, recursive_triggers=False))
