"""Objects and tool calls as the user types them."""

from collections.abc import Sequence
from contextlib import suppress

from workbench.core.changes import apply_changes, diff, redo
from workbench.core.errors import InputError
from workbench.core.messages import ToolCall
from workbench.core.secrets import Secrets
from workbench.core.values import Tree, parse_state, same, to_json


def read_object(text: str) -> Tree:
    value = parse_state(text) if text.strip() else {}
    if not isinstance(value, dict):
        raise InputError("This must be a JSON object, in braces")
    return value


def calls_text(calls: Sequence[ToolCall]) -> str:
    return to_json([{"name": call.name, "args": call.args} for call in calls], 2) if calls else ""


def read_calls(text: str, original: Sequence[ToolCall] = ()) -> list[ToolCall]:
    """Calls as `calls_text` writes them. One that keeps its name keeps its id and provider fields."""
    items, unused, calls = parse_state(text) if text.strip() else [], list(original), []
    shape = 'Tool calls are a list like [{"name": "tool", "args": {}}]'
    if not isinstance(items, list):
        raise InputError(shape)
    for item in items:
        if not (
            isinstance(item, dict)
            and isinstance(item.get("name"), str)
            and isinstance(args := item.get("args", {}), dict)
        ):
            raise InputError(shape)
        if was := next((call for call in unused if call.name == item["name"]), None):
            unused.remove(was)
        calls.append(
            ToolCall(item["name"], args) if was is None else was if same(was.args, args) else was.with_args(args)
        )
    return calls


def behind_the_mask(typed: str, real: str, secrets: Secrets) -> str:
    """Text that was shown with its keys masked, as the user left it. Untouched JSON values get theirs back."""
    shown = secrets.mask(real)
    if typed == shown:
        return real
    if shown != real and real.startswith(("{", "[")):
        with suppress(InputError):
            before, after, original = ({"json": parse_state(text)} for text in (shown, typed, real))
            return to_json(apply_changes(original, redo(original, diff(before, after)))["json"], 2)
    return typed
