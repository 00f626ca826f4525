"""Recordings of LangChain's and LangGraph's streams: chunks to merge, and events that repeat each other."""

from collections.abc import Iterable, Iterator
from typing import Any

from workbench.core.values import Tree, encode
from workbench.formats.readers.common import records
from workbench.formats.readers.langchain_messages import flat, is_message, role_of

_WITH_MESSAGES = ("messages", "values", "updates", "on_chat_model", "on_tool_end")
_GROWING = frozenset(
    ("content", "text", "args", "arguments", "partial_json", "reasoning", "reasoning_content", "thinking", "signature")
)


def _is_chunk(message: Tree) -> bool:
    return str(message.get("type")).endswith("Chunk") or "tool_call_chunks" in message


def _merged(old: Any, new: Any, key: str = "") -> Any:
    """Two chunks as one: streamed text is joined, counts add up, and list items meet by their `index`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merged(old.get(name), value, name) for name, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return _merged_lists(old, new)
    if type(old) is type(new) is int and key != "index":
        return old + new
    if key not in _GROWING or not old or not new:
        return old or new
    if type(old) is type(new) is str:
        return old + new
    return [*records(old), *records(new)]


def _merged_lists(old: list[Any], new: list[Any]) -> list[Any]:
    items = list(old)
    for item in new:
        index = item.get("index") if isinstance(item, dict) else None
        places = [place for place, other in enumerate(items) if isinstance(other, dict) and other.get("index") == index]
        # Without an index, a piece of a call that has no name goes on from the last call.
        goes_on = index is not None or (isinstance(item, dict) and "args" in item and not item.get("name"))
        if places and goes_on:
            items[places[-1]] = _merged(items[places[-1]], item)
        else:
            items.append(item)
    return items


def joined(messages: Iterable[Tree]) -> list[Tree]:
    """Merge each chunk into the one with its id or, lacking an id, into a chunk just before it."""
    whole: list[Tree] = []
    places: dict[str, int] = {}
    for message in messages:
        last = len(whole) - 1 if whole and _is_chunk(whole[-1]) else len(whole)
        place = len(whole)
        if _is_chunk(message):
            place = places.setdefault(message["id"], place) if message.get("id") else last
        if place == len(whole):
            whole.append(message)
        else:
            whole[place] = _merged(whole[place], message)
    return whole


def _event(record: Any) -> tuple[str, Any]:
    """An event's mode and payload, as the server, `astream_events` and each version of `stream` give them."""
    match record:
        case {"event": str(name), "data": payload} | {"type": str(name), "data": payload, "ns": _}:
            return name.partition("|")[0], payload
        case [*_, str(name), payload]:
            return name, payload
        case [_, {"langgraph_node": _}]:
            return "messages", record
        case dict() if all(isinstance(update, dict) and "messages" in update for update in record.values()):
            return "updates", record
    return "", None


def _within(value: Any) -> Iterator[Tree]:
    if isinstance(value, dict) and flat(value).keys() >= {"type", "content"} and role_of(flat(value)):
        yield flat(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _within(item)


def is_stream_event(record: Any) -> bool:
    name, payload = _event(record)
    return name.startswith(_WITH_MESSAGES) and any(map(is_message, _within(payload)))


def replayed(stream: list[Any]) -> Tree:
    """The snapshot that a stream ends in. A message comes several times: in pieces, whole, and in each later state."""
    state: Tree = {}
    messages: list[Tree] = []
    places: dict[object, int] = {}
    others = []
    for record in stream:
        name, payload = _event(record)
        if name == "values" and isinstance(payload, dict):
            state = payload
        elif name == "updates" and isinstance(payload, dict):
            state = state | {
                key: value for node in payload.values() if isinstance(node, dict) for key, value in node.items()
            }
        elif not name.startswith((*_WITH_MESSAGES, "on_")):
            others.append(record)
        for message in _within(payload) if name.startswith(_WITH_MESSAGES) else ():
            piece = name in ("messages", "on_chat_model_stream") and _is_chunk(message)
            # A message may get its id only as it enters the state; until then it is known by what it says.
            words = encode([role_of(message), message["content"], message.get("tool_call_id")])
            key = message.get("id") or words
            if key not in places:
                places[key] = places.pop(words, len(messages))
            if (place := places[key]) == len(messages):
                messages.append(message)
            else:
                messages[place] = _merged(messages[place], message) if piece else message
    return {"values": {**state, "messages": messages}, "other_events": others}
