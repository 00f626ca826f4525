"""When an agent's hooks run, and how what they return becomes steps."""

from collections.abc import Iterator
from itertools import islice, takewhile

from workbench.conversation.agent import Agent, LoadHook
from workbench.core.changes import plan
from workbench.core.paths import Path, format_path, overlaps
from workbench.core.steps import USER, StateChanged, ToolStarted, is_turn
from workbench.core.view import View


async def load(agent: Agent, view: View, hook: LoadHook) -> StateChanged | None:
    """The provider's answer replaces the state; that of `before_respond` replaces the top-level keys it names.

    A sub-agent shares its caller's state, so there the provider's answer is taken in the second way too.
    """
    loaded = await agent.load_context(view, hook)
    if loaded is None:
        return None
    changes = plan(
        view.state, [((), loaded if hook == "context_provider" and not view.agent else {**view.state, **loaded})]
    )
    lost = {format_path(path) for path in _edited_since_last_turn(view) for c in changes if overlaps(path, c.path)}
    return StateChanged(changes=changes, by=hook, overwrites=tuple(sorted(lost))) if changes else None


def _edited_since_last_turn(view: View) -> Iterator[Path]:
    back = view.steps_back()
    this_turn = next((index for index, step in enumerate(back) if is_turn(step)), 0)
    for step in takewhile(lambda step: not is_turn(step), islice(view.steps_back(), this_turn + 1, None)):
        if isinstance(step, StateChanged) and step.by == USER and step.scope == "state":
            yield from (change.path for change in step.changes)


def is_reported(step: StateChanged, view: View) -> bool:
    """Whether `on_context_update` hears of a change: it does of tool writes and user edits made now."""
    by_tool = isinstance(view.trail[step.call], ToolStarted)
    return step.scope == "state" and step.origin in ("live", "edited") and (by_tool or step.by == USER)
