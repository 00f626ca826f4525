"""claude.ai's data export, and the web app's own shape, which adds parents and so branches."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from workbench.core.builder import RecordingBuilder, Thread
from workbench.core.messages import Image, Message, Opaque, Part, Reasoning, Text, ToolReturn, parse_call
from workbench.core.recording import Recording
from workbench.formats.readers.common import as_text, exported_conversations, matching, timestamp, without
from workbench.formats.readers.tree import grow

_INLINE_THINKING = re.compile(r"<antThinking>((?:[^<]|<(?!/?antThinking>))*+)</antThinking>")
_FINISH = {"max_tokens": "length", "user_canceled": "interrupted", "refusal": "refusal"}


def conversations(data: Any) -> list[Any] | None:
    return matching(data, lambda record: "chat_messages" in record and {"uuid", "name"} & record.keys())


def unpack(names: list[str], load: Callable[[str], Any]) -> list[Any] | None:
    return conversations(exported_conversations(names, load))


def read(item: Any) -> Recording:
    messages = item["chat_messages"]
    place = {message["uuid"]: index for index, message in enumerate(messages) if "uuid" in message}
    parents = {
        index: place.get(message["parent_message_uuid"]) if message.get("parent_message_uuid") else index - 1
        for index, message in enumerate(messages)
    }
    builder = RecordingBuilder()

    def add(thread: Thread, run: list[int]) -> None:
        for index in run:
            _add_message(thread, messages[index], item.get("model") or "")

    grow(builder, builder.main, parents, place.get(item.get("current_leaf_message_uuid"), len(messages) - 1), add)
    return builder.finish(
        id=as_text(item.get("uuid")), title=as_text(item.get("name")), created=timestamp(item.get("created_at"))
    )


def _add_message(thread: Thread, message: Any, model: str) -> None:
    time = timestamp(message.get("created_at"))
    blocks = [block for block in message.get("content") or () if block.get("type") != "text" or block.get("text")]
    if not blocks and message.get("text"):
        blocks = [{"type": "text", "text": message["text"]}]
    if message["sender"] != "assistant":
        parts = [Text(block["text"]) if block["type"] == "text" else Opaque(block["type"], block) for block in blocks]
        thread.message(Message("user", (*parts, *_uploads(message))), time=time)
        return
    # One message holds a whole turn: replies, and between them the results of their calls.
    runs = [list(run) for _, run in groupby(blocks, key=lambda block: block["type"] == "tool_result")] or [[]]
    for run in runs:
        if run and run[0]["type"] == "tool_result":
            for block in run:
                thread.message(_result(block), time=timestamp(block.get("stop_timestamp")) or time)
            continue
        last = run is runs[-1]
        reply = (*(part for block in run for part in _reply_parts(block)), *(_uploads(message) if last else ()))
        start, stop = (
            (timestamp(run[0].get("start_timestamp")), timestamp(run[-1].get("stop_timestamp"))) if run else (0, 0)
        )
        thread.message(
            Message("assistant", reply),
            time=stop or time,
            seconds=round(max(0.0, stop - start), 3) if start else 0.0,
            model=model,
            finish=_FINISH.get(message.get("stop_reason"), "done") if last else "done",
        )


def _reply_parts(block: Any) -> Iterator[Part]:
    match block["type"]:
        case "text":
            for index, piece in enumerate(_INLINE_THINKING.split(block["text"])):
                if piece:
                    yield Reasoning(piece) if index % 2 else Text(piece)
            if block.get("citations"):
                yield Opaque("citations", block["citations"])
        case "thinking":
            yield Reasoning(as_text(block.get("thinking")))
        case "tool_use":
            yield parse_call(block["name"], block.get("input"), block.get("id") or "")
        case kind:
            yield Opaque(kind, without(block))


def _result(block: Any) -> Message:
    content = block.get("content") or []
    pieces = content if isinstance(content, list) else [{"type": "text", "text": as_text(content)}]
    text = "\n".join(piece["text"] for piece in pieces if piece.get("type") == "text")
    rest = [Opaque(as_text(piece.get("type")), piece) for piece in pieces if piece.get("type") != "text"]
    result = ToolReturn(block.get("tool_use_id") or "", block.get("name") or "", text, bool(block.get("is_error")))
    return Message("tool", (result, *rest))


def _uploads(message: Any) -> Iterator[Part]:
    for attachment in message.get("attachments") or ():
        yield Opaque("attachment", without(attachment))
    for file in message.get("files_v2") or message.get("files") or ():
        if file.get("file_kind") == "image":
            yield Image(file.get("preview_url") or file["file_name"])
        else:
            yield Opaque("file", without(file))
