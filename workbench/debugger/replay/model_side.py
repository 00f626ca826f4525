"""A replay's model calls: answered from the recording if the request is the recorded one, or live and compared."""

from collections import deque

from msgspec import UNSET
from msgspec.structs import replace

from workbench.conversation.gate import Decision, Point
from workbench.core.messages import Message, ToolSpec
from workbench.core.prompts import next_prompt
from workbench.core.steps import ModelReplied
from workbench.core.view import Prompt, View
from workbench.debugger.replay.cursor import BreaksOffError
from workbench.debugger.replay.differences import Difference
from workbench.debugger.replay.feed import as_recorded
from workbench.debugger.replay.stage import Stage
from workbench.debugger.replay.tape import Reply

_LIVE_ROUNDS = 25


class ModelSide:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._served = False
        self._settled: tuple[str, str, tuple[ToolSpec, ...], tuple[ToolSpec, ...]] | None = None

    @property
    def override(self) -> str | None:
        """A wrapper's prompt was the user's input, so it comes from the recording."""
        reply = self._stage.cursor.nearest
        return reply.system if reply and reply.prompt.source == "wrapper" else None

    def _asks(self) -> bool:
        cursor = self._stage.cursor
        return bool(cursor.upcoming) or (
            self._stage.agent.live_model and (cursor.turn.open_ended or not cursor.on_script)
        )

    async def prepare(self) -> tuple[View, Prompt | None]:
        await self._stage.feed.flush()
        view, reply = self._stage.loop.get_view(), self._stage.cursor.nearest
        if not self._asks():
            return view, None
        return view, reply.prompt if reply else view.prompt

    async def before(self, point: Point) -> Decision | None:
        stage, reply = self._stage, self._stage.cursor.upcoming
        if not self._asks():
            raise BreaksOffError("The recorded turn ends here")
        self._served = False
        decision = await stage.gate.watch(await stage.gate.reach(point))
        if decision and decision.answer:
            return decision
        view = await self._with_current_prompt(point.view)
        if reply and not stage.agent.live_model:
            verdict = await stage.referee.settle(point, lambda: stage.changed_message() or self._changed(reply, view))
            stage.unchecked.clear()
            self._settle_prompt(reply, view)
            if isinstance(verdict, Decision):
                return verdict
            self._served = verdict != "live"
        elif reply:
            stage.referee.note(self._changed(reply, view))
            self._settle_prompt(reply, view)
            self._served = stage.cursor.on_script and reply.step.origin == "edited"
        if reply and self._served:
            return Decision(answer=as_recorded(reply.step))
        self._check_limits()
        return Decision(send_masks=stage.gate.permissions.send_masks)

    async def _with_current_prompt(self, set_up: View) -> View:
        """An edit made at the gate can change a prompt that is a function of the state."""
        view = self._stage.loop.get_view()
        if view.length == set_up.length:
            return view
        own = await self._stage.agent.setup(view)
        return replace(view, prompt=next_prompt(view.prompt, self.override, own.system, own.tools, "", {}))

    def _settle_prompt(self, reply: Reply, view: View) -> None:
        self._settled = reply.system, view.system_prompt, reply.prompt.tools, view.prompt.tools

    def _changed(self, reply: Reply, view: View) -> Difference | None:
        stage, number = self._stage, reply.step.number
        system, tools = reply.system, reply.prompt.tools
        if (system, view.system_prompt, tools, view.prompt.tools) == self._settled:
            return None
        intended = stage.plan.system_prompt is not None and stage.agent.live_model
        compare, found = stage.referee.comparer, None
        if not intended and (system or not stage.tape.foreign):
            found = compare.prompts(number, system, view.system_prompt)
        if tools or not (stage.tape.foreign or view.prompt.tools == stage.agent.inferred):
            found = found or compare.tools(number, tools, view.prompt.tools)
        return found

    def _check_limits(self) -> None:
        stage, cursor = self._stage, self._stage.cursor
        if stage.plan.budget and (refusal := stage.plan.budget.refuse_call(stage.loop.get_view())):
            raise stage.referee.give_up(refusal)
        if cursor.played > max(_LIVE_ROUNDS, 2 * len(cursor.turn.replies)):
            raise stage.referee.give_up(f"The model was still calling tools after {cursor.played} replies in one turn")

    async def after(self, point: Point, step: ModelReplied) -> Decision | None:
        stage = self._stage
        if step.origin == "live":
            stage.cursor.went_live = True
            stage.referee.report.live_replies += 1
            if stage.plan.budget:
                stage.plan.budget.charge(step.cost)
        decision = await stage.gate.watch(await stage.gate.reach(point))
        if decision and isinstance(decision.answer, ModelReplied):
            # An edit of a reply that cost nothing now must not count as paid for.
            step = decision.answer if step.origin == "live" else replace(decision.answer, original=None)
        self.follow(step.message, served=self._served)
        return Decision(answer=step)

    def follow(self, message: Message, *, served: bool) -> None:
        """Move the cursor past a reply, and compare it with the recording's."""
        stage, cursor, referee = self._stage, self._stage.cursor, self._stage.referee
        reply, calls = cursor.upcoming, message.tool_calls
        referee.report.calls += calls
        referee.report.answer = "" if calls else message.content
        cursor.played += 1
        compared = reply if cursor.on_script or served else None
        if compared:
            number, recorded = compared.step.number, compared.step.message
            found = referee.comparer.calls(number, recorded.tool_calls, calls)
            cursor.on_script = found is None and len(calls) == len(compared.spans)
            stage.added(number, recorded, message)
            referee.note(found or (None if served else self._worded(compared, message)))
        else:
            if not (cursor.on_script or calls) and cursor.turn.replies and not cursor.turn.replies[-1].spans:
                referee.note(self._worded(cursor.turn.replies[-1], message))
            cursor.on_script = False
        cursor.spans = deque(reply.spans if reply and cursor.on_script else ())
        if reply and cursor.on_script:
            stage.feed.queue(reply.after)

    def _worded(self, reply: Reply, message: Message) -> Difference | None:
        compare = self._stage.referee.comparer
        return compare.values(reply.step.number, reply.step.message.content, message.content, "reply", ("content",))

    def end_turn(self) -> None:
        """A live model that has given its answer may have left out more that the recorded one went on to say."""
        cursor, referee = self._stage.cursor, self._stage.referee
        if cursor.on_script and (reply := cursor.upcoming):
            number = reply.step.number
            calls = [call for each in cursor.turn.replies[cursor.played :] for call in each.step.message.tool_calls]
            found = referee.comparer.calls(number, calls, [])
            referee.note(
                found or referee.comparer.values(number, reply.step.message.content, UNSET, "reply", ("content",))
            )
