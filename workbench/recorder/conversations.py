"""Which conversation a request belongs to, told from its history alone."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from workbench.agent.launch import Launch
from workbench.core.commands import ATTACHED, program_name
from workbench.core.steps import Started, now
from workbench.core.view import View
from workbench.debugger.activity import Stream
from workbench.debugger.debugger import Debugger
from workbench.debugger.gate import Permissions
from workbench.recorder.branch import Branch
from workbench.recorder.conversation import Conversation
from workbench.recorder.history import PROGRAM, History
from workbench.recorder.incoming import Incoming
from workbench.recorder.runs import join_run
from workbench.store import Session


@dataclass(frozen=True, slots=True)
class _Match:
    conversation: Conversation
    shared: int
    same_prompt: bool

    def continues(self) -> bool:
        entries = self.conversation.history.entries
        known = self.same_prompt or not self.conversation.view.count or any(entry.served for entry in entries)
        return self.shared == len(entries) and known and not self.conversation.asking

    def rewrites(self, request: Incoming) -> bool:
        """Whether the request has one of this conversation's replies, or something in place of its first."""
        entries = self.conversation.history.entries
        first = next((index for index, entry in enumerate(entries) if entry.served), None)
        if first is None:
            return False
        if self.shared > first or (self.shared == first < len(request.keys) and self.same_prompt):
            return True
        last = next(entry for entry in reversed(entries) if entry.served)
        return self.same_prompt and last.key in request.keys


class Conversations:
    """Those of one run."""

    def __init__(
        self,
        debugger: Debugger,
        launch: Launch,
        on_session: Callable[[Session], object],
        on_problem: Callable[[str], None],
    ) -> None:
        self.all: list[Conversation] = []
        self.latest: Conversation | None = None
        self.stepping = False
        self._debugger, self._launch = debugger, launch
        self._agent = program_name(launch.command) or ATTACHED
        self._on_session, self._on_problem = on_session, on_problem
        self._first_ref = ""
        self._named: dict[str, tuple[Conversation, int]] = {}
        self._refs: dict[Conversation, str] = {}

    def name(self, conversation: Conversation, *ids: str) -> None:
        """Note the ids by which the program can refer to a conversation as it is now."""
        self._named |= dict.fromkeys(filter(None, ids), (conversation, len(conversation.history.entries)))

    def named(self, name: str) -> Conversation | None:
        return self._named[name][0] if name in self._named else None

    def place(self, request: Incoming) -> Conversation:
        """The conversation that a request continues, else a fork of the one it rewrites, else a new one."""
        matches = self._follow(request) if request.link in self._named else self._match(request, self.all)
        if request.link and not request.follows:
            matches = [match for match in matches if match.conversation.history.base == request.links]
        for match in sorted(matches, key=lambda match: (-match.shared, not match.same_prompt)):
            if match.continues():
                return match.conversation
        related = [match for match in reversed(matches) if match.rewrites(request)]
        if best := max(related, key=lambda match: (match.shared, match.same_prompt), default=None):
            return self._fork(best.conversation, best.shared)
        return self.open()

    def _match(self, request: Incoming, among: list[Conversation]) -> list[_Match]:
        prompt = [message.content for message in request.system]
        return [
            _Match(each, each.history.shared(request.keys), [m.content for m in each.history.system] == prompt)
            for each in among
        ]

    def _follow(self, request: Incoming) -> list[_Match]:
        """Put the history that the upstream keeps before a request's own messages."""
        conversation, length = self._named[request.link]
        history = conversation.history
        request.history[:0] = [entry.sent for entry in history.entries[:length]]
        request.keys[:0] = [entry.key for entry in history.entries[:length]]
        # Unlike instructions, a system message that came as an item is kept too.
        request.system += [message for message in history.system if message.wire and message not in request.system]
        request.follows = True
        family = [each for each in self.all if each.history.family is history.family]
        return [match for match in self._match(request, family) if match.shared >= length]

    def open(self) -> Conversation:
        conversation = self._add(lambda announce: Branch(self._create, View(), announce, self._on_problem), History())
        conversation.branch.thread.add(Started(time=now()))
        conversation.gate.stepping, self.stepping = self.stepping, False
        conversation.save()
        return conversation

    def _create(self) -> Session:
        store = self._debugger.store
        with store.db.writing():
            session = store.create_session(format="recorded", agent=self._agent, hooks=False)
            session.launch = self._launch.encode()
            join_run(store, self._first_ref or session.ref, session.ref)
        self._first_ref = self._first_ref or session.ref
        return session

    def _fork(self, parent: Conversation, length: int) -> Conversation:
        """The program's state and the user's prompt do not go back with the history."""
        parent.branch.catch_up()
        at = parent.history.entries[length - 1].step if length else 0
        fork = self._add(
            lambda announce: parent.branch.fork(at, "history rewritten", announce), parent.history.cut(length)
        )
        thread, prompt = fork.branch.thread, parent.view.prompt
        thread.write([((), parent.view.state)], by=PROGRAM, time=now())
        if prompt.source == "edit" and (step := fork.view.prompt.step_to(prompt)):
            thread.add(replace(step, origin="edited", time=now()))
        fork.reported, fork.replayed = parent.reported, parent.replayed
        fork.gate.stepping, fork.gate.seen = parent.gate.stepping, fork.view.length
        fork.save()
        parent.rest()
        return fork

    def _add(self, branch: Callable[[Callable[[Session], None]], Branch], history: History) -> Conversation:
        def announce(session: Session) -> None:
            self._register(conversation)
            self._on_session(session)

        debugger = self._debugger
        gate = debugger.new_gate(debugger.breakpoints_of(self._agent), Permissions())
        stream = Stream(debugger.store.redactor)
        conversation = Conversation(branch(announce), history, gate, stream, debugger.options.on_change)
        conversation.on_busy = lambda: self._register(conversation)
        self.all.append(conversation)
        return conversation

    def _register(self, conversation: Conversation) -> None:
        """The debugger forgets an activity that is idle, and a conversation may move to a fork."""
        activities = self._debugger.activities
        if activities.get(before := self._refs.get(conversation, "")) is conversation:
            del activities[before]
        if session := conversation.branch.session:
            self._refs[conversation] = session.ref
            activities[session.ref] = conversation

    async def end(self) -> None:
        """Stop what is in hand, and try once more to store what could not be."""
        for conversation in list(self.all):
            await conversation.stop()
            conversation.branch.catch_up()
            conversation.branch.save()
