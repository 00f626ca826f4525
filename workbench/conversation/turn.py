"""One turn: tool calls and model calls until the model has answered."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import replace

from workbench.conversation import context, hooks, manager
from workbench.conversation.agent import Agent
from workbench.conversation.draft import Draft
from workbench.conversation.gate import Decision, Gate, Point, SuspendedError
from workbench.conversation.handlers import ManagerHandlers
from workbench.conversation.journal import Journal
from workbench.conversation.masked import mask_in_request
from workbench.conversation.reports import Progress, Response
from workbench.conversation.tasks import cancel_requests
from workbench.core.changes import redo
from workbench.core.deltas import Delta
from workbench.core.errors import (
    AgentError,
    ConfirmationNeededError,
    MaskedValueError,
    ModelError,
    StateError,
    StoreError,
)
from workbench.core.keys.masks import require_unmasked
from workbench.core.messages import Message, ToolCall, text_message, tool_message, with_call_ids
from workbench.core.paths import PathLike, format_path
from workbench.core.prompts import next_prompt
from workbench.core.steps import (
    MODEL,
    USER,
    WORKBENCH,
    Failed,
    Interrupted,
    MessageAdded,
    ModelReplied,
    Origin,
    StateChanged,
    Step,
    ToolFinished,
    ToolStarted,
)
from workbench.core.values import Tree
from workbench.core.view import View

S = TypeVar("S", bound=Step)
Pending = TypeVar("Pending", ModelReplied, ToolFinished)
_GO_ON = Decision()
_CUT_OFF = "Not run: the reply was cut off in this call. Make the call again."


def _identified(reply: ModelReplied) -> ModelReplied:
    return replace(reply, message=with_call_ids(reply.message), by=reply.by or MODEL)


def _start_of(call: ToolCall, edited_args: Tree | None, answer: ToolFinished | None) -> ToolStarted:
    origin: Origin = "live" if edited_args is None else "edited"
    if answer:
        origin = answer.origin
    return ToolStarted(call_id=call.id, name=call.name, args=edited_args, by=call.name, origin=origin)


def _answering(call: ToolCall, step: ToolFinished) -> ToolFinished:
    """A gate's answer may have been made for another id; left so, the call would stay open for ever."""
    message = step.message
    if (result := message.result) is None:
        message = tool_message(call.id, call.name, message.content)
    elif result.call_id != call.id:
        message = replace(message, parts=(replace(result, call_id=call.id), *message.parts[1:]))
    return replace(step, message=message, by=call.name, span=1)


