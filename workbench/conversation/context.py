"""The context: a conversation's state, metadata and counts."""

import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from typing import Any, Protocol

import msgspec
from msgspec import UNSET

from workbench.conversation.handlers import ContextHandlers, LoopHandlers, fire, group_of, step_handlers
from workbench.conversation.journal import Journal
from workbench.conversation.reports import Metrics, Snapshot
from workbench.core.changes import plan
from workbench.core.errors import InputError, StateError
from workbench.core.paths import PathLike, format_path, lookup, parse_path
from workbench.core.steps import USER, Scope, Started, StateChanged
from workbench.core.values import Tree, freeze, parse_json, thaw

Updates = Iterable[tuple[PathLike, Any]]
USER_EDIT = StateChanged(changes=(), by=USER, origin="edited")
METADATA_EDIT = StateChanged(changes=(), by=USER, origin="edited", scope="metadata")


class GetValue(Protocol):
    def __call__(self, key: PathLike = ..., default: Any = None) -> Any: ...


class Increment(Protocol):
    def __call__(self, count: int = 1) -> None: ...


@dataclass(frozen=True, kw_only=True)
class ConversationContext:
    update_state: Callable[[PathLike, Any], Awaitable[None]]
    update_states: Callable[[Mapping[Any, Any]], Awaitable[None]]
    delete_state: Callable[[PathLike], Awaitable[None]]
    reset_state: Callable[[], Awaitable[None]]
    get_state: Callable[[], Tree]
    get_state_value: GetValue
    update_metadata: Callable[[PathLike, Any], Awaitable[None]]
    delete_metadata: Callable[[PathLike], Awaitable[None]]
    get_metadata: GetValue
    increment_message_count: Increment
    increment_tool_call_count: Increment
    get_metrics: Callable[[], Metrics]
    get_session_id: Callable[[], str]
    get_user_id: Callable[[], str | None]
    get_snapshot: Callable[[], Snapshot]


@dataclass(slots=True)
class Tally:
    """What the caller has counted on top of the steps, and when a reset started the clock again."""

    messages: int = 0
    tool_calls: int = 0
    restarted: float = 0.0

    def restart(self) -> None:
        self.messages, self.tool_calls, self.restarted = 0, 0, time.time()

    def add_messages(self, count: int = 1) -> None:
        self.messages += count

    def add_tool_calls(self, count: int = 1) -> None:
        self.tool_calls += count


def create_conversation_context(
    *,
    handlers: ContextHandlers | LoopHandlers = ContextHandlers(),
    snapshot: Snapshot | Mapping[str, Any] | str | bytes | None = None,
) -> ConversationContext:
    """`snapshot` is what `get_snapshot()` gave, or its `to_json()`, parsed or not."""
    group = group_of(handlers, ContextHandlers)
    if snapshot is None:
        return context_members(Journal(step_handlers(handlers), [Started()]), group, Tally())
    try:
        given = parse_json(snapshot) if isinstance(snapshot, str | bytes) else snapshot
        saved = msgspec.convert(given, Snapshot, from_attributes=True)
    except msgspec.ValidationError as error:
        raise InputError(f"This is not a context snapshot: {error}") from error
    began = saved.metrics.start_time.timestamp()
    opening = Started(state=freeze(saved.state), metadata=freeze(saved.metadata), time=began)
    journal = Journal(step_handlers(handlers), [opening])
    journal.session_id = saved.session_id
    return context_members(journal, group, Tally(saved.metrics.message_count, saved.metrics.tool_call_count))


