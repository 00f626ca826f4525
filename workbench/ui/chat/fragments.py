"""Pieces that rows are made of: lines, bounded previews, data, calls and state changes."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import UNSET

from workbench.core import steps
from workbench.core.changes import Change
from workbench.core.errors import InputError
from workbench.core.messages import ToolCall
from workbench.core.paths import format_path
from workbench.core.values import parse_json, to_json
from workbench.debugger.summaries import brief, clip, plural
from workbench.ui.segments import Segment, code, json_segments, note, to_html, value_segment

PREVIEW_CHARS, _PREVIEW_LINES = 4000, 60

_CHANGES_SHOWN, _FIELDS_SHOWN = 8, 12

_LONGEST_PARSED = 100_000


def line(*segments: Segment) -> str:
    return f'<div style="margin-bottom: 2px">{to_html(segments)}</div>'


def size_of(text: str) -> str:
    return f"{len(text) / 1e6:.1f} million characters" if len(text) >= 1e6 else plural(len(text), "character")


def preview(text: str, color: str = "text", *, mono: bool = False, json: bool = False, link: str = "view") -> str:
    """The start of a text, and a link to the rest if there is more."""
    shown = "\n".join(text[:PREVIEW_CHARS].split("\n")[:_PREVIEW_LINES])
    segments = json_segments(shown) if json else [Segment(shown.rstrip("\n"), color, mono=mono)]
    more = line(note(f"Show all {size_of(text)}", "blue", link)) if len(shown) < len(text) else ""
    return (line(*segments) if shown else "") + more


def as_json(text: str) -> object:
    if len(text) < _LONGEST_PARSED and text.lstrip()[:1] in ("{", "["):
        with suppress(InputError):
            return parse_json(text)
    return UNSET


def data_block(value: object) -> str:
    """A value as JSON. An object that holds code or prose is shown field by field, with that text as it reads."""
    if isinstance(value, dict) and len(value) <= _FIELDS_SHOWN and any(map(_has_lines, value.values())):
        return "".join(_field(key, item) for key, item in value.items())
    compact = to_json(value)
    return preview(compact if len(compact) <= 80 or len(compact) > _LONGEST_PARSED else to_json(value, 2), json=True)


def _has_lines(value: object) -> bool:
    return isinstance(value, str) and "\n" in value.strip()


def _field(key: str, value: object) -> str:
    name = code(f"{clip(key, 80)}: ", "muted")
    if isinstance(value, str) and _has_lines(value):
        return line(name) + f'<div style="margin-left: 16px">{preview(value, "green", mono=True)}</div>'
    text = to_json(value)
    return line(name, *json_segments(text)) if len(text) <= 200 else line(name) + preview(text, json=True)


def change_segments(change: Change, width: int = 60) -> list[Segment]:
    old = (
        []
        if change.old is UNSET
        else [Segment(brief(change.old, width), "red", mono=True, strike=True), code(" → ", "muted")]
    )
    new = code("deleted", "muted") if change.new is UNSET else value_segment(change.new, width)
    return [*(old or [code("+ ", "green")]), new]


def change_line(change: Change, scope: str) -> list[Segment]:
    return [code(f"{scope} ", "muted"), code(f"{clip(format_path(change.path), 80)} "), *change_segments(change)]


def change_lines(writes: Iterable[steps.StateChanged], skip: int = 0) -> str:
    changes = [(change, step.scope) for step in writes for change in step.changes]
    more = len(changes) - _CHANGES_SHOWN
    shown = "".join(line(*change_line(*each)) for each in changes[skip:_CHANGES_SHOWN])
    return shown + (line(note(f"and {plural(more, 'more change')}", "blue", "view")) if more > 0 else "")


def call_segments(call: ToolCall, width: int = 120) -> list[Segment]:
    """A call on one line, its arguments cut to about this many characters."""
    segments = [code(f"{call.name}(")]
    if call.invalid:
        segments.append(code(clip(call.arguments, 80), "red"))
    for place, (name, value) in enumerate(call.args.items()):
        separator = ", " if place else ""
        if place and width < len(name) + 8:
            segments.append(code(f"{separator}…"))
            break
        segments += [code(f"{separator}{name}="), value_segment(value, max(width - len(name), 12))]
        width -= len(segments[-2].text) + len(segments[-1].text)
    return [*segments, code(")")]
