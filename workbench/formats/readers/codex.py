"""Codex rollouts: Responses items among events that repeat them, count their tokens and undo turns."""

from typing import Any

from workbench.core.builder import RecordingBuilder, Thread
from workbench.core.messages import text_message
from workbench.core.recording import Recording
from workbench.formats.readers.codex_turns import Rollout
from workbench.formats.readers.common import as_text, kept_if_malformed, objects, records, timestamp, without
from workbench.formats.readers.tree import grow


def conversations(data: Any) -> list[Any] | None:
    lines = list(objects(records(data)))
    match lines:
        case [{"session": {"id": _, "timestamp": _} as header, "items": list(items)}]:
            return [_enveloped(header, items)]
        case [{"id": _, "timestamp": _} as header, *items] if _has_bare_items(header, items):
            return [_enveloped(header, items)]
    if not any(line.get("type") in ("session_meta", "response_item") and "payload" in line for line in lines):
        return None
    sessions: list[list[Any]] = []
    for line in lines:
        if not sessions or (line.get("type") == "session_meta" and not _continues(sessions[-1], line)):
            sessions.append([])
        sessions[-1].append(line)
    return sessions


def _has_bare_items(header: Any, lines: list[Any]) -> bool:
    if any(line.get("record_type") == "state" for line in lines):
        return True
    return "instructions" in header and bool(lines) and all("type" in line for line in lines)


def _enveloped(header: Any, items: list[Any]) -> list[Any]:
    """The first versions wrote a header and bare items, as one object or a line each."""
    lines = [{"type": "response_item", "payload": item} for item in objects(items) if "type" in item]
    return [{"type": "session_meta", "payload": header}, *lines]


def _continues(session: list[Any], header: Any) -> bool:
    """A forked session repeats the header of the one that it came from."""
    own = session[0].get("payload") or {}
    return session[-1].get("type") == "session_meta" or header["payload"].get("id") in (
        own.get("id"),
        own.get("forked_from_id"),
    )


def read(item: Any) -> Recording:
    header = item[0]["payload"] if item[0].get("type") == "session_meta" else {}
    builder = RecordingBuilder(metadata=without(header, "id", "timestamp", "instructions", "base_instructions"))
    if instructions := (header.get("base_instructions") or {}).get("text") or header.get("instructions"):
        builder.main.message(text_message("system", instructions))
    rollout = Rollout()
    for line in item:
        with kept_if_malformed(line, rollout.remark):
            rollout.take(line.get("type"), line.get("payload", line), timestamp(line.get("timestamp")))

    def add(thread: Thread, run: list[int]) -> None:
        for turn in run:
            for entry in rollout.turns[turn]:
                entry(thread)

    grow(builder, builder.main, rollout.parents, len(rollout.turns) - 1, add)
    return builder.finish(
        id=as_text(header.get("id")), title=rollout.title, agent="Codex", created=timestamp(header.get("timestamp"))
    )
