"""One model call of the program: from its request, through the gate, to the reply that it gets."""

import asyncio
import time
from collections.abc import Callable
from typing import cast

from msgspec.structs import asdict, replace

from workbench.agent.models.prices import priced
from workbench.conversation.draft import Draft
from workbench.conversation.gate import Point, SuspendedError
from workbench.core.deltas import Delta
from workbench.core.errors import FormatError, ModelError
from workbench.core.messages import Part, ToolCall, with_call_ids
from workbench.core.steps import MODEL, USER, Failed, Interrupted, ModelReplied, ToolFinished, now
from workbench.core.wire import WIRES
from workbench.recorder.client import Client
from workbench.recorder.conversation import Conversation
from workbench.recorder.history import PROGRAM, Entry
from workbench.recorder.incoming import Incoming, identity
from workbench.recorder.intake import take_in
from workbench.recorder.playback import Playback, ReplayStoppedError
from workbench.recorder.relay import Relay

# A request is stored while the upstream works on it, not before it goes out.
_SAVE_AFTER = 0.01
_TOOL_NOTE = (
    "The program runs this tool itself, with these arguments, even if you answer for it or fail it: "
    "that only replaces the result which the model is sent."
)


class Exchange:
    """A pause outlasts a program that gives up waiting, and its retry takes the place of `client`."""

    def __init__(
        self,
        conversation: Conversation,
        request: Incoming,
        client: Client,
        connect: Callable[[bytes], Relay],
        playback: Playback | None,
        on_reply: Callable[[Conversation, Incoming, ModelReplied], None],
    ) -> None:
        self.conversation, self.request, self.client = conversation, request, client
        self._connect, self._playback, self._on_reply = connect, playback, on_reply
        self._task = asyncio.current_task()
        self._relay: Relay | None = None
        self._draft = Draft(None)
        self._pending: ModelReplied | None = None
        self._as_given: ModelReplied | None = None
        self._sent_at = 0.0
        self._first_token: float | None = None

    def _hang_up(self) -> None:
        if self._task and not self.conversation.gate.pause:
            self._task.cancel()

    async def adopt(self, client: Client) -> None:
        self.client, client.on_gone = client, self._hang_up
        await self.ended()

    async def ended(self) -> None:
        await asyncio.wait(filter(None, [self._task]))

    async def run(self) -> None:
        conversation = self.conversation
        conversation.asking, conversation.asked = self, self.request.body
        conversation.reply, conversation.delivered = None, False
        self.client.on_gone = self._hang_up
        try:
            async with conversation.turn():
                reply = await self._converse()
        except ReplayStoppedError as error:
            await self.client.refuse(400, str(error))
        else:
            if reply and self._pending is not self._as_given:
                await self.client.reply(reply, self.request.wire, streamed=self.request.streamed)
            elif self._relay:
                await self._relay.finish(self.client)
        finally:
            if conversation.asking is self:
                conversation.asking = None

    async def _converse(self) -> ModelReplied | None:
        conversation = self.conversation
        try:
            await take_in(conversation, self.request)
            answer = (await conversation.ask(Point("before_model", conversation.view))).answer
            answer, conversation.next_answer = answer or conversation.next_answer, None
            if not isinstance(answer, ModelReplied):
                answer = await self._playback.answer(conversation) if self._playback else None
            if answer is None and self.client.gone:
                raise asyncio.CancelledError
            self._pending = answer or await self._ask_upstream()
            if self._pending and not self.client.started:
                await self._review(self._pending)
            return self._keep()
        except (asyncio.CancelledError, SuspendedError):
            self._interrupt()
            raise
        finally:
            conversation.asking = None
            self._draft.drop()

    async def _ask_upstream(self) -> ModelReplied | None:
        conversation, request = self.conversation, self.request
        body, repairs = conversation.history.outgoing(request, conversation.view.prompt)
        held = conversation.could_pause("after_model", "error", *["before_tool"] * bool(request.tools))
        self._begin()
        self._relay = self._connect(body)
        saving = asyncio.get_running_loop().call_later(_SAVE_AFTER, conversation.save)
        try:
            reply = await self._relay.read(WIRES[request.wire], self._on_delta, None if held else self.client)
        except (ModelError, FormatError) as error:
            return await self._fail(error)
        finally:
            saving.cancel()
        self._as_given = replace(self._measured(reply), repairs=repairs)
        return self._as_given

    def _begin(self) -> None:
        conversation = self.conversation
        self._draft = Draft(session.writer if (session := conversation.branch.session) else None)
        conversation.stream.begin(conversation.view.length)
        self._sent_at = time.perf_counter()

    def _elapsed(self) -> float:
        return round(time.perf_counter() - self._sent_at, 4)

    def _measured(self, reply: ModelReplied) -> ModelReplied:
        return replace(priced(reply, self.request.model), seconds=self._elapsed(), first_token=self._first_token)

    def _on_delta(self, delta: Delta) -> None:
        self._first_token = self._first_token or self._elapsed()
        self._draft.add(delta)
        self.conversation.stream.add(delta, self.conversation.view.length)

    def _add_failure(self, text: str, code: str, *, by: str = MODEL) -> Failed:
        partial = self._draft.take()
        said = partial.message.content if partial else ""
        failed = Failed(text=text, code=code, partial=said, by=by, time=now())
        self.conversation.stream.begin(-1)
        self.conversation.branch.thread.add(failed)
        return failed

    async def _fail(self, error: ModelError | FormatError) -> ModelReplied | None:
        conversation = self.conversation
        if isinstance(error, ModelError):
            failed = self._add_failure(str(error), error.code)
        else:
            failed = self._add_failure(f"The reply was passed on, but cannot be read: {error}", "model_error")
        answer = None
        if not self.client.started:
            note = "Going on passes the error to the program."
            answer = (await conversation.ask(Point("model_error", conversation.view, pending=failed), note)).answer
        conversation.gate.seen = conversation.view.length
        return answer if isinstance(answer, ModelReplied) else None

    async def _review(self, reply: ModelReplied) -> None:
        """Nothing has reached the program yet, so the reply and then each of its calls can be changed."""
        conversation = self.conversation
        if not self._relay:
            self._begin()
        self._hold(reply)
        answer = (await conversation.ask(Point("after_model", conversation.view, pending=reply))).answer
        reply = self._hold(answer) if isinstance(answer, ModelReplied) else reply
        if reply is not self._as_given:
            reply = self._hold(replace(reply, message=with_call_ids(reply.message)))
        for call in reply.message.tool_calls:
            decision = await conversation.ask(Point("before_tool", conversation.view, call), _TOOL_NOTE)
            if isinstance(decision.answer, ToolFinished):
                conversation.history.answers[call.id] = decision.answer.message
            if decision.args is not None:
                reply = self._hold(_with_call(reply, call, call.with_args(decision.args)))

    def _hold(self, reply: ModelReplied) -> ModelReplied:
        self._pending = reply
        self._draft.hold(reply)
        self.conversation.stream.show_whole(reply.message)
        return reply

    def _keep(self) -> ModelReplied | None:
        conversation, reply = self.conversation, self._pending
        if reply is None:
            return None
        thread, message = conversation.branch.thread, reply.message
        model = reply.model or self.request.model
        thread.message(**asdict(replace(reply, by=reply.by or MODEL, model=model, time=now(), replaces=False)))
        stored = cast(ModelReplied, thread.steps[-1])
        local = reply is not self._as_given
        conversation.history.entries.append(Entry(identity(message), message, message, stored.number, True, local))
        conversation.reply, conversation.delivered = stored, self.client.started or not self.client.gone
        self._on_reply(conversation, self.request, stored)
        return stored

    def _interrupt(self) -> None:
        """Keep all that has come. A reply that is whole is a step; part of one is shown, and is no history."""
        conversation, gone = self.conversation, self.client.gone
        if self._pending is None and self._relay and (whole := self._relay.reply_so_far()):
            self._pending = self._as_given = self._measured(whole)
        kept = self._keep()
        if gone and not kept:
            self._add_failure("The program hung up before it had the reply", "connection", by=PROGRAM)
        elif not gone:
            if not kept and conversation.stream.text:
                self._add_failure("The reply was stopped", "stopped", by=USER)
            conversation.asked = b""
            conversation.branch.thread.add(Interrupted(reason="stopped", by=USER, time=now()))
        conversation.gate.seen = conversation.view.length


def _with_call(reply: ModelReplied, old: ToolCall, new: ToolCall) -> ModelReplied:
    parts: list[Part] = [new if part is old else part for part in reply.message.parts]
    message = replace(reply.message, parts=tuple(parts))
    return replace(reply, message=message, origin="edited", original=reply.original or reply.message)
