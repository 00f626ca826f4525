"""Where what happens now departs from a recording: finding the first place, and saying it in a few lines.

A difference's path is a state path, or starts with one of `metadata`, `system_prompt`, `tools`, `args`, `result`,
`is_error`, `tool_calls`, `content`, `attachments` and `role`.
"""

import os.path
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from msgspec import UNSET

from workbench.core.changes import diff
from workbench.core.errors import FormatError, InputError, StateError
from workbench.core.keys.masks import ANY_MASK
from workbench.core.keys.patterns import Masker
from workbench.core.keys.redactor import Redactor
from workbench.core.messages import Image, Message, Opaque, ToolCall, ToolSpec
from workbench.core.paths import Path, format_path, parse_path
from workbench.core.values import Tree, parse_json, same, to_json
from workbench.debugger.summaries import brief

Kind: TypeAlias = Literal["prompt", "tools", "request", "arguments", "result", "state", "reply"]
IGNORED = "[ignored]"

_SUBJECTS: dict[Kind, str] = {
    "prompt": "the system prompt",
    "tools": "the tool schema",
    "request": "the request",
    "arguments": "the call",
    "result": "the result",
    "state": "the state",
    "reply": "the reply",
}
_PATH_RULE = re.compile(r"(?:[\w -]|\\\.)+(?:\.(?:\*|(?:[\w -]|\\\.)+))*|\*(?:\.[\w*-]+)+")
_VOLATILE = (
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?",
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
)
_WIDTH, _LEAD = 100, 40


@dataclass(frozen=True, slots=True)
class Difference:
    """`step` is the recording's. A side that has nothing at the path is UNSET. `by` is the tool concerned, if any."""

    step: int
    path: str
    recorded: Any
    actual: Any
    kind: Kind
    by: str = ""

    @property
    def headline(self) -> str:
        tool = (" after " if self.kind == "state" else " of ") + self.by if self.by else ""
        return f"Step {self.step}: {_SUBJECTS[self.kind]}{tool} differs at {self.path}"

    def excerpts(self) -> tuple[str, str]:
        """Both values on one line each; of long texts, the part where they begin to differ."""
        recorded, actual = self.recorded, self.actual
        if isinstance(recorded, str) and isinstance(actual, str) and max(len(recorded), len(actual)) > _WIDTH:
            start = max(0, len(os.path.commonprefix([recorded, actual])) - _LEAD)  # noqa: RUF071 (texts, not paths)
            if start:
                recorded, actual = f"…{recorded[start:]}", f"…{actual[start:]}"
        return brief(recorded, _WIDTH), brief(actual, _WIDTH)

    def __str__(self) -> str:
        recorded, actual = self.excerpts()
        return f"{self.headline}\n  recorded: {recorded}\n  actual:   {actual}"

    def as_json(self) -> dict[str, Any]:
        """A side that has nothing is null, and is listed in `absent`."""
        sides = {"recorded": self.recorded, "actual": self.actual}
        shown = {name: None if value is UNSET else value for name, value in sides.items()}
        absent = [name for name, value in sides.items() if value is UNSET]
        return {"step": self.step, "path": self.path, **shown, "kind": self.kind, "by": self.by, "absent": absent}

    def rule(self) -> str:
        """The rule that passes over this kind of difference: a pattern for dates or ids if one does, else the path."""
        if isinstance(self.recorded, str) and isinstance(self.actual, str):
            for pattern in _VOLATILE:
                if re.sub(pattern, IGNORED, self.recorded) == re.sub(pattern, IGNORED, self.actual):
                    return pattern
        return re.sub(r"(?<!\\)\.\d+(?=\.|$)", ".*", self.path)


