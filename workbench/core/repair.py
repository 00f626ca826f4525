"""Make a history acceptable to a provider. Only the request is mended; the record stays as it is.

Anthropic signs thinking over all that came before it, and allows leaving out the oldest blocks but not one between
others. So a history that has only grown must be mended as it was before, and blocks are withheld from the start.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from workbench.core.messages import Message, Part, Reasoning, Text, ToolCall, tool_message

NO_RESULT = "This call was never answered."
_UNSAFE_IN_ID = re.compile(r"[^A-Za-z0-9_-]")


def _without_item_id(part: Part) -> Part:
    """The Responses API refuses an item that it knows by id unless the reasoning item before it is sent too."""
    if isinstance(part, ToolCall) and part.extra:
        return replace(part, extra={key: value for key, value in part.extra.items() if key != "id"} or None)
    return Text(part.text) if isinstance(part, Text) else part


class _Repair:
    def __init__(self, stale: int) -> None:
        self.stale = stale
        self.groups: list[list[Message]] = []
        self.waiting: list[tuple[str, ToolCall, list[Message]]] = []
        self.ids: set[str] = set()
        self.done: Counter[str] = Counter()
        self.before_sealed: set[str] = set()  # The calls that were still open when sealed reasoning was made.
        self.rewritten = 0  # A late result changed what came before the sealed reasoning of this many messages.

    def add(self, index: int, message: Message) -> None:
        if message.role == "tool":
            self._add_result(index, message)
            return
        group: list[Message] = []
        kept = self._valid_parts(index, message)
        if any(isinstance(part, Reasoning) and part.sealed for part in kept):
            self.before_sealed.update(call.id for _, call, _ in self.waiting)
        parts = tuple(self._add_call(part, index, group) if isinstance(part, ToolCall) else part for part in kept)
        if all(isinstance(part, Reasoning) for part in parts):
            self.done["Left out a message with nothing to send"] += 1
            return
        group.append(message if parts == message.parts else replace(message, parts=parts))
        self.groups.append(group)

    def _valid_parts(self, index: int, message: Message) -> list[Part]:
        last = max((place for place, part in enumerate(message.parts) if not isinstance(part, Reasoning)), default=-1)
        kept: list[Part] = []
        orphaned = False
        for place, part in enumerate(message.parts):
            sealed = part if isinstance(part, Reasoning) and part.sealed else None
            if sealed and index < self.stale:
                self.done["Withheld signed reasoning from before a change of prompt, tools, history or model"] += 1
                orphaned = message.wire == "openai-responses"
            elif sealed and sealed.id and place > last:
                self.done["Withheld a reasoning item that has lost the item it led to"] += 1
            else:
                kept.append(_without_item_id(part) if orphaned else part)
        return kept

    def _add_call(self, part: ToolCall, index: int, group: list[Message]) -> ToolCall:
        call = part
        if call.invalid:
            self.done[f"Sent empty arguments in place of the invalid JSON given to {call.name}"] += 1
            call = call.with_args({})
        if not call.id or call.id in self.ids:
            self.done["Renamed a call id that was missing or used twice"] += 1
            stem = _UNSAFE_IN_ID.sub("_", call.id)[:30] or "call"
            call = replace(call, id=next(new for n in count(index) if (new := f"{stem}_{n}") not in self.ids))
        self.ids.add(call.id)
        self.waiting.append((part.id, call, group))
        return call

    def _add_result(self, index: int, message: Message) -> None:
        result = message.result
        matches = [entry for entry in self.waiting if result and entry[0] == result.call_id]
        if result is None or not matches:
            self.done["Left out a tool result that answers no call"] += 1
            return
        entry = next(match for match in matches if match[2] is matches[-1][2])
        self.waiting = [other for other in self.waiting if other is not entry]
        _, call, group = entry
        if group is not self.groups[-1]:
            self.done[f"Moved the result of {call.name} to just after its call"] += 1
        if call.id in self.before_sealed:
            self.rewritten = index
        if call.id != result.call_id:
            message = replace(message, parts=(replace(result, call_id=call.id), *message.parts[1:]))
        group.append(message)

    def finish(self) -> tuple[list[Message], tuple[str, ...]]:
        for _, call, group in self.waiting:
            self.done[f"Added an error result for the unanswered call to {call.name}"] += 1
            group.append(tool_message(call.id, call.name, NO_RESULT, is_error=True))
        notes = tuple(what if times == 1 else f"{what} ({times} times)" for what, times in self.done.items())
        return [message for group in self.groups for message in group], notes


def repair(messages: Sequence[Message], stale: int = 0) -> tuple[list[Message], tuple[str, ...]]:
    """Pair calls with results, make ids unique, and withhold the sealed reasoning of the first `stale` messages.

    Returns the messages to send and a sentence for each kind of repair.
    """
    mending = _Repair(stale)
    for index, message in enumerate(messages):
        mending.add(index, message)
    return repair(messages, mending.rewritten) if mending.rewritten > stale else mending.finish()
