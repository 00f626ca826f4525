"""The probe's calls, taken to the host or answered from the prefix."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import UNSET
from msgspec.structs import replace

from workbench.agent.models.prices import priced
from workbench.conversation.calls import Call
from workbench.conversation.gate import Decision
from workbench.conversation.host import Host
from workbench.conversation.masked import mask_in_request
from workbench.conversation.reports import Progress
from workbench.core.changes import Change
from workbench.core.deltas import Delta
from workbench.core.errors import MaskedValueError
from workbench.core.keys.masks import require_unmasked
from workbench.core.messages import DIRECT, ToolCall, ToolSpec, tool_message
from workbench.core.steps import (
    DIRECT,
    MODEL,
    PROGRAM,
    USER,
    CallEnded,
    Failed,
    ModelReplied,
    StateChanged,
    Step,
    ToolFinished,
)
from workbench.core.values import Tree, freeze, same
from workbench.programs.histories import Histories
from workbench.programs.mirror import Mirror, Write
from workbench.programs.prefix import Prefix, Stored
from workbench.programs.protocol import Said, answer_of

_PATIENCE_SECONDS = 2.0


class Director(Protocol):
    """Whoever has the program run: a conversation, a replay or a recording."""

    def holds_replies(self, *places: str) -> bool:
        """Whether a reply may yet be changed when it is whole, so that the program must not have it before."""

    async def runs_unseen(self, call: ToolCall) -> None:
        """A recorded reply is about to be served, and the program will run this call itself. Return to allow that."""

    async def diverged(self, expected: str, came: str) -> None:
        """The program has left the prefix early. Return to go on live."""

    async def reached(self, call: Call | None) -> None:
        """A live boundary has been stored: the start or the end of this call, or of a whole run."""


@dataclass(eq=False, slots=True)
class Open:
    """A call that the probe has begun. `call` is None for the outermost run, whose steps are at the top.

    `stored` is its match in the prefix, and `decision` the gate's. It is `running` while the program is in it.
    """

    said: Said
    parent: "Open | None"
    call: Call | None = None
    stored: Stored | None = None
    decision: Decision = field(default_factory=Decision)
    began: float = 0.0
    first_token: float | None = None
    outermost: bool = False
    running: bool = False
    answered_node: bool = False
    hold: bool = False
    model: str = ""
    task: asyncio.Task[object] | None = None

    def lineage(self) -> Iterator["Open"]:
        each: Open | None = self
        while each:
            yield each
            each = each.parent

    @property
    def inside(self) -> Call | None:
        return self.parent.call if self.parent else None

    @property
    def writer(self) -> "Open | None":
        """The innermost tool or node."""
        return next((each for each in self.lineage() if each.said.kind in ("tool", "node")), None)


class Tracker:
    """`model_calls` counts all that the program has made, and `served` those of them that needed no model."""

    def __init__(self, host: Host, director: Director, recorded: Sequence[Step] = ()) -> None:
        steps = host.view().steps()
        self.host, self.prefix, self.mirror = host, Prefix(steps), Mirror(host.journal.redactor)
        self.histories = Histories(host, self.prefix.open_asides, [*steps, *recorded])
        self.model_calls = self.served = 0
        self.director = director
        self._open: dict[str, Open] = {}
        self._progress = asyncio.Event()
        self._direct_calls: Counter[str] = Counter()
        self._claimed: set[tuple[int, str]] = set()
        self._reported: Tree = {}

    def inside(self, call_id: str | None) -> Call | None:
        each = self._open.get(call_id or "")
        return each.call if each else None

    @property
    def may_pause(self) -> bool:
        return self.director.holds_replies("before_tool")

    @property
    def state(self) -> Tree:
        """What the program is to have just now."""
        return self.host.view().state if self.prefix.passed else self.prefix.state

    async def exchange_state(self, reported: Tree | None) -> Tree:
        """For a program that reports its state over HTTP: take what it has changed, or with None give it the edits."""
        known, self._reported = self._reported, self.state if reported is None else reported
        if reported is not None and (self.prefix.passed or not (self.prefix.left or self.prefix.behind)):
            self.prefix.passed = True
            writes = [Write((key,), known.get(key, UNSET), reported.get(key, UNSET)) for key in known | reported]
            await self._write(writes, self._writers(None, exact=False))
        return self._reported

    async def boundary(self, said: Said, work: Callable[[Callable[[], Awaitable[None]]], Awaitable[Tree]]) -> Tree:
        """Take the state that came with a message, do the work, and reply with the state that the program is to have.

        The work calls what it is passed once it knows that it is not in the prefix.
        """
        writes = [] if said.state is None else self.mirror.take(said.state)
        own = self._open.get(said.call) or self._open.get(said.parent or "")
        writers = self._writers(own, exact=all(report.exact for report in (said.state or {}).values() if report.set))
        pending = [writes]

        async def go_live() -> None:
            if not self.prefix.passed and self.prefix.behind:
                pending[:] = [[]]
            self.prefix.passed = True
            if pending:
                await self._write(pending.pop(), writers)

        if self.prefix.passed:
            await go_live()
        reply = await work(go_live)
        self._progress.set()
        return reply if said.state is None else reply | self.patch(self.state)

    def patch(self, state: Tree) -> Tree:
        view = self.host.view()
        if not (patch := self.mirror.patch(state, view.masks)):
            return {}
        edits = (step for step in view.steps() if isinstance(step, StateChanged) and step.by == USER)
        return {"state": patch, "edited": sorted({str(change.path[0]) for step in edits for change in step.changes})}

    def _writers(self, own: Open | None, *, exact: bool) -> list[Open | None]:
        """Who may have written since the last boundary: this call, and those beside it. None is the program."""
        found = [own.writer if own else None]
        if not exact:
            busy = {ancestor for each in self._open.values() for ancestor in itertools.islice(each.lineage(), 1, None)}
            beside = [each for each in self._open.values() if each.running and each not in busy and each is not own]
            others = [each for each in beside if each.writer is each]
            found = [*filter(None, found), *others] or found
        return list(dict.fromkeys(found))

    async def _write(self, writes: list[Write], writers: list[Open | None]) -> None:
        if changes := self.mirror.changes(self.host.view().state, writes):
            by = " or ".join(dict.fromkeys(each.said.name if each else PROGRAM for each in writers))
            where = ", ".join(dict.fromkeys(each.said.where for each in writers if each and each.said.where))
            named = [write for write in writes if write.writer]
            by_writer: dict[tuple[str, str], list[Change]] = {}
            for change in changes:
                own = (write.writer for write in named if change.path[: len(write.path)] == write.path)
                by_writer.setdefault(next(own, None) or (by, where), []).append(change)
            for (name, place), made in by_writer.items():
                step = StateChanged(changes=tuple(made), by=name, where=place)
                await self.host.add(step, writers[0].call if writers[0] else None)

    async def leave_prefix(self, came: str, waiting: Open | None = None) -> None:
        """Calls that ran side by side may come in another order, so the stored ones are given time to."""
        own = waiting.stored.start.number if waiting and waiting.stored else None
        while expected := self.prefix.expected(own):
            self._progress.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._progress.wait(), _PATIENCE_SECONDS)
                continue
            held_up = {each for other in self._open.values() if not other.running for each in other.lineage()}
            if not any(each.running and each not in held_up and each.call for each in self._open.values()):
                self.prefix.left.clear()
                await self.director.diverged(str(expected[0]), came)
        with suppress(TimeoutError):  # The branch has an answered node's writes, which its end must not add again.
            while any(each.running and each.answered_node for each in self._open.values()):
                self._progress.clear()
                await asyncio.wait_for(self._progress.wait(), _PATIENCE_SECONDS)

    async def begin(self, said: Said) -> Tree:
        this = Open(said, self._open.get(said.parent or ""), task=asyncio.current_task())

        async def work(go_live: Callable[[], Awaitable[None]]) -> Tree:
            taken = any(each.outermost for each in self._open.values())
            this.outermost = said.kind == "agent" and not (this.parent or taken)
            self._open[said.call] = this
            reply = await (self._begin_run(go_live) if this.outermost else self._begin_call(this, go_live))
            this.running, this.began, this.task = True, time.perf_counter(), None
            return reply

        return await self.boundary(said, work)

    async def _begin_run(self, go_live: Callable[[], Awaitable[None]]) -> Tree:
        if self.prefix.left:
            self.prefix.reach_next()
        else:
            await go_live()
            await self.director.reached(None)
        return {}

    async def _begin_call(self, this: Open, go_live: Callable[[], Awaitable[None]]) -> Tree:
        said = this.said
        self.model_calls += said.kind == "model"
        stored = this.stored = self._match(this)
        if stored and (stored.end or said.kind != "tool"):
            return self._begin_stored(this, stored)
        await self.leave_prefix(f"the {said.kind} {said.name}" if said.kind != "model" else "a model call", this)
        enters_again = stored and self.prefix.expected()
        if not enters_again:
            await go_live()
        this.stored = None
        reply = await {"model": self._begin_model, "tool": self._begin_tool}.get(said.kind, self._begin_other)(this)
        await self.director.reached(this.call)
        return reply

    def _match(self, this: Open) -> Stored | None:
        said, parent = this.said, this.inside.id if this.inside else 0
        if said.kind == "tool":
            self._direct_calls[said.name] += 1
            return self.prefix.take_tool(said.name, said.call_id)
        if said.kind == "model":
            return self.prefix.take(parent, "model", "", said.request()[0].history if self.prefix.left else ())
        return self.prefix.take(parent, said.call_kind, said.name + said.place)

    def _begin_stored(self, this: Open, stored: Stored) -> Tree:
        """Answer the call, or enter it again. A node that failed is entered, since its code may have been mended."""
        said, end = this.said, stored.end
        this.call = Call(said.call_kind, said.name, this.inside, id=stored.start.number, resumed=True)
        self.prefix.reach(stored.start.number - isinstance(end, ModelReplied))
        must_run = said.must_run and not (end and end.origin == "edited")
        if end is None or must_run or (isinstance(end, CallEnded) and (end.error or end.cancelled or not end.raw)):
            return {}
        self.prefix.skip_inside(stored)
        this.answered_node = said.kind == "node"
        self.served += said.kind == "model"
        answer = {"raw": end.raw} if isinstance(end, CallEnded) else answer_of(end, said.wire)
        require_unmasked(f"Step {end.number}", answer, end.masks and self.host.view().masks)
        this.decision = Decision(answer=end) if not isinstance(end, CallEnded) else this.decision
        return {"answer": answer}

    async def _begin_model(self, this: Open) -> Tree:
        said, host = this.said, self.host
        request, follows = said.request()
        in_run = bool(this.parent and this.parent.said.kind == "agent")
        call = this.call = await self.histories.take_request(request, this.inside, in_run=in_run, follows=follows)
        this.decision, this.model = await host.begin(call), request.model
        this.hold = self.director.holds_replies("after_model", "error")
        if isinstance(answer := this.decision.answer, ModelReplied):
            self.served += 1
            return {"answer": answer_of(answer, said.wire), "hold": True}
        view = host.view(call.parent)
        if not this.decision.send_masks and (problem := mask_in_request(view)):
            raise MaskedValueError(problem)
        await host.report(Progress("thinking", agent=call.agent))
        system = view.history.prompt.system if view.history.prompt.source == "edit" else None
        return {"hold": this.hold, "edits": self.histories.edits, "system": system}

    async def _begin_tool(self, this: Open) -> Tree:
        said, host = this.said, self.host
        await self.histories.show_typed(this.inside)
        inside, request = self._tool_request(this)
        spec = ToolSpec(said.name, is_agent=said.is_agent or said.must_run)
        call = this.call = Call("tool", said.name, inside, request, spec)
        decision = this.decision = await host.begin(call)
        if not isinstance(decision.answer, ToolFinished):
            edited = call.request and call.request is not request
            return {"args": call.request.args} if call.request and edited else {}
        for recorded in decision.writes:
            await host.rewrite(recorded, call)
        return {"answer": answer_of(decision.answer)}

    def _tool_request(self, this: Open) -> tuple[Call | None, ToolCall]:
        """The model's call that a tool is carrying out, and what it is under: that may be an aside."""
        said, found = this.said, []
        for inside in (this.inside, *self.histories.asides_under(this.inside)):
            view = self.host.view(inside)
            free = [call for call in view.history.open_calls if (view.agent, call.id) not in self._claimed]
            named = [call for call in free if call.name == said.name and said.call_id in ("", call.id)]
            found += [(inside, view.agent, call) for call in named]
        if not found:
            call_id = f"{DIRECT}{said.call_id or f'{said.name}_{self._direct_calls[said.name]}'}"
            made = (call for message in self.host.view(this.inside).messages for call in message.tool_calls)
            repeated = [call.args for call in made if (call.name, call.id) == (said.name, said.call_id)]
            return this.inside, ToolCall(said.name, repeated[-1] if repeated else said.args, call_id)
        inside, agent, request = min(found, key=lambda each: not same(each[2].args, freeze(said.args)))
        self._claimed.add((agent, request.id))
        return inside, request

    async def _begin_other(self, this: Open) -> Tree:
        said = this.said
        call = Call(said.call_kind, said.name, this.inside, place=said.place)
        if said.kind == "node" and (chat := said.chat()) is not None:
            beside = (each for each in self._open.values() if each.parent is this.parent and each is not this)
            await self.histories.take_chat(chat, this.inside, alone=not any(beside))
        await self.histories.show_typed(this.inside)
        await self.host.begin(call)
        this.call = call
        return {}

    async def delta(self, said: Said) -> None:
        if (this := self._open.get(said.call)) and this.call and not (this.stored or this.decision.answer):
            this.first_token = this.first_token or round(time.perf_counter() - this.began, 4)
            this.call.delivered = not this.hold
            await self.host.delta(this.call, Delta("reasoning" if said.kind == "reasoning" else "text", said.text))

    async def end(self, said: Said, reply: ModelReplied | None = None) -> Tree:
        """`reply` is a model's, where it did not come from the probe."""

        async def work(go_live: Callable[[], Awaitable[None]]) -> Tree:
            if (this := self._open.get(said.call)) is None:
                return {}
            this.running = False
            try:
                if this.task:  # The program has given up on a call that was being held.
                    this.task.cancel()
                    return {}
                return await self._end(this, said, reply, go_live)
            finally:
                self._close(this)

        return await self.boundary(said, work)

    def _close(self, this: Open) -> None:
        self._open.pop(this.said.call, None)
        if this.call:
            self.host.forget(this.call)
            self._claimed.discard((this.call.agent, this.call.request.id if this.call.request else ""))
            if this.call.kind == "model" and not this.stored:
                self.histories.answered(this.call)

    async def _end(
        self, this: Open, said: Said, reply: ModelReplied | None, go_live: Callable[[], Awaitable[None]]
    ) -> Tree:
        stored_end, call = this.stored.end if this.stored else None, this.call
        unfinished = isinstance(stored_end, CallEnded) and (stored_end.error or stored_end.cancelled)
        mended = unfinished and not self.prefix.left
        if stored_end and not mended:
            self.prefix.reach(stored_end.number)
            return {}
        if call is None and self.prefix.left:
            return {}
        await self.leave_prefix(f"the end of {this.said.name}", this)
        await go_live()
        if this.said.kind == "agent" and (chat := said.chat()) is not None:
            await self.histories.take_chat(chat, call, alone=True)
        result: Tree = {}
        if call:
            async with self.host.attending(call):
                if call.kind != "model":  # A model call has no id yet, and would be taken for the main agent.
                    await self.histories.end_asides(call)
                result = await self._store_end(this, call, said, reply)
        await self.director.reached(call)
        return result

    async def _store_end(self, this: Open, call: Call, said: Said, reply: ModelReplied | None) -> Tree:
        host, seconds, answer = self.host, round(time.perf_counter() - this.began, 4), this.decision.answer
        raw = freeze(said.raw)
        if call.kind in ("agent", "node"):
            error = "" if said.cancelled else said.error
            await host.end(call, CallEnded(seconds=seconds, error=error, cancelled=said.cancelled, raw=raw))
            return {}
        outcome: ModelReplied | ToolFinished | None = answer
        if outcome is None and call.request:
            text = said.error or said.text
            message = tool_message(call.request.id, call.name, text, is_error=said.is_error or bool(said.error))
            outcome = ToolFinished(
                message=message, seconds=seconds, raw=raw, traceback=said.traceback, cancelled=said.cancelled
            )
        elif outcome is None and said.error:
            answer = await host.rescue(
                call, Failed(text=said.error, code="model_error", traceback=said.traceback, by=MODEL)
            )
            return {"answer": answer_of(await host.end(call, answer), this.said.wire)} if answer else {}
        elif outcome is None:
            outcome = priced(reply or said.reply(), this.model)
            outcome = replace(
                outcome,
                seconds=seconds,
                first_token=this.first_token,
                model=outcome.model or this.model,
                by=this.said.name,
            )
        stored = await host.end(call, outcome)  # type: ignore[type-var]
        changed = stored.origin != "live" and (
            answer is None
            or stored.message.content != answer.message.content
            or stored.message.tool_calls != answer.message.tool_calls
        )
        return {"answer": answer_of(stored, this.said.wire)} if changed else {}

    async def close(self) -> None:
        """The program has ended, or has been ended."""
        for this in list(self._open.values()):
            self._close(this)
        await self.histories.show_typed()