class Rules:
    """What to pass over. A rule covers a path and all below it, where `*` is any one key; read as a regular
    expression, it covers what it matches inside texts and numbers.
    """

    def __init__(self, rules: Iterable[str] = ()) -> None:
        self._paths: list[Path] = []
        self._patterns: list[re.Pattern[str]] = []
        for rule in rules:
            self.add(rule)

    def add(self, rule: str) -> None:
        if not rule:
            raise InputError("An ignore rule cannot be empty")
        is_path = _PATH_RULE.fullmatch(rule)
        if not (is_path and "*." in rule):  # As a pattern, `items.*.id` would swallow whole sentences.
            try:
                self._patterns.append(re.compile(rule))
            except (re.error, OverflowError, RecursionError) as error:
                raise InputError(f"Cannot ignore {rule!r}: not a path, nor a regular expression ({error})") from error
        with suppress(StateError):
            self._paths.append(parse_path(rule))

    def covers(self, path: Path, kind: Kind) -> bool:
        """A state path may be written after `state.`, and one into arguments or a result without its first key."""
        spellings = [path]
        if kind == "state":
            spellings.append(("state", *path))
        elif kind in ("arguments", "result"):
            spellings.append(path[1:])
        return any(
            len(keys) >= len(rule) and all(wanted in ("*", str(key)) for wanted, key in zip(rule, keys, strict=False))
            for rule in self._paths
            for keys in spellings
        )

    def blank(self, value: Any) -> Any:
        """A value with what the patterns match replaced."""
        if isinstance(value, dict):
            return {self.blank(key): self.blank(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.blank(item) for item in value]
        if type(value) not in (str, int, float):
            return value
        text = str(value)
        for pattern in self._patterns:
            text = pattern.sub(lambda match: IGNORED if match[0] else "", text)
        return value if text == str(value) else text


class Comparer:
    """Each method gives the first difference that no rule covers, or None. Credentials are shown masked.

    Call ids and reasoning are never compared.
    """

    def __init__(self, rules: Iterable[str] = (), redactor: Redactor | None = None) -> None:
        self.rules = Rules(rules)
        self.redactor = redactor or Redactor()

    def _masked(self, recorded: Any, actual: Any) -> tuple[Any, Any]:
        """Different credentials stay different, unless the recording has only a mask, which any of them may match."""
        masker = Masker()
        old, new = (side if side is UNSET else masker.mask(self.redactor.masked(side)) for side in (recorded, actual))
        if UNSET in (old, new) or not ANY_MASK.search(to_json(recorded)):
            return old, new
        return _alike(old), _alike(new)

    def each(
        self, step: int, recorded: Any, actual: Any, kind: Kind, path: Path = (), by: str = ""
    ) -> Iterator[Difference]:
        """Every difference between two JSON values that are at `path`."""
        if same(recorded, actual) or self.rules.covers(path, kind):
            return
        for change in diff(*self._masked(recorded, actual), path):
            if not self.rules.covers(change.path, kind):
                old, new = self.rules.blank(change.old), self.rules.blank(change.new)
                if not same(old, new):
                    yield Difference(step, format_path(change.path), old, new, kind, by)

    def values(
        self, step: int, recorded: Any, actual: Any, kind: Kind, path: Path = (), by: str = ""
    ) -> Difference | None:
        return next(self.each(step, recorded, actual, kind, path, by), None)

    def states(self, step: int, recorded: Tree, actual: Tree, by: str = "") -> Difference | None:
        """The work is in proportion to what the two trees do not share."""
        for change in diff(recorded, actual):
            *parent, key = change.path
            old, new = ({} if side is UNSET else {str(key): side} for side in (change.old, change.new))
            if found := self.values(step, old, new, "state", tuple(parent), by):
                return found
        return None

    def prompts(self, step: int, recorded: str, actual: str) -> Difference | None:
        return self.values(step, recorded, actual, "prompt", ("system_prompt",))

    def tools(self, step: int, recorded: Sequence[ToolSpec], actual: Sequence[ToolSpec]) -> Difference | None:
        """The order of the tools does not count."""
        return self.values(step, _schemas(recorded), _schemas(actual), "tools", ("tools",))

    def arguments(self, step: int, recorded: ToolCall, actual: ToolCall) -> Difference | None:
        old, new = (call.arguments if call.invalid else call.args for call in (recorded, actual))
        return self.values(step, old, new, "arguments", ("args",), actual.name)

    def calls(self, step: int, recorded: Sequence[ToolCall], actual: Sequence[ToolCall]) -> Difference | None:
        names = [call.name for call in recorded], [call.name for call in actual]
        if names[0] != names[1]:
            covered = self.rules.covers(("tool_calls",), "reply")
            return None if covered else Difference(step, "tool_calls", *names, "reply")
        return next(filter(None, (self.arguments(step, *pair) for pair in zip(recorded, actual, strict=True))), None)

    def messages(self, step: int, recorded: Message, actual: Message, kind: Kind = "request") -> Difference | None:
        """Two tool results differ in kind "result", and by path where both are JSON."""
        if recorded == actual:
            return None
        if recorded.role != actual.role:
            return Difference(step, "role", recorded.role, actual.role, kind)
        if (old := recorded.result) and (new := actual.result):
            name = new.name or old.name
            found = self.values(step, *_parsed(old.text, new.text), "result", ("result",), name)
            found = found or self.values(step, old.is_error, new.is_error, "result", ("is_error",), name)
        else:
            found = self.calls(step, recorded.tool_calls, actual.tool_calls)
            found = found or self.values(step, recorded.content, actual.content, kind, ("content",))
        return found or self.values(step, _attachments(recorded), _attachments(actual), kind, ("attachments",))


def _alike(value: Any) -> Any:
    return parse_json(ANY_MASK.sub("[redacted]", to_json(value)))


def _schemas(tools: Sequence[ToolSpec]) -> dict[str, Any]:
    return {tool.name: {"description": tool.description, "parameters": tool.parameters} for tool in tools}


def _attachments(message: Message) -> list[str]:
    parts = [part for part in message.parts if isinstance(part, Image | Opaque)]
    return [part.url if isinstance(part, Image) else to_json(part.data) for part in parts]


def _parsed(recorded: str, actual: str) -> tuple[Any, Any]:
    try:
        return parse_json(recorded), parse_json(actual)
    except FormatError:
        return recorded, actual
