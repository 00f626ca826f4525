"""The debugger: sends, goes on, stops and edits, on any branch of one store."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

from workbench.agent.launch import Launch
from workbench.conversation.agent import Agent
from workbench.core.errors import InputError, MaskedValueError, StoreError
from workbench.core.keys.masks import explain, masks_in
from workbench.core.messages import Message
from workbench.core.steps import MessageStep, Started, StateChanged, now
from workbench.core.values import Tree, freeze
from workbench.debugger import forks
from workbench.debugger.activity import Activity
from workbench.debugger.agents import Agents
from workbench.debugger.breakpoints import Breakpoints
from workbench.debugger.edits import Edit, edit_stored
from workbench.debugger.gate import DebugGate, Permissions
from workbench.debugger.keys import protect_project_keys
from workbench.store import Session, Store

if TYPE_CHECKING:
    from workbench.conversation.frames import Frame
    from workbench.debugger.run import Outcome, Run

T = TypeVar("T")
_PATIENCE_SECONDS = 5


def _ignore(*_: object) -> None:
    pass


class Options(Struct, frozen=True, kw_only=True):
    """`interactive` says that someone can answer a pause. `on_log` is called from another thread."""

    interactive: bool = False
    allowed_tools: Collection[str] = ()
    send_masks: bool = False
    system_prompt: str = ""
    max_turns: int | None = None
    debug_port: int = 0
    on_frame: Callable[["Frame"], object] = _ignore
    on_change: Callable[[], object] = _ignore
    on_log: Callable[[str], object] = _ignore


class Debugger:
    def __init__(self, store: Store, options: Options | None = None) -> None:
        self.store, self.options = store, options or Options()
        self.agents = Agents(self.options.on_log, self.options.debug_port, self._in_use)
        self.activities: dict[str, Activity] = {}
        self._runs: dict[str, tuple[Launch, Run]] = {}
        self._breakpoints: dict[str, Breakpoints] = {}
        self._done: defaultdict[str, list[StateChanged]] = defaultdict(list)
        self._undone: defaultdict[str, list[StateChanged]] = defaultdict(list)

    def _in_use(self, launch: Launch, but: str = "") -> bool:
        busy = [ref for ref, activity in self.activities.items() if activity.busy and ref != but]
        return any(Launch.decode(session.launch) == launch for ref in busy if (session := self.store.find_session(ref)))

    def activity(self, session: Session) -> Activity | None:
        """What is adding steps to a branch from this process just now."""
        return activity if (activity := self.activities.get(session.ref)) and activity.busy else None

    def breakpoints(self, session: Session) -> Breakpoints:
        return self.breakpoints_of(Launch.decode(session.launch).target or session.agent)

    def breakpoints_of(self, agent: str) -> Breakpoints:
        if agent not in self._breakpoints:
            self._breakpoints[agent] = Breakpoints(self.store, agent)
        return self._breakpoints[agent]

    def new_gate(self, breakpoints: Breakpoints, permissions: Permissions) -> DebugGate:
        permissions.send_masks |= self.options.send_masks
        return DebugGate(breakpoints, permissions, self.options.on_change if self.options.interactive else None)

    async def new_session(self, launch: Launch, state: Tree | None = None) -> Session:
        """Load the agent, and start a session with its context; the keys of `state` replace those of that."""
        info = (await self._ready(launch)).info
        start = Started(state={**info.context, **freeze(state or {})}, metadata=info.metadata, time=now())
        with self.store.transaction():
            session = self.store.create_session(agent=info.name)
            session.launch = launch.encode()
            session.append([start])
        return session

    async def _ready(self, launch: Launch) -> Agent:
        agent = await self.agents.ready(launch)
        self.store.redactor.add(agent.info.keys)
        if self.store.setting(key := f"watches:{launch.target}") != agent.info.watches_updates:
            self.store.save_setting(key, agent.info.watches_updates)
        return agent

    def run(self, session: Session) -> "Run":
        """The branch's live conversation, built when it is first needed and again if its agent or model changes."""
        launch = Launch.decode(session.launch)
        if not launch.runnable:
            raise InputError(f"{session.ref} has no agent or model to go on with; choose one")
        known, run = self._runs.get(session.ref, (None, None))
        if (other := self.activity(session)) and other is not run:
            raise InputError(f"{session.ref} is being replayed or recorded; stop that first, or fork")
        if run is None or ((known, run.session.id) != (launch, session.id) and not run.busy):
            self._runs = {ref: entry for ref, entry in self._runs.items() if entry[1].busy}
            self.activities = {ref: activity for ref, activity in self.activities.items() if activity.busy}
            run = self._new_run(session, launch)
            self._runs[session.ref] = launch, run
        self.activities[session.ref] = run
        return run

    async def agent_for(self, session: Session, launch: Launch) -> Agent:
        """The agent, up to date unless reloading it would cut short another branch's turn."""
        shared = self._in_use(launch, but=session.ref) and self.agents.get(launch).loaded
        return self.agents.get(launch) if shared else await self._ready(launch)

    def _new_run(self, session: Session, launch: Launch) -> "Run":
        from workbench.debugger.run import Run

        options = self.options
        permissions = Permissions(
            foreign=session.from_elsewhere,
            derived=session.ref != session.root_ref,
            has_tools=bool(launch.target or launch.mcp_file),
            allowed=options.allowed_tools,
        )
        gate = self.new_gate(self.breakpoints(session), permissions)
        return Run(
            session,
            lambda: self.agent_for(session, launch),
            gate,
            on_frame=options.on_frame,
            system_prompt=options.system_prompt,
            max_turns=options.max_turns,
        )

    def branch_for_message(self, session: Session) -> Session:
        """The branch itself, unless it is an import whose unanswered calls have to be closed: that takes a fork."""
        imported_head = session.length and session.shared_step(session.head).origin == "imported"
        if imported_head and session.head > session.forked_at and forks.open_calls(session):
            return session.fork(session.head, "continued")
        return session

    @contextmanager
    def _driving(self, session: Session) -> Iterator["Run"]:
        """Stepping lasts as long as one command of the user's, however many turns that runs."""
        run = self.run(session)
        try:
            yield run
        finally:
            run.gate.stepping = False

    async def send(self, session: Session, text: str) -> "Outcome":
        with self._driving(session) as run:
            return await run.send(text)

    async def finish_turn(self, session: Session) -> "Outcome":
        with self._driving(session) as run:
            return await run.resume()

    async def go_on(self, session: Session, *, step: bool = False) -> list["Outcome"]:
        """Finish the open turn, then resend the user's later messages, until one of them fails or is stopped."""
        with self._driving(session) as run:
            run.gate.stepping = step
            session.writer.recover()
            outcomes = [await run.resume()] if forks.is_unfinished(session) else []
            for later in forks.later_messages(session):
                if outcomes and outcomes[-1].reason in ("error", "stopped", "max_turns"):
                    break
                outcomes.append(await run.send(await self._whole_message(session, later)))
        return outcomes

    async def _whole_message(self, session: Session, step: MessageStep) -> Message:
        if step.masks:  # The agent may know the key.
            await self.agent_for(session, Launch.decode(session.launch))
        step = self.store.redactor.reveal(step)
        if found := masks_in(step.message, step.masks):
            raise MaskedValueError(f"The message of step {step.number} holds {explain(found[0])}; send it anew")
        return step.message

    async def stop(self, session: Session) -> None:
        if activity := self.activity(session):
            activity.gate.stepping = False
            await activity.stop()

    async def rewrite(self, session: Session, change: Callable[[Session], T]) -> T:
        """Fork or edit the past. A turn that is running on the branch is stopped first."""
        await self.stop(session)
        return change(session)

    async def edit(self, session: Session, edit: Edit, at: int | None = None) -> Session:
        """Edit at a step, by default the head. Returns the branch that has the edit."""
        branch, step = await self._apply(session, edit, at)
        if step:
            self._done[branch.ref].append(step)
            self._undone[branch.ref].clear()
        return branch

    def can_undo(self, session: Session, *, redo: bool = False) -> bool:
        return bool(self._undone[session.ref] if redo else self._done[session.ref])

    async def undo(self, session: Session, *, redo: bool = False) -> None:
        """Append the step that reverses the last edit, or the last undo."""
        source, target = (self._undone, self._done) if redo else (self._done, self._undone)
        if stack := source[session.ref]:
            undone = stack.pop()
            try:
                _, step = await self._apply(session, Edit.undoing(undone), None)
            except StoreError:  # It may work later, unlike an edit that no longer fits the state.
                stack.append(undone)
                raise
            if step:
                target[session.ref].append(step)

    async def _apply(self, session: Session, edit: Edit, at: int | None) -> tuple[Session, StateChanged | None]:
        protect_project_keys(self.store)
        session.writer.recover()
        if at is not None and forks.call_end(session, at) < session.head:
            return await self.rewrite(session, lambda session: edit_stored(session, edit, at))
        if activity := self.activity(session) or await self._run_with_update_hook(session):
            return session, await activity.apply(edit)
        return edit_stored(session, edit)

    async def _run_with_update_hook(self, session: Session) -> "Run | None":
        """An agent that is known to have no such hook is not loaded for an edit."""
        launch = Launch.decode(session.launch)
        if not (session.hooks and launch.target):
            return None
        agent = self.agents.get(launch)
        if not agent.loaded:
            if self.store.setting(f"watches:{launch.target}") is False:
                return None
            await self._ready(launch)
        return self.run(session) if agent.info.watches_updates else None

    async def aclose(self) -> None:
        """Leave paused turns to be resumed, stop running ones, and end the workers."""
        for activity in [activity for activity in self.activities.values() if activity.busy]:
            if activity.gate.pause:
                activity.gate.suspend()
                with suppress(TimeoutError):  # Another call may still be running.
                    await asyncio.wait_for(activity.wait(), _PATIENCE_SECONDS)
            await activity.stop()
        self.agents.close()
