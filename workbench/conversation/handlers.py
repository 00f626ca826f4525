"""Handler groups. A handler may be sync or async; it sees the change made, and if it raises the change is undone."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeAlias, TypeVar

from workbench.conversation.ledger import Ledger
from workbench.conversation.reports import ConversationInfo, Response, Summary
from workbench.core.errors import InputError
from workbench.core.messages import Message
from workbench.core.steps import Step

OnSteps: TypeAlias = Callable[[Sequence[Step]], object]


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryHandlers:
    on_message_added: Callable[[Message], object] | None = None
    on_messages_cleared: Callable[[], object] | None = None
    on_steps: OnSteps | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ContextHandlers:
    on_state_changed: Callable[[str, Any], object] | None = None
    on_state_deleted: Callable[[str], object] | None = None
    on_state_reset: Callable[[], object] | None = None
    on_metadata_changed: Callable[[str, Any], object] | None = None
    on_metadata_deleted: Callable[[str], object] | None = None
    on_steps: OnSteps | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ManagerHandlers:
    on_user_message_added: Callable[[str], object] | None = None
    on_agent_response_processed: Callable[[Message], object] | None = None
    on_tool_response_added: Callable[[str, str, Any], object] | None = None
    on_steps: OnSteps | None = None
    history: HistoryHandlers = HistoryHandlers()
    context: ContextHandlers = ContextHandlers()


@dataclass(frozen=True, slots=True, kw_only=True)
class LoopHandlers:
    on_conversation_started: Callable[[ConversationInfo], object] | None = None
    on_message_sent: Callable[[str, ConversationInfo], object] | None = None
    on_response_received: Callable[[Response, ConversationInfo], object] | None = None
    on_conversation_ended: Callable[[Summary, ConversationInfo], object] | None = None
    on_steps: OnSteps | None = None
    manager: ManagerHandlers = ManagerHandlers()


Group = TypeVar("Group", HistoryHandlers, ContextHandlers, ManagerHandlers, LoopHandlers)


async def fire(handler: Callable[..., object] | None, *args: object) -> Any:
    if handler is None:
        return None
    result = handler(*args)
    return await result if inspect.isawaitable(result) else result


@dataclass(frozen=True, slots=True)
class _Both:
    first: Callable[..., object]
    second: Callable[..., object]

    async def __call__(self, *args: object) -> Any:
        first, second = await fire(self.first, *args), await fire(self.second, *args)
        return second if first is None else first


def combine_handlers(a: Group, b: Group) -> Group:
    """One group that runs a's handlers and then b's. A store's handler still runs last."""
    if type(a) is not type(b):
        raise InputError(f"Cannot combine {type(a).__name__} with {type(b).__name__}; nest one in the other's group")
    joined: dict[str, Any] = {}
    for field in fields(a):
        first, second = getattr(a, field.name), getattr(b, field.name)
        if first is None or second is None:
            joined[field.name] = first or second
        else:
            joined[field.name] = _Both(first, second) if callable(first) else combine_handlers(first, second)
    return replace(a, **joined)


def group_of(handlers: object, kind: type[Group]) -> Group:
    """The group that a primitive takes, which may lie inside a wider one such as a session's."""
    group = handlers
    while not isinstance(group, kind):
        if isinstance(group, LoopHandlers):
            group = group.manager
        elif isinstance(group, ManagerHandlers):
            group = group.history if kind is HistoryHandlers else group.context
        else:
            raise InputError(f"handlers must be {kind.__name__} here, not {type(handlers).__name__}")
    return group


def _unchain(handler: Any) -> Iterator[OnSteps]:
    if isinstance(handler, _Both):
        yield from _unchain(handler.first)
        yield from _unchain(handler.second)
    elif handler is not None:
        yield handler


def step_handlers(group: Any) -> list[OnSteps]:
    """Each distinct `on_steps` of a group and the groups in it, innermost first and ledgers last."""
    found: list[OnSteps] = []
    inner = [
        value for field in fields(group) if is_dataclass(value := getattr(group, field.name)) and not callable(value)
    ]
    for handler in (*(each for nested in inner for each in step_handlers(nested)), *_unchain(group.on_steps)):
        if handler not in found:
            found.append(handler)
    return sorted(found, key=lambda handler: isinstance(handler, Ledger))
