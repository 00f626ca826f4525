"""Answer a program's requests from a recording."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec import UNSET
from msgspec.structs import replace

from workbench.conversation.gate import Point
from workbench.core.errors import InputError, WorkbenchError
from workbench.core.keys.masks import explain, masks_in
from workbench.core.messages import Message
from workbench.core.steps import WORKBENCH, Cleared, Failed, MessageStep, ModelReplied, Remark, Step, now
from workbench.core.view import View
from workbench.debugger.pauses import Pause
from workbench.debugger.replay.differences import Comparer, Difference
from workbench.recorder.conversation import Conversation
from workbench.recorder.history import PROGRAM
from workbench.recorder.runs import run_of
from workbench.store import Session, Store


@dataclass(frozen=True, slots=True)
class ReplayOptions:
    """Replies before step `start` are served whatever is asked. With `live`, the others come from the upstream.

    `ignore` adds to the session's own rules.
    """

    session: Session
    start: int | None = None
    live: bool = False
    ignore: Sequence[str] = ()


class ReplayStoppedError(WorkbenchError):
    """The recording has no answer to a request."""


@dataclass(frozen=True, slots=True)
class _Slot:
    """A message that the program sent. Where the user replaced or removed it, the program's copy is not compared."""

    step: int
    message: Message | None
    replaced: bool


@dataclass(eq=False, slots=True)
class _Call:
    """The request was the first `length` of `slots`, under the prompt of `view`."""

    reply: ModelReplied
    view: View
    slots: list[_Slot]
    length: int
    previous: "_Call | None"
    own: bool = False
    early: bool = False


def _slot(step: Step, view: View) -> _Slot | None:
    edited = step.origin == "edited"
    if isinstance(step, Remark):
        return _Slot(step.number, None, True) if edited else None
    if not isinstance(step, MessageStep) or (step.message.role == "system" and not view.count):
        return None
    program_has_it = isinstance(step, ModelReplied) and step.by != PROGRAM and not step.replaces
    return _Slot(step.number, step.message, edited and not program_has_it)


def _calls(session: Session, known: dict[tuple[int, int], _Call]) -> Iterator[_Call]:
    """A branch's model calls. One that it shares with another branch is the same object in both."""
    view, previous = View(), None
    slots: list[_Slot] = []
    for step in session.revealed_steps():
        if isinstance(step, ModelReplied) and step.by != PROGRAM:
            place = session.lineage.owner(step.number), step.number
            previous = known.setdefault(place, _Call(step, view, slots, len(slots), previous))
            yield previous
        if isinstance(step, Cleared):
            slots = []
        elif slot := _slot(step, view):
            slots.append(slot)
        view = view.after(step)


