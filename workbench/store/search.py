"""Full-text search over finished messages. The index trails the steps by a bounded backlog."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from workbench.core.steps import Failed, Step, decode_step, message_of
from workbench.core.values import clean_text
from workbench.store.catalog import BRANCH_REF
from workbench.store.connection import Connection

_BACKLOG = 256
_PAGE = 2000
_SEARCHED = "kind IN ('system', 'user', 'assistant', 'message', 'tool_result', 'error')"
# These scripts put no spaces between words, so each character is a token and a word is a phrase of them.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002ffff]")
# Hashes and base64 would be most of the index, so a word counts by its start.
_LONG_WORD = re.compile(r"(?<![A-Za-z0-9])([A-Za-z0-9]{64})[A-Za-z0-9]+")
_INDEXED = "(SELECT value FROM settings WHERE key = 'indexed')"


@dataclass(frozen=True, slots=True)
class Hit:
    ref: str
    title: str
    step: int
    snippet: str


def text_of(step: Step) -> str:
    if message := message_of(step):
        return " ".join([message.content, *(f"{call.name} {call.arguments}" for call in message.tool_calls)])
    return step.text if isinstance(step, Failed) else ""


def _spaced(text: str) -> str:
    text = _LONG_WORD.sub(lambda match: match[1], text)
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


def _entries(rows: Iterable[tuple[int, bytes]]) -> Iterable[tuple[int, str]]:
    return ((rowid, _spaced(text_of(decode_step(body)))) for rowid, body in rows)


def index_backlog(db: Connection, at_least: int = _BACKLOG) -> None:
    while (db.value(f"SELECT max(id) - {_INDEXED} FROM steps") or 0) >= at_least:
        with db.writing():
            first, newest = db.rows(f"SELECT {_INDEXED} + 1, max(id) FROM steps")[0]
            last = min(first + _PAGE, newest or 0)
            rows = db.rows(f"SELECT id, body FROM steps WHERE id BETWEEN ? AND ? AND {_SEARCHED}", (first, last))
            db.run_many("INSERT INTO search (rowid, text) VALUES (?, ?)", _entries(rows))
            db.run("UPDATE settings SET value = ? WHERE key = 'indexed'", (last,))


def forget(db: Connection, branch: int) -> bool:
    """Take a branch's words out of the index, and say if it had any. Delete its steps next, and then `compact`."""
    rows = db.rows(f"SELECT id, body FROM steps WHERE branch = ? AND id <= {_INDEXED} AND {_SEARCHED}", (branch,))
    db.run_many("INSERT INTO search (search, rowid, text) VALUES ('delete', ?, ?)", _entries(rows))
    return bool(rows)


def compact(db: Connection, *, forgot: bool) -> None:
    """FTS5 keeps deleted words until its segments merge, and SQLite hands out the ids of deleted rows again."""
    if forgot:
        db.run("INSERT INTO search (search) VALUES ('optimize')")
    db.run("UPDATE settings SET value = min(value, (SELECT coalesce(max(id), 0) FROM steps)) WHERE key = 'indexed'")


def search(db: Connection, text: str, limit: int) -> list[Hit]:
    """The newest messages that hold every word; the last word may be the start of one."""
    words = [word for word in clean_text(text).replace("\0", " ").split() if any(map(str.isalnum, word))]
    if not words:
        return []
    index_backlog(db, at_least=1)
    query = " ".join('"{}"'.format(_spaced(word).replace('"', '""')) for word in words)
    found = _matches(db, query, limit)
    if len(found) < limit and len(words[-1]) > 2:
        found = _matches(db, f"{query}*", limit)
    sql = (
        f"SELECT {BRANCH_REF}, title, number, body FROM steps "
        "JOIN branches ON branches.id = branch JOIN sessions ON sessions.id = session WHERE steps.id = ?"
    )
    return [  # One at a time: sorting rows that hold megabytes takes longer than finding them.
        Hit(ref, title, number, _snippet(text_of(decode_step(body)), words[0]))
        for hit in found
        for ref, title, number, body in db.rows(sql, hit)
    ]


def _matches(db: Connection, query: str, limit: int) -> list[tuple[int]]:
    return db.rows("SELECT rowid FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?", (query, limit))


def _snippet(text: str, word: str) -> str:
    found = re.search(re.escape(word), text, re.IGNORECASE)
    start = max(0, found.start() - 30) if found else 0
    return "…" * (start > 0) + " ".join(text[start : start + 120].split()) + "…" * (len(text) > start + 120)
