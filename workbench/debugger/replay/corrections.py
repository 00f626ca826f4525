"""Turning the user's corrections of what tools wrote and returned into those tools' expected output."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from workbench.core.changes import Change, apply_changes, diff, redo
from workbench.core.keys.masks import masks_in
from workbench.core.paths import format_path, lookup
from workbench.core.steps import USER, ModelReplied, StateChanged, Step, ToolFinished, ToolStarted
from workbench.core.values import Tree, same
from workbench.core.view import View
from workbench.debugger.replay.tape import answered_itself
from workbench.debugger.summaries import brief, clip


@dataclass(frozen=True, slots=True)
class Correction:
    """`step` is the user's edit. `stale` names the tools that ran between the write and its correction: they saw
    the uncorrected value, so if they read it the test will fail on the fix too.
    """

    step: int
    tool: str
    path: str
    expected: str
    stale: tuple[str, ...] = ()

    def __str__(self) -> str:
        line = f"Step {self.step}: {self.tool} must give {self.path} = {self.expected}"
        if self.stale:
            line += f" ({', '.join(self.stale)} ran before the correction, and saw the old value)"
        return line


@dataclass(slots=True)
class _Call:
    name: str
    place: int
    before: Tree
    after: Tree
    runs: bool = False
    corrected: bool = False
    writes: list[int] = field(default_factory=list)


class Folding:
    """An edit is a correction where it changes a value that a tool which will really run was the last to write.

    The tools in `spared` will not run, and the edits at the steps in `keep` stay edits.
    """

    def __init__(self, steps: Sequence[Step], spared: Collection[str], keep: Collection[int] = ()) -> None:
        self.corrections: list[Correction] = []
        self._steps: dict[int, Step] = {}
        self._calls: list[_Call] = []
        self._writers: dict[str, tuple[int, _Call | None]] = {}
        self._spared, self._keep = spared, keep
        view = View()
        for step in steps:
            self._steps[step.number] = step
            if isinstance(step, ToolStarted):
                self._calls.append(_Call(step.name, len(self._calls), view.state, view.state))
            view = view.after(step)
            self._take(step, view)
        self._masks = view.masks

    def _take(self, step: Step, view: View) -> None:
        call = self._calls[-1] if self._calls else None
        if isinstance(step, ToolFinished) and call:
            self._take_result(step, call)
        elif not isinstance(step, StateChanged) or step.scope != "state":
            return
        elif step.span and call:
            call.after, call.runs = view.state, call.name not in self._spared
            call.writes.append(step.number)
            self._wrote(step.number, step.changes, call)
        else:
            corrects = step.by == USER and step.number not in self._keep
            kept = tuple(change for change in step.changes if not (corrects and self._fold(step.number, change)))
            self._steps[step.number] = replace(step, changes=kept)
            self._wrote(step.number, kept, None)

    def _wrote(self, number: int, changes: Sequence[Change], call: _Call | None) -> None:
        self._writers.update((format_path(change.path), (number, call)) for change in changes)

    def _take_result(self, step: ToolFinished, call: _Call) -> None:
        call.runs = call.name not in self._spared and answered_itself(step)
        if call.runs and step.original and step.number not in self._keep:
            self._steps[step.number] = replace(step, origin="recorded", original=None, traceback="")
            self.corrections.append(Correction(step.number, call.name, "result", clip(step.message.content, 60)))

    def _fold(self, number: int, change: Change) -> bool:
        above = (self._writers.get(format_path(change.path[:depth])) for depth in range(1, len(change.path) + 1))
        _, call = max(filter(None, above), key=lambda writer: writer[0], default=(0, None))
        if call is None or not call.runs or not same(lookup(call.after, change.path), change.old):
            return False
        call.after, call.corrected = apply_changes(call.after, redo(call.after, [change])), True
        stale = tuple(dict.fromkeys(later.name for later in self._calls[call.place + 1 :]))
        self.corrections.append(Correction(number, call.name, format_path(change.path), brief(change.new), stale))
        return True

    def steps(self) -> Iterator[Step]:
        """The steps with the corrections folded in, numbered afresh."""
        for call in self._calls:
            for number in call.writes if call.corrected else ():
                changes = tuple(diff(call.before, call.after)) if number == call.writes[-1] else ()
                self._steps[number] = replace(
                    self._steps[number], changes=changes, masks=tuple(masks_in(changes, self._masks))
                )
        view = View()
        for step in self._steps.values():
            if isinstance(step, StateChanged):
                if not (changes := redo(getattr(view, step.scope), step.changes)):
                    continue
                step = replace(step, changes=changes)
            elif isinstance(step, ModelReplied):
                step = replace(step, original=None, raw=None)
            span = view.length - view.running.number if step.span and view.running else 0
            view = view.after(step := replace(step, number=view.length, span=span, replaces=False))
            yield step
