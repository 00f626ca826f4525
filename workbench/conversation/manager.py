"""The manager: a history and a context over one journal, with counts kept for you."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from msgspec import UNSET

from workbench.conversation import context, history
from workbench.conversation.context import ConversationContext, Tally
from workbench.conversation.handlers import LoopHandlers, ManagerHandlers, fire, group_of, step_handlers
from workbench.conversation.history import ConversationHistory, HistoryReaders
from workbench.conversation.journal import Journal
from workbench.conversation.reports import ConversationState, Response, Summary
from workbench.core.messages import Message, MessageLike, as_message, tool_message, with_call_ids
from workbench.core.steps import MAIN, StateChanged, Step, message_of
from workbench.core.values import Tree

S = TypeVar("S", bound=Step)


@dataclass(frozen=True, kw_only=True)
class SharedMembers(HistoryReaders, ConversationContext):
    """What the manager and the loop have in common."""

    get_conversation_state: Callable[[], ConversationState]
    get_summary: Callable[[], Summary]


@dataclass(frozen=True, kw_only=True)
class ConversationManager(SharedMembers, ConversationHistory):
    add_user_message: Callable[[str], Awaitable[Message]]
    process_agent_response: Callable[[MessageLike | Response], Awaitable[Message]]
    reset: Callable[[], Awaitable[None]]


def create_conversation_manager(
    system_prompt: str | None = None, *, handlers: ManagerHandlers | LoopHandlers = ManagerHandlers()
) -> ConversationManager:
    group = group_of(handlers, ManagerHandlers)
    journal = Journal(step_handlers(handlers), history.opening_steps(system_prompt))
    tally = Tally()

    async def add(message: Message, result: Any = UNSET) -> Message:
        async with journal.change():
            history.add_plainly(journal, message)
            await announce(group, message, result)
        return message

    async def add_user_message(text: str) -> Message:
        return await add(as_message({"content": text}, "user"))

    async def process_agent_response(response: MessageLike | Response) -> Message:
        message = response.message if isinstance(response, Response) else as_message(response, "assistant")
        return await add(with_call_ids(message))

    async def add_tool_response(tool_call_id: str, tool_name: str, result: Any) -> Message:
        return await add(tool_message(tool_call_id, tool_name, result), result)

    return ConversationManager(
        **vars(shared_members(journal, group, tally)),
        add_message=partial(history.add_message, journal, group.history),
        add_user_message=add_user_message,
        process_agent_response=process_agent_response,
        add_tool_response=add_tool_response,
        clear=partial(history.clear, journal, group.history),
        reset=partial(reset, journal, group, tally),
    )


def shared_members(journal: Journal, handlers: ManagerHandlers, tally: Tally) -> SharedMembers:
    readers = history.history_readers(journal)
    state = context.context_members(journal, handlers.context, tally)

    def get_conversation_state() -> ConversationState:
        snapshot = state.get_snapshot()
        return ConversationState(messages=readers.get_messages(), context=snapshot, metrics=snapshot.metrics)

    def get_summary() -> Summary:
        metrics = state.get_metrics()
        user, assistant = readers.get_last_message_by_role("user"), readers.get_last_message_by_role("assistant")
        return Summary(
            message_count=metrics.message_count,
            tool_call_count=metrics.tool_call_count,
            last_user_message=user.content if user else None,
            last_assistant_message=assistant.content if assistant else None,
            has_tool_calls=metrics.tool_call_count > 0,
        )

    return SharedMembers(
        **vars(readers), **vars(state), get_conversation_state=get_conversation_state, get_summary=get_summary
    )


async def announce(handlers: ManagerHandlers, message: Message, result: Any = UNSET) -> None:
    await fire(handlers.history.on_message_added, message)
    if message.role == "user":
        await fire(handlers.on_user_message_added, message.content)
    elif message.role == "assistant":
        await fire(handlers.on_agent_response_processed, message)
    elif answer := message.result:
        await fire(
            handlers.on_tool_response_added, answer.call_id, answer.name, answer.text if result is UNSET else result
        )


async def add_step(journal: Journal, handlers: ManagerHandlers, step: S) -> S:
    """Add any step, firing the handlers that go with it. Those for messages hear of the main agent's only."""
    if isinstance(step, StateChanged):
        added: Any = await context.add_changes(journal, handlers.context, step)
        return added  # type: ignore[no-any-return]
    async with journal.change():
        step = journal.add(step)
        if step.agent == MAIN and (message := message_of(step)):
            await announce(handlers, message)
    return step


async def reset(
    journal: Journal, handlers: ManagerHandlers, tally: Tally, state: Tree | None = None, metadata: Tree | None = None
) -> None:
    async with journal.change():
        await history.clear(journal, handlers.history, reset=True)
        await context.reset_state(journal, handlers.context, state)
        keys = [((key,), UNSET) for key in journal.view.metadata]
        seeds = [((key,), value) for key, value in (metadata or {}).items()]
        await context.write(journal, handlers.context, [*keys, *seeds], context.METADATA_EDIT)
    tally.restart()
