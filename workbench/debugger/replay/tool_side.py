"""A replay's tool calls: answered from the recording if they are recorded ones, or live and compared."""

import dataclasses
from collections.abc import Iterator

from msgspec.structs import replace

from workbench.conversation.gate import Decision, Point
from workbench.core.changes import apply_changes, diff, redo
from workbench.core.messages import ToolCall
from workbench.core.paths import format_path, lookup
from workbench.core.steps import StateChanged, ToolFinished
from workbench.core.values import EMPTY, Tree
from workbench.debugger.replay.cursor import BreaksOffError
from workbench.debugger.replay.differences import Difference
from workbench.debugger.replay.feed import as_recorded
from workbench.debugger.replay.referee import Choice
from workbench.debugger.replay.stage import Stage
from workbench.debugger.replay.tape import Span
from workbench.debugger.summaries import call_line


class ToolSide:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._span: Span | None = None
        self._used: set[Span] = set()
        self._state_before: Tree = EMPTY

    async def before(self, point: Point, call: ToolCall) -> Decision:
        stage = self._stage
        span = self._span = self._next_on_script() if stage.cursor.on_script else self._match(call)
        edited_args = span.args if span else None
        if edited_args is not None:
            point = dataclasses.replace(point, call=call.with_args(edited_args))
        point = await stage.gate.reach(point)
        decision = None if await self._really_runs(point, call.name) else await self._from_recording(point, call)
        if decision is None or decision.answer is None:
            edited_args = decision.args if decision and decision.args is not None else edited_args
            stage.gate.permissions.effectful = await stage.agent.effectful(point.view)
            decision = await stage.gate(dataclasses.replace(point, view=stage.loop.get_view())) or Decision()
        self._state_before = stage.loop.get_view().state
        return decision if decision.args is not None else dataclasses.replace(decision, args=edited_args)

    def _next_on_script(self) -> Span | None:
        cursor, agent = self._stage.cursor, self._stage.agent
        span = cursor.spans.popleft() if cursor.spans else None
        if span is None and not (agent.live_model and (cursor.upcoming or cursor.turn.open_ended)):
            raise BreaksOffError("The recording leaves this call unanswered")
        return span

    def _unused(self, name: str) -> Iterator[Span]:
        """This turn's calls to a tool in their order, then those of later turns, then earlier ones."""
        turns, current = self._stage.tape.turns, self._stage.cursor.turn

        def spans() -> Iterator[Span]:
            yield from current.spans
            yield from (span for turn in turns if turn.first > current.first for span in turn.spans)
            yield from (span for turn in reversed(turns) if turn.first < current.first for span in turn.spans)

        return (
            span for span in spans() if span.call.name == name and not (span in self._used or span.result.cancelled)
        )

    def _match(self, call: ToolCall) -> Span | None:
        compare = self._stage.referee.comparer
        return next((span for span in self._unused(call.name) if not compare.arguments(0, span.call, call)), None)

    async def _really_runs(self, point: Point, name: str) -> bool:
        stage = self._stage
        if not stage.agent.live_tools or (self._span and not self._span.ran):
            return False
        if not stage.plan.as_test:
            return True
        recorded = reply.prompt.tools if (reply := stage.cursor.nearest) else ()
        marked = any(tool.side_effects and tool.name == name for tool in recorded)
        return not marked and name not in await stage.agent.effectful(point.view)

    async def _from_recording(self, point: Point, made: ToolCall) -> Decision:
        """A decision without an answer means that the user chose to go live."""
        stage = self._stage
        decision = await stage.gate.watch(point) or Decision()
        if decision.answer:
            return decision
        call = made if decision.args is None else made.with_args(decision.args)
        if decision.args is not None:
            self._span = self._match(call)
        nearest = self._span or next(self._unused(call.name), None)
        choices: tuple[Choice, ...] = ("live", "recorded", "ignore") if nearest else ("live",)
        redactor = stage.referee.comparer.redactor
        missing = "" if self._span else f"No result was ever recorded for {call_line(redactor.masked(call))}"
        verdict = await stage.referee.settle(point, lambda: self._obstacle(call, nearest), choices, missing)
        stage.edited.clear()
        if isinstance(verdict, Decision):
            return verdict
        if verdict == "live" or (span := self._span or nearest) is None:
            return decision
        self._span = span
        writes = tuple(map(as_recorded, span.writes))
        return Decision(answer=as_recorded(span.result), writes=writes, args=decision.args)

    def _obstacle(self, call: ToolCall, nearest: Span | None) -> Difference | None:
        """What keeps the recording from answering a call."""
        stage, compare = self._stage, self._stage.referee.comparer
        self._span = span = self._span or self._match(call)
        if span is None:
            found = nearest and compare.arguments(nearest.asked, nearest.call, call)
            recorded = [each.call.name for each in stage.cursor.turn.spans if each not in self._used]
            return found or Difference(stage.cursor.step, "tool_calls", recorded, [call.name], "reply")
        state = stage.loop.get_view().state
        edits = (compare.values(span.asked, old, lookup(state, at), "state", at) for at, old in stage.edited.items())
        return next(filter(None, edits), None) if span.ran else None

    async def after(self, point: Point, result: ToolFinished) -> Decision:
        stage, span = self._stage, self._span
        if result.origin == "live":
            stage.referee.report.live_calls += 1
            result = await self._checked(point, span, result) if span else result
        point = dataclasses.replace(point, view=stage.loop.get_view(), pending=result)
        decision = await stage.gate.watch(await stage.gate.reach(point))
        if decision and isinstance(decision.answer, ToolFinished):
            result = decision.answer
        if span:
            self.played(span)
            stage.added(span.number, span.result.message, result.message)
        return Decision(answer=result)

    def played(self, span: Span) -> None:
        self._used.add(span)
        first, last = self._stage.cursor.turn.first, self._stage.cursor.turn.spans[-1:]
        this_turn = bool(last) and first <= span.number <= last[0].number
        self._stage.feed.queue(each for each in span.after if this_turn or isinstance(each, StateChanged))

    async def _checked(self, point: Point, span: Span, result: ToolFinished) -> ToolFinished:
        """Compare what a live tool wrote and returned. Where the user had corrected its result, that is applied."""
        stage, expected = self._stage, self._expected_state(span, point.view.state)

        def find() -> Difference | None:
            return self._wrong_state(span, expected, point.view.state) or self._wrong_result(span, result)

        verdict = None
        if stage.agent.live_model:
            stage.referee.note(find())
        else:
            verdict = await stage.referee.settle(point, find)
        if verdict == "recorded":
            if changes := redo(stage.loop.get_view().state, diff(point.view.state, expected)):
                await stage.loop.add_steps(
                    [StateChanged(changes=changes, by=span.call.name, span=1, origin="recorded")]
                )
            return as_recorded(span.result)
        if isinstance(verdict, Decision) and isinstance(verdict.answer, ToolFinished):
            return verdict.answer
        if span.result.original and not self._wrong_result(span, result):
            return replace(as_recorded(span.result), seconds=result.seconds, original=result.message)
        return result

    def _expected_state(self, span: Span, actual: Tree) -> Tree:
        if self._stage.tape.foreign and not self._stage.tape.has_state:
            return actual
        changes = [change for write in span.writes if write.scope == "state" for change in write.changes]
        return apply_changes(self._state_before, redo(self._state_before, changes))

    def _wrong_state(self, span: Span, expected: Tree, actual: Tree) -> Difference | None:
        found = self._stage.referee.comparer.states(span.number, expected, actual, span.call.name)
        if found is None:
            return None
        writes = (write for write in reversed(span.writes) for c in write.changes if _touches(c.path, found.path))
        return dataclasses.replace(found, step=next((write.number for write in writes), span.number))

    def _wrong_result(self, span: Span, result: ToolFinished) -> Difference | None:
        compare = self._stage.referee.comparer
        found = compare.messages(span.number, span.result.message, result.message, "result")
        original = span.result.original
        return compare.messages(span.number, original, result.message, "result") if found and original else found


def _touches(written: tuple[str | int, ...], differing: str) -> bool:
    one, other = f"{format_path(written)}.", f"{differing}."
    return one.startswith(other) or other.startswith(one)
