"""LangChain's message lists, and LangGraph's thread states, checkpoint histories and streams."""

from collections.abc import Iterable
from typing import Any

from workbench.core.builder import RecordingBuilder, Thread
from workbench.core.errors import FormatError
from workbench.core.recording import Recording
from workbench.core.values import Tree
from workbench.formats.readers.common import as_text, matching, records, timestamp, without
from workbench.formats.readers.frameworks import holds, lists_under
from workbench.formats.readers.langchain_messages import add_message, flat, is_message
from workbench.formats.readers.langchain_stream import is_stream_event, joined, replayed
from workbench.formats.readers.tree import grow

_STATE_KEYS = ("values", "channel_values", "outputs")


def conversations(data: Any) -> list[Any] | None:
    """Each conversation is a list of snapshots of one thread."""
    if snapshots := matching(data, lambda record: holds(_values(record).get("messages"), is_message)):
        threads: dict[object, list[Any]] = {}
        for place, snapshot in enumerate(snapshots):
            thread = _setting(snapshot, "thread_id") if _checkpoint(snapshot) else ""
            threads.setdefault(thread or place, []).append(snapshot)
        return list(threads.values())
    if isinstance(data, list) and any(map(is_stream_event, data)):
        return [[replayed(data)]]
    found = lists_under(data, "messages", is_message)
    return found and _successive(found)


def _successive(states: list[Any]) -> list[Any]:
    """A stream of whole states is one conversation: each state starts with the messages of the one before."""
    threads: list[list[Tree]] = []
    before: list[object] = []
    for place, state in enumerate(states):
        messages = state.get("messages") if isinstance(state, dict) else None
        ids = [flat(message).get("id") for message in records(messages)]
        if not (before and all(before) and ids[: len(before)] == before):
            threads.append([])
        links = {"checkpoint_id": f"{place:012}", "parent_checkpoint_id": f"{place - 1:012}"}
        threads[-1].append({"values": state, **links})
        before = ids
    return threads


def _values(snapshot: Tree) -> Tree:
    return next((snapshot[key] for key in _STATE_KEYS if isinstance(snapshot.get(key), dict)), {})


def _setting(snapshot: Any, name: str, places: Iterable[str] = ("checkpoint", "config", "metadata")) -> str:
    """The server's and the library's snapshots keep their ids in different places."""
    if not isinstance(snapshot, dict):
        return ""
    holders = [holder.get("configurable", holder) for key in places if isinstance(holder := snapshot.get(key), dict)]
    return next((as_text(holder[name]) for holder in (*holders, snapshot) if holder.get(name)), "")


def _checkpoint(snapshot: Any) -> str:
    return _setting(snapshot, "checkpoint_id", ("checkpoint", "config"))


def _parent(snapshot: Tree) -> str:
    links = {key: snapshot.get(key) for key in ("parent_checkpoint", "parent_config")}
    return _setting(links, "checkpoint_id", links) or snapshot.get("parent_checkpoint_id") or ""


def read(item: Any) -> Recording:
    # Checkpoint ids sort by time.
    by_id = {_checkpoint(snapshot): snapshot for snapshot in sorted(item, key=_checkpoint)}
    parents = {checkpoint: _parent(snapshot) or None for checkpoint, snapshot in by_id.items()}
    builder = RecordingBuilder()

    def add(thread: Thread, run: list[str]) -> None:
        for checkpoint in run:
            _add_snapshot(thread, by_id[checkpoint], by_id.get(parent, {}) if (parent := parents[checkpoint]) else {})

    grow(builder, builder.main, parents, max(by_id), add)
    newest = by_id[max(by_id)]
    if "messages" not in _values(newest):
        raise FormatError("It has no messages")
    _add_pending(builder.main, newest)
    title = _values(newest).get("title")
    return builder.finish(
        id=_setting(newest, "thread_id"),
        title=title if isinstance(title, str) else "",
        agent=_setting(newest, "graph_id"),
    )


def _messages(snapshot: Tree) -> list[Tree]:
    return joined(map(flat, _values(snapshot).get("messages") or ()))


def _add_snapshot(thread: Thread, snapshot: Tree, before: Tree) -> None:
    time, messages, known = timestamp(snapshot.get("created_at")), _messages(snapshot), _messages(before)
    old = {message.get("id") or place: message for place, message in enumerate(known)}
    new = []
    for place, message in enumerate(messages):
        if (was := old.pop(message.get("id") or place, None)) is None:
            new.append(message)
        elif was != message:
            thread.remark("The graph rewrote an earlier message", message, time=time)
    if old:
        thread.remark("The graph removed earlier messages", list(old), time=time)
    writes = [((), {key: value for key, value in _values(snapshot).items() if key != "messages"})]
    for message in new:
        add_message(thread, message, time=time, writes=writes if before and len(new) == 1 else ())
    thread.write(writes, by=", ".join(before.get("next") or ()), time=time)


def _add_pending(thread: Thread, snapshot: Tree) -> None:
    for task in snapshot.get("tasks") or ():
        if isinstance(task, dict) and task.get("error"):
            thread.error(f"{task.get('name')}: {as_text(task['error'])}")
    if waiting := without({key: snapshot.get(key) for key in ("next", "interrupts")}):
        thread.remark("The graph has not finished", waiting)
    if others := snapshot.get("other_events"):
        thread.remark("Other events of the stream", others)
