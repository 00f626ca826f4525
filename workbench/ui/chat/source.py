"""The rows of the open branch, up to the cursor, made on demand from pages of the store."""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import TypeAlias

from workbench.conversation.gate import Point
from workbench.core import steps
from workbench.core.messages import ToolCall
from workbench.core.steps import Step, message_of
from workbench.debugger import forks
from workbench.debugger.summaries import plural
from workbench.store import Branch
from workbench.store.calls import call_of, parts_of
from workbench.store.figures import next_step
from workbench.store.lineage import END, Kind
from workbench.store.recent import Recent
from workbench.ui.chat import rows
from workbench.ui.chat.fragments import line, size_of
from workbench.ui.chat.markup import Chunks
from workbench.ui.chat.nesting import calls_from, nest
from workbench.ui.chat.rows import Row
from workbench.ui.chat.streaming import StreamingRows
from workbench.ui.navigator import Navigator
from workbench.ui.segments import Segment, note

Key: TypeAlias = tuple[int, int]
"""A step's number, and which of its rows."""
TAIL: Key = (END, 0)
FILTERS: dict[str, tuple[Kind, ...]] = {
    "Messages": ("user", "assistant"),
    "Tool calls": ("tool_started", "call_started"),
    "State changes": ("state",),
    "Errors": ("error", "interrupted"),
    "Prompts and events": ("system", "message", "prompt", "remark", "cleared"),
}
_ROWS_KEPT, _STARTS_KEPT = 200, 5000
_LONGEST_REPLY = 300_000
_MOST_PARTS = 500
_TONES = {"live": "green", "recorded": "muted", "edited": "purple"}


def _paused_call(point: Point) -> int:
    """The step that starts the innermost call that a pause is in. A tool that is to run again has one already."""
    if point.node and point.started:
        return point.started
    if point.pending and point.pending.call:
        return point.pending.call
    if point.call and point.may_have_run:
        for started in point.view.history.started:
            if started.call_id == point.call.id:
                return started.number
    return point.view.agent


