"""Claude Code's session logs: a line for each content block, chained by parent ids."""

import re
from typing import Any

from msgspec.structs import replace

from workbench.core.builder import RecordingBuilder, Thread
from workbench.core.messages import Message, Text
from workbench.core.recording import Recording
from workbench.core.steps import Interrupted
from workbench.core.wire import anthropic
from workbench.formats.readers.api import add_reply
from workbench.formats.readers.claude_code_lines import Lane, is_line, session_id, split_lanes, split_sessions
from workbench.formats.readers.common import as_text, kept_if_malformed, matching, objects, timestamp, without
from workbench.formats.readers.tree import grow

_INJECTED = re.compile(
    r"\s*(?:<(?:system-reminder|local-command-\w+|bash-std\w+|task-notification|ide_\w+|user-prompt-submit-hook"
    r"|teammate-message|cross-session-message)[ >]|Caveat: The messages below were generated)"
)
_TITLES = ("customTitle", "aiTitle", "summary")
# Lines that repeat other lines, or only serve the program's own undo and display.
_BOOKKEEPING = (
    "summary",
    "custom-title",
    "ai-title",
    "last-prompt",
    "file-history-snapshot",
    "queue-operation",
    "progress",
)
_ENVELOPE = (
    "type",
    "uuid",
    "parentUuid",
    "sessionId",
    "timestamp",
    "cwd",
    "version",
    "gitBranch",
    "userType",
    "isSidechain",
)


def conversations(data: Any) -> list[Any] | None:
    lines = matching(data, is_line)
    return split_sessions(lines) if lines else None


def read(item: Any) -> Recording:
    lines = list(objects(item))
    first = next(filter(is_line, lines))
    builder = RecordingBuilder(metadata={key: first[key] for key in ("cwd", "gitBranch", "version") if first.get(key)})
    main, *others = split_lanes(lines)
    _add_lane(builder, builder.main, main)
    tasks = _task_names(lines)
    for number, lane in enumerate(others, 1):
        opening = next(iter(lane.units.values()))[0]
        name = tasks.get(_words(opening)) or opening.get("agentId") or f"sub-agent {number}"
        _add_lane(builder, builder.subagent(name), lane)
    # A resumed session starts with lines of the one before it, and a sub-agent's file has its parent's session id.
    name = session_id(next(filter(is_line, reversed(lines))))
    if main.sidechain:
        name += f"/{first.get('agentId') or first.get('uuid')}"
    titles = (line[key] for key in _TITLES for line in reversed(lines) if isinstance(line.get(key), str))
    return builder.finish(id=name, title=next(titles, ""), agent="Claude Code")


def _blocks(line: Any) -> list[Any]:
    content = (line.get("message") or {}).get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _words(line: Any) -> str:
    return "".join(block.get("text", "") for block in _blocks(line))


def _task_names(lines: list[Any]) -> dict[str, str]:
    """The description that each sub-agent was given, by its prompt."""
    calls = (block for line in lines if line.get("type") == "assistant" for block in _blocks(line))
    tasks = (call["input"] for call in calls if call.get("name") in ("Task", "Agent"))
    return {as_text(task.get("prompt")): as_text(task.get("description")) for task in tasks}


def _add_lane(builder: RecordingBuilder, trunk: Thread, lane: Lane) -> None:
    def add(thread: Thread, run: list[int]) -> None:
        for unit in run:
            lines = lane.units[unit]
            if replies := [line for line in lines if line.get("type") == "assistant"]:
                with kept_if_malformed(replies, thread.remark):
                    _add_reply(thread, replies)
            for line in lines:
                if line.get("type") != "assistant":
                    with kept_if_malformed(line, thread.remark):
                        _add_line(thread, line)

    grow(builder, trunk, lane.parents, max(lane.units, default=None), add)


def _add_reply(thread: Thread, lines: list[Any]) -> None:
    """The last line of a reply has its final usage and stop reason."""
    last = lines[-1]
    time = timestamp(last.get("timestamp"))
    if last.get("isApiErrorMessage"):
        thread.error("".join(map(_words, lines)), time=time)
        return
    reply = anthropic.read_reply(last["message"] | {"content": [block for line in lines for block in _blocks(line)]})
    add_reply(thread, reply, time, cost=last.get("costUSD"), seconds=(last.get("durationMs") or 0) / 1000)


def _add_line(thread: Thread, line: Any) -> None:
    time, kind = timestamp(line.get("timestamp")), line.get("type")
    attachment = line.get("attachment") or {}
    if kind == "user":
        _add_user_line(thread, line, time)
    elif attachment.get("type") == "queued_command":  # Typed while the model was working.
        meta = attachment.get("commandMode", "prompt") != "prompt" or _is_untyped(attachment)
        _add_user_line(thread, {"message": {"content": attachment["prompt"]}, "isMeta": meta}, time)
    elif kind == "system" and line.get("subtype") == "api_error":
        thread.error(as_text(line.get("error") or line.get("content")), time=time)
    elif kind not in _BOOKKEEPING and line.get("subtype") != "turn_duration":
        label = line.get("content") if kind == "system" else None
        detail = line.get("subtype") or attachment.get("type")
        thread.remark(
            as_text(label) or (f"{kind}: {detail}" if detail else as_text(kind)), without(line, *_ENVELOPE), time=time
        )


def _add_user_line(thread: Thread, line: Any, time: float) -> None:
    outcome = line.get("toolUseResult") if isinstance(line.get("toolUseResult"), dict) else {}
    seconds = (outcome.get("totalDurationMs") or outcome.get("durationMs") or 0) / 1000
    for message in anthropic.read_messages([{"role": "user", "content": line["message"]["content"]}]):
        if message.role == "tool":
            thread.message(message, time=time, seconds=seconds)
        elif message.content.startswith("[Request interrupted by user"):
            thread.add(Interrupted(reason="user", text=message.content, time=time, by="user"))
        elif _is_untyped(line):
            thread.message(replace(message, injected=True), time=time)
        else:
            for piece in _typed_apart(message):
                thread.message(piece, time=time)


def _is_untyped(line: Any) -> bool:
    """Whether a prompt came from the program, a finished task or another session."""
    origin = line["origin"].get("kind") if isinstance(line.get("origin"), dict) else None
    return bool(line.get("isMeta") or line.get("isCompactSummary")) or origin not in (None, "human")


def _typed_apart(message: Message) -> list[Message]:
    """The context that the program put in a user's message, then what the person typed."""
    context = tuple(part for part in message.parts if isinstance(part, Text) and _INJECTED.match(part.text))
    typed = tuple(_as_typed(part) if isinstance(part, Text) else part for part in message.parts if part not in context)
    return [replace(message, parts=parts, injected=parts is context) for parts in (context, typed) if parts]


def _as_typed(part: Text) -> Text:
    def inside(tag: str) -> str:
        return part.text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()

    if part.text.lstrip().startswith("<command-") and inside("command-name"):
        return Text(f"{inside('command-name')} {inside('command-args')}".strip())
    return Text(f"!{inside('bash-input')}") if part.text.startswith("<bash-input>") else part