def context_members(journal: Journal, handlers: ContextHandlers, tally: Tally) -> ConversationContext:
    edit = partial(write, journal, handlers)

    async def update(key: PathLike, value: Any, like: StateChanged = USER_EDIT) -> None:
        await edit(as_updates({parse_path(key): value}), like)

    async def update_states(updates: Mapping[Any, Any]) -> None:
        await edit(as_updates(updates))

    return ConversationContext(
        update_state=update,
        update_states=update_states,
        delete_state=partial(update, value=UNSET),
        reset_state=partial(reset_state, journal, handlers),
        get_state=lambda: thaw(journal.view.state),
        get_state_value=partial(_read, journal, "state"),
        update_metadata=partial(update, like=METADATA_EDIT),
        delete_metadata=partial(update, value=UNSET, like=METADATA_EDIT),
        get_metadata=partial(_read, journal, "metadata"),
        increment_message_count=tally.add_messages,
        increment_tool_call_count=tally.add_tool_calls,
        get_metrics=partial(_metrics, journal, tally),
        get_session_id=lambda: journal.session_id,
        get_user_id=lambda: None if (user := _read(journal, "state", "user.id")) is None else str(user),
        get_snapshot=partial(_snapshot, journal, tally),
    )


def as_updates(updates: Mapping[Any, Any]) -> list[tuple[PathLike, Any]]:
    """Check a mapping of paths to values, and freeze it."""
    if not isinstance(updates, Mapping):
        raise StateError(f"State updates are a mapping of paths to values, not {type(updates).__name__}")
    paths = [parse_path(key) for key in updates]
    if () in paths:
        raise StateError("A path cannot be empty")
    return [
        (path, value if value is UNSET else freeze(value, path))
        for path, value in zip(paths, updates.values(), strict=True)
    ]


async def write(
    journal: Journal, handlers: ContextHandlers, updates: Updates, like: StateChanged = USER_EDIT
) -> StateChanged | None:
    """Set paths, all or nothing, as a step with the author, origin and scope of `like`."""
    updates = list(updates)
    async with journal.change():
        changes = plan(getattr(journal.view, like.scope), updates)
        step = await _add(journal, msgspec.structs.replace(like, changes=changes)) if changes else None
        await _announce(handlers, like.scope, updates)
    return step


async def add_changes(journal: Journal, handlers: ContextHandlers, step: StateChanged) -> StateChanged:
    """Add changes that are already worked out, and tell the handlers of each leaf.

    A list counts as one leaf, because an insertion or a removal moves the items after it.
    """
    async with journal.change():
        step = await _add(journal, step)
        tree = getattr(journal.view, step.scope)
        paths = [tuple(takewhile(lambda key: isinstance(key, str), change.path)) for change in step.changes]
        await _announce(handlers, step.scope, [(path, lookup(tree, path)) for path in dict.fromkeys(paths)])
    return step


async def _add(journal: Journal, step: StateChanged) -> StateChanged:
    before = journal.view
    step = journal.add(step)
    if journal.on_write:
        await journal.on_write(before, step)
    return step


async def _announce(handlers: ContextHandlers, scope: Scope, updates: Updates) -> None:
    changed, deleted = getattr(handlers, f"on_{scope}_changed"), getattr(handlers, f"on_{scope}_deleted")
    for path, value in updates:
        if value is UNSET:
            await fire(deleted, format_path(parse_path(path)))
        elif changed:
            await fire(changed, format_path(parse_path(path)), thaw(value))


async def reset_state(journal: Journal, handlers: ContextHandlers, to: Tree | None = None) -> None:
    async with journal.change():
        await write(journal, ContextHandlers(), [((), to or {})])
        await fire(handlers.on_state_reset)


def _read(journal: Journal, scope: Scope, key: PathLike = (), default: Any = None) -> Any:
    value = lookup(getattr(journal.view, scope), parse_path(key or ()))
    return default if value is UNSET else thaw(value)


def _metrics(journal: Journal, tally: Tally) -> Metrics:
    view = journal.view
    now = datetime.now(UTC)
    began = tally.restarted or view.trail[0].time
    start = datetime.fromtimestamp(began, UTC) if began else now
    return Metrics(
        message_count=view.totals.messages + tally.messages,
        tool_call_count=view.totals.tool_calls + tally.tool_calls,
        start_time=start,
        duration=max(now, start) - start,
    )


def _snapshot(journal: Journal, tally: Tally) -> Snapshot:
    view = journal.view
    return Snapshot(
        state=thaw(view.state),
        metadata=thaw(view.metadata),
        metrics=_metrics(journal, tally),
        session_id=journal.session_id,
    )