class Playback:
    """`difference` is the first that stopped the replay or was passed over by hand.

    `problem` says why a recorded reply could not be served.
    """

    def __init__(self, store: Store, replay: ReplayOptions, on_problem: Callable[[str], None]) -> None:
        session = replay.session
        self.live = replay.live
        self.comparer = Comparer([*session.ignore, *replay.ignore], store.redactor)
        self.difference: Difference | None = None
        self.served = 0
        self.problem = ""
        self._session, self._on_problem = session, on_problem
        self._stopped = False
        known: dict[tuple[int, int], _Call] = {}
        self._left = list(dict.fromkeys(call for branch in run_of(store, session) for call in _calls(branch, known)))
        if not self._left:
            raise InputError(f"{session.ref} has no replies to serve")
        for call in _calls(session, known):
            call.own = True
        if replay.start is not None:
            time = session.step(replay.start).time
            for call in self._left:
                call.early = call.reply.number < replay.start if call.own else call.reply.time < time
        if replay.live:
            self._left = [call for call in self._left if call.early]

    async def answer(self, conversation: Conversation) -> ModelReplied | None:
        """The recorded reply, or None where the upstream is to be asked."""
        if self._stopped:
            raise ReplayStoppedError(f"the replay has stopped. {self.difference}")
        length = len(conversation.history.entries)
        alike = (call for call in self._left if call.length == length and not self._compare(call, conversation))
        call = next(alike, None)
        if call is None:
            call = self._expected(conversation)
            if call is None and self.live:
                return None
            if (call is None or not call.early) and (answer := await self._differ(conversation, call)):
                self._use(conversation, call)
                return answer
        return self._serve(conversation, call) if call else None

    def _expected(self, conversation: Conversation) -> _Call | None:
        """The call that should have come now; of several, the one that this request is most like."""
        following = [call for call in self._left if call.previous is conversation.replayed]
        prompt = conversation.view.system_prompt
        calls = following if self.live else following or self._left[:1]
        return min(calls, key=lambda call: call.view.system_prompt != prompt, default=None)

    def _compare(self, call: _Call, conversation: Conversation) -> Difference | None:
        comparer, view, number = self.comparer, conversation.view, call.reply.number
        if call.view.prompt.source != "edit" and (
            found := comparer.prompts(number, call.view.system_prompt, view.system_prompt)
        ):
            return found
        entries, slots = conversation.history.entries, call.slots[: call.length]
        for slot, entry in zip(slots, entries, strict=False):
            if slot.replaced or slot.message is None:
                continue
            if entry.seen is None:
                return Difference(slot.step, "content", slot.message.content, UNSET, "request")
            if found := comparer.messages(slot.step, slot.message, entry.seen):
                return found
        if len(slots) != len(entries) and (
            found := comparer.values(number, len(slots), len(entries), "request", ("messages",))
        ):
            return found
        return comparer.tools(number, call.view.prompt.tools, view.prompt.tools)

    async def _differ(self, conversation: Conversation, call: _Call | None) -> ModelReplied | None:
        """Stop, unless the user answers by hand or lets the recorded reply be served all the same."""
        last = conversation.view.last
        surplus = Difference(self._session.head + 1, "content", UNSET, last.content if last else "", "request")
        found = (self._compare(call, conversation) if call else None) or surplus
        self.difference = self.difference or found
        if conversation.gate.can_ask:
            conversation.save()
            note = "Going on serves the recorded reply." if call else "The recording has no more replies."
            pause = Pause(Point("before_model", conversation.view), "difference", f"{found}\n{note}", found)
            answer = (await conversation.gate.ask(pause)).answer
            if isinstance(answer, ModelReplied):
                return answer
            if call:
                return None
        self._stopped = True
        conversation.branch.thread.add(Failed(text=str(found), code="difference", by=WORKBENCH, time=now()))
        self._on_problem(f"The replay differs. {found}")
        raise ReplayStoppedError(f"the replay differs. {found}")

    def _use(self, conversation: Conversation, call: _Call | None) -> None:
        if call in self._left:
            self._left.remove(call)
        conversation.replayed = call

    def _refuse_masks(self, call: _Call) -> None:
        """The program gets the reply, and an upstream may get the recording's edits."""
        edits = [slot.message for slot in call.slots[: call.length] if slot.replaced] if self.live else []
        if found := masks_in([call.reply.message, edits], {*call.reply.masks, *call.view.masks}):
            self.problem = f"The reply of step {call.reply.number} needs {explain(found[0])}"
            self._on_problem(self.problem)
            raise ReplayStoppedError(self.problem)

    def _serve(self, conversation: Conversation, call: _Call) -> ModelReplied:
        """The recording's edits are made again, since the upstream is to see them if the replay goes live."""
        self._refuse_masks(call)
        self._use(conversation, call)
        self.served += 1
        if call.view.prompt.source == "edit" and conversation.view.prompt.source != "edit":
            conversation.edit_prompt(call.view.system_prompt)
        for slot, entry in zip(call.slots[: call.length], list(conversation.history.entries), strict=False):
            message = slot.message
            if slot.replaced and not entry.edited and (not message or self.comparer.messages(0, message, entry.sent)):
                text, calls = (message.content, message.tool_calls) if message else (None, None)
                conversation.edit_message(entry.step, text, calls)
        return replace(call.reply, origin="recorded", original=None)

    def finish(self) -> None:
        """The program has ended. If it did not make all of the branch's calls, that is a difference too."""
        unused = next((call for call in self._left if call.own), None)
        if unused and self.served and not (self.difference or self.problem):
            message = unused.reply.message
            said = message.content or ", ".join(call.name for call in message.tool_calls)
            self.difference = Difference(unused.reply.number, "content", said, UNSET, "reply")
            self._on_problem(f"The program ended before the recording did. {self.difference}")
