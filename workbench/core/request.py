"""The request for a model call, rebuilt from a view."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.core.history import Messages
from workbench.core.messages import Message, ToolSpec, text_message
from workbench.core.read_only import read_only
from workbench.core.repair import repair
from workbench.core.values import Tree
from workbench.core.view import View


class _CopiedWhenRead:
    """A field that gives a read-only copy of the state, at no cost to the models that never ask for it."""

    def __set__(self, request: object, state: Tree) -> None:
        vars(request)["_state"] = state

    def __get__(self, request: object, owner: type | None = None) -> Tree:
        if request is None:
            raise AttributeError("state")  # Tells `dataclass` that the field has no default.
        fields = vars(request)
        if "_copy" not in fields:
            fields["_copy"] = read_only(fields["_state"])
        copy: Tree = fields["_copy"]
        return copy


@dataclass(frozen=True)
class Request:
    """`messages` starts with the system prompt, if there is one. `state` is for scripted models and is never sent."""

    messages: Sequence[Message]
    system_prompt: str
    tools: tuple[ToolSpec, ...]
    model: str
    options: Tree
    state: _CopiedWhenRead = _CopiedWhenRead()
    repairs: tuple[str, ...] = ()


def as_stored(view: View) -> Sequence[Message]:
    """The history under its one system prompt, before any repair."""
    prompt = view.history.prompt
    if prompt.source == "history":
        return view.history.messages
    lead = (text_message("system", prompt.system),) if prompt.system else ()
    return Messages(view.history.log, int(view.history.has_system_message), view.history.count, lead)


def build_request(view: View) -> Request:
    messages = as_stored(view)
    repairs: tuple[str, ...] = ()
    if not view.history.plain or view.history.open_calls:
        messages, repairs = repair(
            messages, stale=view.history.stale + len(messages) - view.history.count if view.history.stale else 0
        )
    prompt = view.history.prompt
    return Request(
        messages, view.history.system_prompt, prompt.tools, prompt.model, prompt.options, view.state, repairs
    )
