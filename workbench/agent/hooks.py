"""An agent's links to an outside store."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workbench.core.values import Tree


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentHooks:
    """Each hook is sync or async, and gets copies of the state.

    `before_respond(current)` runs once per user message; the top-level keys it returns replace those of the state.
    `on_context_update(new, previous)` runs for tool writes and user edits; if it raises, the change is undone.
    """

    before_respond: Callable[[Tree], Any] | None = None
    on_context_update: Callable[[Tree, Tree], Any] | None = None
