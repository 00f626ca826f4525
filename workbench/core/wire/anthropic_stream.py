"""Between an Anthropic reply and its events."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from workbench.core.deltas import Delta
from workbench.core.errors import FormatError
from workbench.core.messages import parse_call
from workbench.core.values import Tree, to_json
from workbench.core.wire.envelope import Event, check_stream
from workbench.core.wire.fields import as_object, count_at, object_at, objects_at, reader, rest, text_at

_STOP = ("stop_reason", "stop_sequence", "stop_details")


class Assembler:
    def __init__(self) -> None:
        self._envelope: Tree = {}
        self._blocks: dict[int, Tree] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._error: Any = None
        self._ended = False

    @reader
    def feed(self, event: Any) -> list[Delta]:
        event = as_object(event, "an event")
        match event.get("type"):
            case "message_start":
                self._envelope = dict(object_at(event, "message"))
                self._blocks = {i: dict(block) for i, block in enumerate(objects_at(self._envelope, "content"))}
            case "content_block_start":
                block = self._blocks[count_at(event, "index")] = dict(object_at(event, "content_block"))
                return _deltas(block)
            case "content_block_delta":
                return self._take(count_at(event, "index"), object_at(event, "delta"))
            case "message_delta":
                usage = object_at(self._envelope, "usage") | rest(object_at(event, "usage"))
                self._envelope |= rest(event, "type", "delta") | rest(object_at(event, "delta")) | {"usage": usage}
            case "message_stop":
                self._ended = True
            case "error":
                self._error = event.get("error") or event
        return []

    def _take(self, index: int, delta: Tree) -> list[Delta]:
        if (block := self._blocks.get(index)) is None:
            raise FormatError(f"The stream continues block {index}, which it never started")
        for key, value in rest(delta, "type").items():
            if key == "citation":
                block["citations"] = [*objects_at(block, "citations"), value]
            elif isinstance(value, str):
                self._pieces[index, key].append(value)
            else:
                block[key] = value
        return _deltas(delta)

    @reader
    def body(self) -> Tree:
        check_stream(self._error, self._ended)
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, key), pieces in self._pieces.items():
            block, text = blocks.get(index, {}), "".join(pieces)
            if key != "partial_json":
                block[key] = text_at(block, key) + text
            elif text:
                call = parse_call("", text)
                block["input"] = text if call.invalid else call.args
        return self._envelope | {"content": list(blocks.values())}


def _deltas(piece: Tree) -> list[Delta]:
    deltas = [Delta("reasoning", text_at(piece, "thinking")), Delta("text", text_at(piece, "text"))]
    return [delta for delta in deltas if delta.text]


def split(body: Tree) -> list[Event]:
    opening: Tree = body | dict.fromkeys(_STOP) | {"content": [], "usage": body["usage"] | {"output_tokens": 0}}
    events: list[Tree] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(body["content"]):
        events += (event | {"index": index} for event in _block_events(block))
    events.append({"type": "message_delta", "delta": {key: body.get(key) for key in _STOP}, "usage": body["usage"]})
    events.append({"type": "message_stop"})
    return [(event["type"], event) for event in events]


def _block_events(block: Tree) -> Iterator[Tree]:
    keys = {"text": ["text"], "thinking": ["thinking", "signature"]}.get(block.get("type", ""), [])
    start = block | dict.fromkeys(keys, "")
    deltas = [{"type": f"{key}_delta", key: block[key]} for key in keys if block.get(key)]
    if block.get("type") in ("tool_use", "server_tool_use"):
        start["input"] = {}
        deltas.append({"type": "input_json_delta", "partial_json": to_json(block.get("input", {}))})
    yield {"type": "content_block_start", "content_block": start}
    yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop"}