class RowSource:
    def __init__(self, navigator: Navigator) -> None:
        self._navigator = navigator
        self.hidden: set[str] = set()
        self.reopen()

    def reopen(self) -> None:
        self._starts = Recent(_STARTS_KEPT)
        self._rows: dict[int, list[Row]] = {}
        self._opened: dict[int, bool] = {}
        self._notes: dict[int, str] = {}
        self.junctions: dict[int, forks.Junction] = {}
        self._streaming = StreamingRows(self._navigator)
        self._stream_rows: list[Row] = []
        branch = self._navigator.branch
        self._forked_at = branch.forked_at if branch else -1
        self._mixed = bool(
            branch
            and (self._forked_at >= 0 or (branch.session.from_elsewhere and not self._navigator.launch.is_program))
        )
        self.annotate()

    def annotate(self) -> None:
        branch = self._navigator.branch
        found = (branch.notes(), forks.junctions(branch)) if branch else ({}, {})
        if found != (self._notes, self.junctions):
            self._notes, self.junctions = found
            self.forget()

    def forget(self) -> None:
        self._rows.clear()

    def forget_from(self, number: int) -> None:
        """Keep only the rows that end before a step, and that nothing after them can change."""
        self._rows = {at: made for at, made in self._rows.items() if made[0].settled and made[0].last < number}

    def update(self) -> None:
        """Take in the replies that are streaming."""
        self._stream_rows = self._streaming.make(self._opened.get(self._navigator.length))

    def toggle(self, number: int) -> None:
        shown = self._rows_of(number)[:1]
        self.unfold(number, not self._opened.get(number, any(row.opened for row in shown)))

    def unfold(self, number: int, opened: bool = True) -> None:
        self._opened[number] = opened
        self._rows.pop(number, None)

    def step(self, number: int) -> Step:
        if self._navigator.branch is None:
            raise LookupError("No branch is open")
        return self._navigator.branch.shared_step(number)

    def _following(self, number: int) -> Iterator[Step]:
        return islice(map(self.step, range(number + 1, self._navigator.cursor + 1)), _MOST_PARTS)

    def row_step(self, number: int) -> int:
        """The step whose row shows this one."""
        if not 0 <= number < self._navigator.length or "Tool calls" in self.hidden:
            return number
        shown_in: int | None = self._starts.get(number)
        if shown_in is None:
            step = self.step(number)
            is_tools_write = isinstance(step, steps.StateChanged) and isinstance(
                self.step(step.call), steps.ToolStarted
            )
            is_part = is_tools_write or isinstance(step, steps.ToolFinished | steps.CallEnded)
            shown_in = step.call if is_part and step.call else number
            self._starts.put(number, shown_in)
        return shown_in

    def neighbour(self, after: int, direction: int) -> int | None:
        """The nearest step after or before another that has a row."""
        branch, number = self._navigator.branch, after
        kinds = [kind for name, kinds in FILTERS.items() if name not in self.hidden for kind in kinds]
        while branch:
            found = next_step(branch, number, *kinds, backwards=direction < 0) if self.hidden else number + direction
            if found is None or not 0 < found <= self._navigator.cursor:
                break
            if self.row_step(number := found) == number:
                return number
        return None

    @property
    def has_tail(self) -> bool:
        return bool(
            self._navigator.pause or not self._navigator.at_head or (not self._is_running and self._navigator.can_go_on)
        )

    @property
    def _is_running(self) -> bool:
        return bool(self._navigator.activity or self._navigator.held_elsewhere)

    def after(self, key: Key) -> Key | None:
        number, part = key
        if key == TAIL:
            return None
        if number > 0 and part + 1 < len(self._rows_of(number)):
            return number, part + 1
        if number < self._navigator.length and (found := self.neighbour(number, 1)) is not None:
            return found, 0
        if self._stream_rows and number < self._navigator.length:
            return self._navigator.length, 0
        return TAIL if self.has_tail else None

    def before(self, key: Key) -> Key | None:
        number, part = key
        if part:
            return number, part - 1
        if key == TAIL and self._stream_rows:
            return self._navigator.length, len(self._stream_rows) - 1
        found = self.neighbour(min(number, self._navigator.cursor + 1), -1)
        return None if found is None else (found, len(self._rows_of(found)) - 1)

    @property
    def last(self) -> Key | None:
        return TAIL if self.has_tail else self.before(TAIL)

    def nearest(self, key: Key) -> Key | None:
        """This row if it is still shown, else the next one."""
        number, part = key
        streaming = number == self._navigator.length and self._stream_rows
        if not streaming and number > self._navigator.cursor:
            return self.last
        if streaming or self.neighbour(number - 1, 1) == number:
            return number, min(part, len(self._rows_of(number)) - 1)
        return (found, 0) if (found := self.neighbour(number, 1)) else self.last

    def count(self, number: int) -> int:
        return 1 if number == END else len(self._rows_of(number))

    def steps_covered(self, row: Row) -> int:
        """How many steps a row stands for on the scroll bar. Those under a call have rows of their own."""
        if row.last <= row.number:
            return 1
        following = self.neighbour(row.number, 1)
        return min(row.last + 1, following or END) - row.number

    def row(self, key: Key) -> Row:
        return self._tail_row() if key == TAIL else self._rows_of(key[0])[key[1]]

    def _tail_row(self) -> Row:
        navigator = self._navigator
        if not navigator.at_head:
            later = Segment(f"{plural(navigator.head - navigator.cursor, 'later step')}   ", "muted")
            return Row(
                END,
                [later, Segment("Go to the end", "blue", link="end")],
                [note("An edit or a message here starts a new branch")],
            )
        if not navigator.launch.runnable:
            return Row(END, [Segment("To go on from here, ", "muted"), Segment("choose a model", "blue", link="model")])
        runs_again = navigator.launch.is_program and not navigator.program
        if runs_again and not self._is_left_open():
            again = Segment("Run it again up to here", "blue", link="retry")
            return Row(END, [Segment(f"{navigator.launch.label} is not running.   ", "muted"), again])
        how = [note(f"Runs {navigator.launch.label} again, from the record up to here")] if runs_again else []
        return Row(END, [Segment("Continue from here", "amber", bold=True, link="retry"), note("  F5")], how)

    def _is_left_open(self) -> bool:
        """Whether going on would add something: the branch ends at a fork, at an edit, or inside a turn."""
        branch, last = self._navigator.branch, self.step(self._navigator.head)
        is_cut = last.number <= self._forked_at or last.origin == "edited" or isinstance(last, steps.Interrupted)
        return is_cut or bool(branch and not steps.is_exit(last) and forks.can_go_on(branch))

    def _rows_of(self, number: int) -> list[Row]:
        branch = self._navigator.branch
        if number >= self._navigator.length or branch is None:
            return self._stream_rows
        if number not in self._rows:
            if len(self._rows) >= _ROWS_KEPT:
                del self._rows[next(iter(self._rows))]
            step = self.step(number)
            starts_a_call = isinstance(step, steps.ToolStarted | steps.CallStarted)
            parts = parts_of(branch, number, self._navigator.cursor, _MOST_PARTS) if starts_a_call else []
            parts = [part for part in parts if self.row_step(part.number) == number]
            self._rows[number] = made = self._make(branch, step, parts)
            above = self.neighbour(number, -1) if step.call else None
            nest(branch, made, step, self.step(above) if above else None)
            self._decorate(made, [step, *parts])
        return self._rows[number]

    def _make(self, branch: Branch, step: Step, parts: list[Step]) -> list[Row]:
        opened = self._opened.get(step.number)
        if isinstance(step, steps.ToolStarted):
            return [rows.tool_row(step, self._call_of(branch, step), parts, opened, self._waiting(branch, step))]
        if isinstance(step, steps.CallStarted):
            return [rows.call_row(step, parts, self._waiting(branch, step))]
        if isinstance(step, steps.MessageAdded) and rows.is_aside(self.step(step.agent)):
            return [rows.sent_row(step, bool(opened))]
        if isinstance(step, steps.MessageAdded | steps.ModelReplied) and step.message.role == "assistant":
            text = step.message.content
            made = rows.reply_rows(step, Chunks(text[:_LONGEST_REPLY]).pieces, bool(opened), self._unstarted(step))
            made[0].settled = not step.message.tool_calls
            if self._at_one_of_several_pauses(step):
                made[0].meta = [note("paused   ", "amber"), *made[0].meta]
            made[-1].body += (
                line(note(f"Show all {size_of(text)}", "blue", "view")) if len(text) > _LONGEST_REPLY else ""
            )
            return made
        latest = step.number == self._navigator.head and not self._is_running
        return [rows.step_row(step, bool(opened), latest, self._navigator.launch.is_program)]

    def _waiting(self, branch: Branch, started: steps.ToolStarted | steps.CallStarted) -> str:
        """What to say of a call for as long as it has not ended."""
        if not self._navigator.at_head:
            return "no result yet"
        for pause in self._navigator.pauses:
            if any(call.number == started.number for call in calls_from(branch, _paused_call(pause.point))):
                return "paused"
        return "running…" if self._is_running else "no result"

    def _at_one_of_several_pauses(self, reply: steps.MessageAdded | steps.ModelReplied) -> bool:
        """Whether a reply is to be marked: its call has no row before it starts, and the card shows only one pause."""
        pauses = self._navigator.pauses
        if len(pauses) < 2 or not self._navigator.at_head:
            return False
        points = [pause.point for pause in pauses if pause.point.view.agent == reply.agent]
        paused = {point.call.id for point in points if point.call and point.at == "before_tool"}
        return any(call.id in paused for call in reply.message.tool_calls)

    def _call_of(self, branch: Branch, started: steps.ToolStarted) -> ToolCall:
        reply = message_of(self.step(started.number - 1))
        if reply and reply.tool_calls and reply.tool_calls[0].id == started.call_id:
            return reply.tool_calls[0]
        return call_of(branch, started)

    def _unstarted(self, reply: steps.MessageAdded | steps.ModelReplied) -> list[ToolCall]:
        calls = reply.message.tool_calls
        if not calls or "Tool calls" in self.hidden:
            return calls
        paused = [
            pause.call.id
            for pause in self._navigator.pauses
            if pause.point.call and pause.point.view.agent == reply.agent
        ]
        waiting = {call.id for call in calls}.difference(paused)
        for step in takewhile(lambda step: bool(waiting) and not steps.is_turn(step), self._following(reply.number)):
            if step.agent == reply.agent:
                waiting.discard(getattr(step, "call_id", ""))
        return [call for call in calls if call.id in waiting]

    def _decorate(self, made: list[Row], own: list[Step]) -> None:
        """Add what any step may have: its origin, its notes and the other branches that leave from it."""
        first, last = made[0], made[-1]
        for row in made:
            row.last = max(row.last, row.number)
        origin = "edited" if any(step.origin == "edited" for step in own) else own[0].origin
        acts = isinstance(own[0], steps.ModelReplied | steps.ToolStarted)
        ran_here = self._mixed and first.number > self._forked_at
        if origin == "edited" or (origin in _TONES and acts and (ran_here or origin != "live")):
            first.badges.append((origin, _TONES[origin]))
        for step in own:
            if text := self._notes.get(step.number):
                last.body += line(Segment("Note  ", "amber", bold=True, link="note"), Segment(text[:2000], "amber"))
        for at in [step.number - 1 for step in own] + [first.last] * (first.last == self._navigator.head):
            if junction := self.junctions.get(at):
                first.meta = [*first.meta, *self._switcher(at, junction)]

    def _switcher(self, at: int, junction: forks.Junction) -> list[Segment]:
        name, count = junction.branches[junction.current].name, len(junction.branches)
        return [
            note(f"   {name[:30]} ", "purple"),
            Segment(" ‹ ", "purple", bold=True, link=f"branch:{at}:-1"),
            note(f"{junction.current + 1} / {count}", "purple"),
            Segment(" › ", "purple", bold=True, link=f"branch:{at}:1"),
        ]