@dataclass(slots=True, kw_only=True)
class Turn:
    journal: Journal
    handlers: ManagerHandlers
    agent: Agent
    gate: Gate | None
    report: Callable[[Progress], Awaitable[None]]
    system_prompt: str | None
    max_tool_rounds: int
    run_hooks: bool
    _draft: Draft = field(init=False)
    _earlier_cancels: int = field(init=False, default_factory=cancel_requests)

    def __post_init__(self) -> None:
        self._draft = Draft(self.journal.ledger)

    @property
    def view(self) -> View:
        return self.journal.view

    async def open(self, message: Message) -> None:
        """Add the user's message, after answering any calls that an earlier turn left open."""
        await self._cancel_calls("This call was never answered.")
        await self._add(MessageAdded(message=message, by=USER))

    async def run(self) -> Response:
        try:
            if self.run_hooks:
                await self._load_context()
            return await self._rounds()
        except asyncio.CancelledError:
            await self._keep_draft()
            await self._cancel_calls("Cancelled: the turn was stopped.")
            await self._add(Interrupted(reason="stopped", by=USER))
            raise
        except SuspendedError:
            await self._keep_draft()
            raise
        except Exception as error:
            if self._draft.stored:  # Otherwise the store would take what was refused for the remains of a crash.
                with suppress(StoreError):
                    await self._add_failure(Failed(text=str(error), by=WORKBENCH))
            raise
        finally:
            self._draft.drop()

    async def _rounds(self) -> Response:
        rounds = 0
        response = Response(Message("assistant"), "nothing_to_do")
        while self.view.unfinished:
            if not self.view.open_calls:
                reply = await self._call_model()
                response = Response(reply.message, reply.finish)
            elif rounds < self.max_tool_rounds:
                rounds += 1
                while self.view.open_calls:
                    await self._call_tool(self.view.open_calls[0])
            else:
                return await self._give_up()
        if self.agent.info.structured and response.stop_reason == "done":
            return Response(response.message, parsed=await self._guarded(self.agent.parse(response.content)))
        return response

    async def _give_up(self) -> Response:
        text = f"Stopped at the limit of {self.max_tool_rounds} tool rounds in one turn (max_tool_rounds)."
        await self._cancel_calls(f"Not run. {text}")
        step = await self._add(Interrupted(reason="max_tool_rounds", text=text, by=WORKBENCH))
        await self.report(Progress("error", text, step))
        return Response(text_message("assistant", text), "max_tool_rounds")

    async def _load_context(self) -> None:
        for hook in self.agent.info.load_hooks:
            if hook != "context_provider":
                self._require_unmasked_state()
            try:
                if step := await hooks.load(self.agent, self.view, hook):
                    await self._report_write(await self._add(step))
            except (AgentError, ModelError, StateError) as error:
                await self._fail(error, by=hook)
                if hook == "context_provider":
                    raise

    async def _call_model(self) -> ModelReplied:
        await self._set_prompt()
        length = self.view.length
        decision = await self._ask(Point("before_model", self.view))
        answer = decision.answer
        if self.view.length != length:
            await self._set_prompt()
        reply = answer if isinstance(answer, ModelReplied) else await self._ask_model(decision)
        reply = _identified(reply)
        return await self._add(_identified(await self._review(Point("after_model", self.view, pending=reply), reply)))

    def _require_unmasked_state(self) -> None:
        require_unmasked("The state", self.view.state, self.view.masks)

    async def _set_prompt(self) -> None:
        if self.agent.info.prompt_reads_state:
            self._require_unmasked_state()
        setup = await self._guarded(self.agent.setup(self.view))
        prompt = self.view.prompt
        wanted = next_prompt(prompt, self.system_prompt, setup.system, setup.tools, setup.model, setup.options)
        if step := prompt.step_to(wanted):
            await self._add(replace(step, by=WORKBENCH))

    async def _ask_model(self, decision: Decision) -> ModelReplied:
        self._require_unmasked_state()
        if not decision.send_masks and (problem := mask_in_request(self.view)):
            raise MaskedValueError(problem)
        await self.report(Progress("thinking"))
        try:
            return await self.agent.call_model(self.view, self._emit)
        except (ModelError, AgentError) as error:
            failed = await self._fail(error, by=MODEL)
            answer = (await self._ask(Point("model_error", self.view, pending=failed))).answer
            if not isinstance(answer, ModelReplied):
                raise
            return answer

    async def _emit(self, event: Delta | Failed) -> None:
        if isinstance(event, Failed):
            await self._add_failure(event)
        else:
            self._draft.add(event)
            await self.report(Progress("text_delta" if event.kind == "text" else "reasoning_delta", event.text))

    async def _call_tool(self, call: ToolCall) -> None:
        earlier = running if (running := self.view.running) and running.call_id == call.id else None
        if earlier and earlier.args is not None:
            call = call.with_args(earlier.args)
        decision = await self._ask(Point("before_tool", self.view, call, may_have_run=earlier is not None))
        answer = decision.answer if isinstance(decision.answer, ToolFinished) else None
        if earlier and not (answer or decision.rerun):
            raise ConfirmationNeededError(
                f"{call.name} was started and left no result, so it may already have had its effect; "
                "allow it to run again, or answer for it"
            )
        if decision.args is not None:
            call = call.with_args(decision.args)
        elif call in self.view.cut_off and not answer:
            answer = ToolFinished(message=tool_message(call.id, call.name, _CUT_OFF, is_error=True), cancelled=True)
        if not answer:
            self._require_unmasked_state()
            require_unmasked(f"The call to {call.name}", call.args, self.view.masks)
        args = earlier.args if earlier and decision.args is None else decision.args
        started = earlier if earlier and answer else await self._add(_start_of(call, args, answer))
        await self.report(Progress("tool_start", call.name, started, call))
        for recorded in decision.writes:
            if changes := redo(getattr(self.view, recorded.scope), recorded.changes):
                await self._report_write(await self._add(replace(recorded, changes=changes, span=1)))
        result = _answering(call, answer or await self._run_tool(call))
        result = _answering(call, await self._review(Point("after_tool", self.view, call, result), result))
        await self.report(Progress("tool_result", call.name, await self._add(result), call))

    async def _run_tool(self, call: ToolCall) -> ToolFinished:
        like, running = StateChanged(changes=(), by=call.name, span=1), self.view.running

        async def write(updates: list[tuple[PathLike, Any]]) -> View:
            if self.view.running is not running:
                raise StateError(f"{call.name} has ended, so it can no longer change the state")
            if step := await context.write(self.journal, self.handlers.context, updates, like):
                await self._report_write(step)
            return self.view

        return await self.agent.call_tool(self.view, call, write)

    async def _ask(self, point: Point) -> Decision:
        if cancel_requests() > self._earlier_cancels:  # A tool swallowed the stop, or asked for it itself.
            await asyncio.sleep(0)
            raise asyncio.CancelledError
        return (await self.gate(point) if self.gate else None) or _GO_ON

    async def _review(self, point: Point, pending: Pending) -> Pending:
        """Let the gate see a reply or a result, which is kept as the draft until it is a step."""
        self._draft.hold(pending)
        answer = (await self._ask(point)).answer
        return answer if isinstance(answer, type(pending)) else pending

    async def _add(self, step: S) -> S:
        if isinstance(step, ToolFinished) and (running := self.view.running):
            step = replace(step, span=self.view.length - running.number)
        added = await manager.add_step(self.journal, self.handlers, step)
        if isinstance(step, ModelReplied | ToolFinished):
            self._draft.drop()
        return added

    async def _report_write(self, step: StateChanged) -> None:
        await self.report(Progress("state_update", ", ".join(format_path(c.path) for c in step.changes[:20]), step))

    async def _guarded(self, work: Awaitable[Any]) -> Any:
        try:
            return await work
        except (AgentError, ModelError) as error:
            await self._fail(error, by=WORKBENCH)
            raise

    async def _fail(self, error: ModelError | AgentError | StateError, by: str) -> Failed:
        code = error.code if isinstance(error, ModelError) else "agent"
        return await self._add_failure(Failed(text=str(error), code=code, traceback=error.traceback, by=by))

    async def _add_failure(self, failed: Failed) -> Failed:
        partial = self._draft.take()
        failed = await self._add(replace(failed, partial=partial.message.content if partial else ""))
        await self.report(Progress("error", failed.text, failed))
        return failed

    async def _keep_draft(self) -> None:
        if step := self._draft.take():
            await self._add(step)

    async def _cancel_calls(self, text: str) -> None:
        for call in self.view.open_calls:
            async with self.journal.change():
                if (running := self.view.running) is None or running.call_id != call.id:
                    await self._add(ToolStarted(call_id=call.id, name=call.name, by=WORKBENCH))
                message = tool_message(call.id, call.name, text, is_error=True)
                await self._add(ToolFinished(message=message, cancelled=True, by=WORKBENCH))
