"""The history: a conversation's messages."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from workbench.conversation.handlers import HistoryHandlers, LoopHandlers, fire, group_of, step_handlers
from workbench.conversation.journal import Journal
from workbench.core.messages import Message, MessageLike, Role, as_message, tool_message, with_call_ids
from workbench.core.steps import (
    MAIN,
    MODEL,
    USER,
    Cleared,
    MessageAdded,
    Started,
    Step,
    ToolFinished,
    ToolStarted,
)
from workbench.core.values import Tree, freeze


@dataclass(frozen=True, kw_only=True)
class HistoryReaders:
    get_messages: Callable[[], list[Message]]
    get_non_system_messages: Callable[[], list[Message]]
    get_last_message_by_role: Callable[[Role], Message | None]
    get_message_count_by_role: Callable[[Role], int]
    has_messages: Callable[[], bool]


@dataclass(frozen=True, kw_only=True)
class ConversationHistory(HistoryReaders):
    add_message: Callable[[MessageLike], Awaitable[Message]]
    add_tool_response: Callable[[str, str, Any], Awaitable[Message]]
    clear: Callable[[], Awaitable[None]]


def create_conversation_history(
    system_prompt: str | None = None, *, handlers: HistoryHandlers | LoopHandlers = HistoryHandlers()
) -> ConversationHistory:
    group = group_of(handlers, HistoryHandlers)
    journal = Journal(step_handlers(handlers), opening_steps(system_prompt))
    return ConversationHistory(
        **vars(history_readers(journal)),
        add_message=partial(add_message, journal, group),
        add_tool_response=partial(add_tool_response, journal, group),
        clear=partial(clear, journal, group),
    )


def opening_steps(system_prompt: str | None = None, state: Tree | None = None) -> list[Step]:
    system = [MessageAdded(message=as_message({"content": system_prompt}, "system"))] if system_prompt else []
    return [Started(state=freeze(state or {})), *system]


def history_readers(journal: Journal) -> HistoryReaders:
    return HistoryReaders(
        get_messages=lambda: list(journal.view.history.messages),
        get_non_system_messages=lambda: [
            message for message in journal.view.history.messages if message.role != "system"
        ],
        get_last_message_by_role=partial(last_by_role, journal),
        get_message_count_by_role=lambda role: sum(message.role == role for message in journal.view.history.messages),
        has_messages=lambda: any(message.role != "system" for message in journal.view.history.messages),
    )


def last_by_role(journal: Journal, role: Role) -> Message | None:
    return next((message for message in reversed(journal.view.history.messages) if message.role == role), None)


def add_plainly(journal: Journal, message: Message, agent: int = MAIN) -> None:
    """Add the steps for a message that came from the caller, not from a model or tool run here."""
    if result := message.result:
        new = ToolStarted(call_id=result.call_id, name=result.name, by=result.name, call=agent, agent=agent)
        started = journal.view.of(agent).history.start_of(result.call_id) or journal.add(new)
        journal.add(ToolFinished(message=message, by=result.name, call=started.number, agent=agent))
    else:
        by = {"user": "" if agent else USER, "assistant": MODEL}.get(message.role, "")
        journal.add(MessageAdded(message=message, by=by, call=agent, agent=agent))


async def add_message(journal: Journal, handlers: HistoryHandlers, message: MessageLike) -> Message:
    added = with_call_ids(as_message(message))
    async with journal.change():
        add_plainly(journal, added)
        await fire(handlers.on_message_added, added)
    return added


async def add_tool_response(
    journal: Journal, handlers: HistoryHandlers, tool_call_id: str, tool_name: str, result: Any
) -> Message:
    return await add_message(journal, handlers, tool_message(tool_call_id, tool_name, result))


async def clear(journal: Journal, handlers: HistoryHandlers, *, reset: bool = False) -> None:
    async with journal.change():
        journal.add(Cleared(reset=reset, by=USER))
        await fire(handlers.on_messages_cleared)
