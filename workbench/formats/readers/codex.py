"""Codex rollouts: Responses items among events that repeat them, count their tokens and undo turns."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from workbench.core.builder import RecordingBuilder, Thread
from workbench.core.messages import Message, Text, text_message
from workbench.core.recording import Recording
from workbench.core.steps import Interrupted, Usage
from workbench.core.wire import responses
from workbench.formats.readers.api import objects
from workbench.formats.readers.common import as_text, kept_if_malformed, records, timestamp, without
from workbench.formats.readers.tree import grow

_INJECTED = re.compile(
    r"\s*(?:<(?:environment_context|user_instructions|subagent_notification|turn_aborted|user_shell_command|user_action"
    r"|skill|hook_prompt|recommended_plugins)[ >]|# AGENTS\.md instructions)"
)
# Events that repeat an item or only drive the program's display.
_REPEATS = re.compile(
    r"user_message|agent_(message|reasoning).*|(task|turn|item)_(started|completed?)|.*_(begin|end|delta)"
)
_EXIT_CODE = re.compile(
    r'^(?:Process exited with code|Exit code:) (-?\d+)|"metadata": ?\{"exit_code": ?(-?\d+)', re.MULTILINE
)
_WALL_TIME = re.compile(r"^Wall time: (\d{1,9}(?:\.\d+)?) seconds", re.MULTILINE)
_TOKENS = ("input_tokens", "cached_input_tokens", "output_tokens", "reasoning_output_tokens")


def conversations(data: Any) -> list[Any] | None:
    lines = list(objects(records(data)))
    if lines and lines[0].keys() >= {"id", "timestamp"} and any(line.get("record_type") == "state" for line in lines):
        # The first versions wrote a header and then bare items.
        items = [{"type": "response_item", "payload": line} for line in lines[1:] if "type" in line]
        return [[{"type": "session_meta", "payload": lines[0]}, *items]]
    if not any(line.get("type") in ("session_meta", "response_item") and "payload" in line for line in lines):
        return None
    sessions: list[list[Any]] = []
    for line in lines:
        if not sessions or (line.get("type") == "session_meta" and not _continues(sessions[-1], line)):
            sessions.append([])
        sessions[-1].append(line)
    return sessions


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
    rollout = _Rollout()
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


@dataclass
class _Reply:
    """A reply is known only bit by bit: an item per line, and its usage before or after them."""

    message: Message
    time: float
    details: dict[str, Any]

    def __call__(self, thread: Thread) -> None:
        thread.message(self.message, time=self.time, **self.details)


@dataclass
class _Rollout:
    """The turns of a log, each a list of what to add to a thread. `path` holds those that are not undone."""

    turns: list[list[Callable[[Thread], None]]] = field(default_factory=lambda: [[]])
    parents: dict[int, int | None] = field(default_factory=lambda: {0: None})
    path: list[int] = field(default_factory=lambda: [0])
    title: str = ""
    model: str = ""
    reply: _Reply | None = None
    early_count: dict[str, Any] = field(default_factory=dict)
    total: Any = None
    failed: set[str] = field(default_factory=set)

    def take(self, kind: str, payload: Any, time: float) -> None:
        if kind == "response_item":
            self._item(payload, time)
        elif kind == "event_msg":
            self._event(payload, time)
        elif kind == "turn_context":
            self.model = payload.get("model") or self.model
        elif kind == "compacted":
            self.remark("The history was compacted", payload, time)
        elif kind != "session_meta":
            self.remark(as_text(kind), payload, time)

    def remark(self, text: str, data: Any, time: float = 0) -> None:
        self.turns[-1].append(partial(Thread.remark, text=text, data=data, time=time))

    def _begin_turn(self) -> None:
        self.parents[len(self.turns)] = self.path[-1]
        self.turns.append([])
        self.reply, self.early_count = None, {}

    def _item(self, payload: Any, time: float) -> None:
        if payload.get("type") == "ghost_snapshot":
            self.remark("A snapshot of the files was taken", payload, time)
            return
        [message] = responses.read_messages([payload])
        details: dict[str, Any] = {}
        if message.role == "assistant":
            self._reply_item(message, time)
            return
        if result := message.result:
            code = _EXIT_CODE.search(result.text)
            failed = result.call_id in self.failed or bool(code and (code[1] or code[2]) != "0")
            message = replace(message, parts=(replace(result, is_error=failed), *message.parts[1:]))
            details["seconds"] = float(spent[1]) if (spent := _WALL_TIME.search(result.text)) else 0.0
        elif message.role == "user" and _is_injected(message):
            message = replace(message, injected=True)
        elif message.is_turn:
            self._begin_turn()
            self.path.append(len(self.turns) - 1)
        self.turns[-1].append(partial(Thread.message, message=message, time=time, **details))

    def _reply_item(self, message: Message, time: float) -> None:
        if self.reply and self.turns[-1][-1] is self.reply:
            self.reply.message = replace(message, parts=self.reply.message.parts + message.parts)
            self.reply.time = time
        else:
            self.reply = _Reply(message, time, {"model": self.model, **self.early_count})
            self.early_count = {}
            self.turns[-1].append(self.reply)

    def _event(self, event: Any, time: float) -> None:
        match event["type"]:
            case "token_count":
                self._count(event.get("info") or {})
            case "thread_rolled_back":
                del self.path[max(1, len(self.path) - event["num_turns"]) :]
                self._begin_turn()
                self.path[-1] = len(self.turns) - 1
                self.remark("The user rolled back to here", event, time)
            case "turn_aborted":
                step = Interrupted(reason=as_text(event.get("reason")), time=time)
                self.turns[-1].append(partial(Thread.add, step=step))
            case "error" | "stream_error":
                self.turns[-1].append(partial(Thread.error, text=as_text(event.get("message")), time=time))
            case "thread_name_updated":
                self.title = as_text(event.get("thread_name"))
            case kind if not _REPEATS.fullmatch(kind):
                self.remark(kind, event, time)
            case _ if event.get("success") is False or event.get("status") in ("failed", "declined"):
                self.failed.add(event.get("call_id"))

    def _count(self, info: Any) -> None:
        """A count is repeated until the next call. Older versions write it before its reply, newer ones after."""
        if not info.get("last_token_usage") or info.get("total_token_usage", info) == self.total:
            return
        self.total = info.get("total_token_usage", info)
        sent, cached, received, reasoning = (int(info["last_token_usage"].get(key) or 0) for key in _TOKENS)
        window = int(info.get("model_context_window") or 0) or None
        count = {"usage": Usage(sent, cached, received, reasoning), "context_window": window}
        if self.reply and "usage" not in self.reply.details:
            self.reply.details |= count
        else:
            self.early_count = count
        self.reply = None


def _is_injected(message: Message) -> bool:
    return bool(message.parts) and all(isinstance(part, Text) and _INJECTED.match(part.text) for part in message.parts)
