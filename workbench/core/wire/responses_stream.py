"""Between a Responses reply and its events."""

from collections.abc import Iterator
from typing import Any

from workbench.core.deltas import Delta
from workbench.core.values import Tree
from workbench.core.wire.envelope import Event, check_stream
from workbench.core.wire.fields import as_object, count_at, object_at, reader, text_at

_ARGUMENTS = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}


class Assembler:
    """The closing event repeats the whole reply, so deltas are only passed on."""

    def __init__(self) -> None:
        self._response: Tree | None = None
        self._items: dict[int, Tree] = {}
        self._error: Any = None

    @reader
    def feed(self, event: Any) -> list[Delta]:
        event = as_object(event, "an event")
        match text_at(event, "type").removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                return [Delta("text", text)] if (text := text_at(event, "delta")) else []
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                return [Delta("reasoning", text)] if (text := text_at(event, "delta")) else []
            case "reasoning_summary_part.added" if count_at(event, "summary_index"):
                return [Delta("reasoning", "\n\n")]
            case "output_item.done":
                self._items[count_at(event, "output_index") if "output_index" in event else len(self._items)] = (
                    object_at(event, "item")
                )
            case "completed" | "incomplete":
                self._response = object_at(event, "response")
            case "failed":
                self._error = object_at(event, "response").get("error") or "the response failed"
            case "error":
                self._error = event.get("error") or event
        return []

    def body(self) -> Tree:
        check_stream(self._error, self._response is not None)
        response = self._response or {}
        # Some servers leave the items out of the closing event.
        return response | {"output": response.get("output") or [item for _, item in sorted(self._items.items())]}


def split(body: Tree) -> list[Event]:
    opening: Tree = body | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events: list[tuple[str, Tree]] = [("created", {"response": opening}), ("in_progress", {"response": opening})]
    for index, item in enumerate(body["output"]):
        events += ((name, fields | {"output_index": index}) for name, fields in _item_events(item))
    events.append((body["status"], {"response": body}))
    return [
        (f"response.{name}", {"type": f"response.{name}", "sequence_number": number, **fields})
        for number, (name, fields) in enumerate(events)
    ]


def _item_events(item: Tree) -> Iterator[tuple[str, Tree]]:
    kind = text_at(item, "type")
    blank: Tree = {}
    inner: list[tuple[str, Tree]] = []
    if kind in _ARGUMENTS:
        key, name = _ARGUMENTS[kind]
        blank, inner = {key: ""}, _text_events(name, key, item.get(key, ""), {})
    elif kind == "reasoning" or (kind == "message" and item.get("role") == "assistant"):
        key = "content" if kind == "message" else "summary"
        blank = {key: []}
        inner = [event for index, part in enumerate(item[key]) for event in _part_events(part, key, index)]
    yield (
        "output_item.added",
        {"item": item | blank | ({"status": "in_progress"} if blank and "status" in item else {})},
    )
    yield from ((name, fields | {"item_id": item.get("id", "")}) for name, fields in inner)
    yield "output_item.done", {"item": item}


def _part_events(part: Tree, within: str, index: int) -> list[tuple[str, Tree]]:
    place: Tree = {f"{within}_index": index}
    key = "refusal" if part.get("type") == "refusal" else "text"
    if within == "summary":
        name, texts = "reasoning_summary_part", _text_events("reasoning_summary_text", key, part.get(key, ""), place)
    elif key == "refusal":
        name, texts = "content_part", _text_events("refusal", key, part[key], place)
    else:
        name, texts = "content_part", _text_events("output_text", key, part.get(key, ""), place | {"logprobs": []})
    return [(f"{name}.added", place | {"part": part | {key: ""}}), *texts, (f"{name}.done", place | {"part": part})]


def _text_events(name: str, key: str, text: str, fields: Tree) -> list[tuple[str, Tree]]:
    return [(f"{name}.delta", fields | {"delta": text}), (f"{name}.done", fields | {key: text})]
