"""What a sample's events add to its messages: times, usage, tools, changes to the store, and other agents' calls."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from msgspec import UNSET

from workbench.core.assembler import key_of
from workbench.core.changes import Change, apply_changes, plan, redo
from workbench.core.errors import StateError
from workbench.core.paths import Path, lookup
from workbench.core.values import EMPTY, Tree
from workbench.formats.readers.inspect_messages import inputs_of, read_message, reply_of

_IN_THE_SAMPLE = ("sample_init", "state", "score", "error", "call_end")


@dataclass
class Slot:
    """One message's own event, its tool's writes and inner events, and the events that follow it."""

    event: Tree = field(default_factory=dict)
    writes: list[tuple[Path, Any]] = field(default_factory=list)
    inner: list[Tree] = field(default_factory=list)
    after: list[Tree] = field(default_factory=list)


@dataclass(eq=False)
class Span:
    """`store` is the store as the span began; `slot` is the result of the tool call that it runs in."""

    name: str
    store: Tree
    slot: Slot | None = None


class Timeline:
    """`slots[0]` comes before the first message. `others` are the model calls whose replies are not in the messages."""

    def __init__(self, messages: list[Tree], events: list[Tree], pool: list[Tree]) -> None:
        self.slots = [Slot() for _ in range(len(messages) + 1)]
        self.others: dict[Span, list[Tree]] = defaultdict(list)
        self._pool = pool
        self._store = EMPTY
        self._latest = 0
        self._steps = [Span("other model calls", EMPTY)]
        self._spans: dict[str, Span] = {}
        self._unclaimed: list[Span] = []
        self._places: dict[Hashable, deque[int]] = defaultdict(deque)
        replies = {reply["id"] for event in _all(events) if (reply := reply_of(event)) and reply.get("id")}
        for place, message in enumerate(messages, 1):
            if message["role"] == "tool":
                self._places["result", message.get("tool_call_id") or ""].append(place)
            elif message["role"] == "assistant":
                for key in _keys(message, messages[place - 2], replies):
                    self._places[key].append(place)
        for event in events:
            self._add(event)

    def _add(self, event: Tree) -> None:
        span = self._spans.get(event.get("span_id", "")) or self._steps[-1]
        match event["event"]:
            case "span_begin":
                outer = self._spans.get(event.get("parent_id", ""), self._steps[0])
                self._spans[event["id"]] = Span(event["name"], self._store, outer.slot)
                self._unclaimed += [self._spans[event["id"]]] if event.get("type") == "tool" else []
            case "step" if event["action"] == "begin":
                self._steps.append(Span(event["name"], self._store, span.slot))
            case "step":
                del self._steps[max(1, len(self._steps) - 1) :]
            case "model":
                self._add_model(event, span)
            case "tool":
                self._add_tool(event)
            case "store":
                self._add_store(event, span)
            case kind if kind not in _IN_THE_SAMPLE:
                (span.slot.inner if span.slot else self.slots[self._latest].after).append(event)

    def _claim(self, event: Tree, *keys: Hashable) -> Slot | None:
        for key in keys:
            places = self._places[key]
            while places and self.slots[places[0]].event:
                places.popleft()
            if places:
                self._latest = max(self._latest, places[0])
                self.slots[places[0]].event = event
                return self.slots[places.popleft()]
        return None

    def _add_model(self, event: Tree, span: Span) -> None:
        if (reply := reply_of(event)) is None:
            self.slots[self._latest].after.append(event)
        elif not self._claim(event, ("id", reply.get("id", "")), key_of(read_message(reply))):
            inputs = inputs_of(event, self._pool)
            if slot := self._claim(event, *(("after", last.get("id", "")) for last in inputs[-1:])):
                slot.after.append({"event": "reply_before_it_was_rewritten", **reply})
            else:
                self.others[span].append(event)

    def _add_tool(self, event: Tree) -> None:
        slot = self._claim(event, ("result", event["id"]))
        if span := next((span for span in self._unclaimed if span.name == event["function"]), None):
            self._unclaimed.remove(span)
            span.slot = slot or span.slot
        # Logs from before spans hold a tool's events inside its own.
        self._steps.append(Span(event["function"], self._store, slot))
        for inner in event.get("events") or ():
            self._add(inner)
        self._steps.pop()

    def _add_store(self, event: Tree, span: Span) -> None:
        """A span reports all that changed since it began, so an outer span repeats what its inner ones said."""
        store = span.store
        for change in event["changes"]:
            with suppress(StateError):  # It builds on a write that an outer span has yet to report.
                store = _patched(store, change)
        keys = [key for key in {**span.store, **store} if store.get(key, UNSET) is not span.store.get(key, UNSET)]
        writes = [((key,), store.get(key, UNSET)) for key in keys]
        self._store = apply_changes(self._store, plan(self._store, writes))
        if span.slot:
            span.slot.writes += writes
        else:
            self.slots[self._latest].after.append({**event, "writes": writes, "by": span.name})


def _keys(reply: Tree, before: Tree, logged: set[str]) -> list[Hashable]:
    """How to find a reply's event: by its id; else by its words or, if an agent rewrote it, by what it answers."""
    if reply.get("id") in logged:
        return [("id", reply["id"])]
    return [key_of(read_message(reply)), *([("after", before["id"])] if before.get("id") else [])]


def _all(events: list[Tree]) -> Iterator[Tree]:
    for event in events:
        if event["event"] == "model":
            yield event
        yield from _all(event.get("events") or [])


def _pointer(text: str) -> Path:
    return tuple(key.replace("~1", "/").replace("~0", "~") for key in text.split("/")[1:])


def _patched(tree: Tree, change: Tree) -> Tree:
    """One operation of a JSON Patch."""
    operation, path, value = change["op"], _pointer(change["path"]), change.get("value")
    if operation in ("move", "copy"):
        value = lookup(tree, _pointer(change["from"]))
    if operation == "move":
        tree = apply_changes(tree, plan(tree, [(_pointer(change["from"]), UNSET)]))
    if operation in ("add", "move", "copy") and isinstance(items := lookup(tree, path[:-1]), list):
        place = len(items) if path[-1] == "-" else int(path[-1])
        return apply_changes(tree, redo(tree, [Change((*path[:-1], place), new=value)]))
    return apply_changes(tree, plan(tree, [(path, UNSET if operation == "remove" else value)]))
