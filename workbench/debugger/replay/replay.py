"""One replay, as the window and the command line run it."""

import asyncio
import sys
from collections.abc import Collection

from workbench.agent.launch import Launch
from workbench.conversation.gate import Decision, Point, SuspendedError
from workbench.conversation.loop import create_conversation_loop
from workbench.conversation.tasks import Tasks
from workbench.core.changes import Change
from workbench.core.errors import InputError, StoreError, WorkbenchError
from workbench.core.steps import StateChanged
from workbench.core.values import Tree
from workbench.debugger import forks
from workbench.debugger.activity import Stream
from workbench.debugger.debugger import Debugger
from workbench.debugger.edits import Edit
from workbench.debugger.gate import Permissions
from workbench.debugger.keys import protect_project_keys
from workbench.debugger.live_edits import LiveEdits
from workbench.debugger.replay.differences import Comparer
from workbench.debugger.replay.feed import Feed
from workbench.debugger.replay.opening import open_stage
from workbench.debugger.replay.plan import Plan, check_plan, has_tools, needs_agent
from workbench.debugger.replay.player import Player
from workbench.debugger.replay.referee import Choice, HaltedError, Referee
from workbench.debugger.replay.report import Report
from workbench.debugger.replay.stage import Stage
from workbench.debugger.replay.stand_in import StandIn
from workbench.store import Session
from workbench.store.figures import spent

_STOPPED = "The replay was stopped"


class Replay:
    """An Activity on `session`, a new branch of the recording, which exists as soon as the Replay does.

    Where someone can be asked, a difference is a pause with the cause "difference" and a Difference as its detail.
    Resolve it with one of `choices` (`go_live`, `use_recorded`, `ignore`), or answer by hand with
    `gate.release(pause.answer_tool(...))` or `answer_model`. A bare release keeps a live tool's result; before a
    call it asks again, since nothing may go live or be served unasked.
    """

    def __init__(self, debugger: Debugger, recording: Session, plan: Plan | None = None) -> None:
        self.recording, self.plan = recording, (plan := plan or Plan())
        check_plan(plan, recording)
        protect_project_keys(debugger.store)
        comparer = Comparer([*recording.ignore, *plan.ignore], debugger.store.redactor)
        with recording.transaction():
            self.session = recording.fork(forks.span_end(recording, max(plan.start - 1, 0)), plan.name)
            if plan.launch.runnable:
                self.session.launch = plan.launch.encode()
        foreign = recording.from_elsewhere and not plan.live_tools
        permissions = Permissions(foreign=foreign, derived=True, allowed=debugger.options.allowed_tools)
        self.gate = debugger.new_gate(debugger.breakpoints(self.session), permissions)
        self.stream = Stream(debugger.store.redactor)
        if not plan.breakpoints:
            self.gate.breakpoints = None
        self.report = Report(self.session.ref, recording.ref)
        self._debugger, self._agent = debugger, StandIn(plan)
        self._referee = Referee(plan, self.gate, comparer, self.report)
        loop = create_conversation_loop(
            agent=self._agent,
            handlers=self.session.handlers,
            gate=self._at_gate,
            max_tool_rounds=sys.maxsize,
            run_hooks=False,
            guard_state=False,
        )
        loop.subscribe(self.stream.follow(lambda: loop.get_view().length))
        self._stage = Stage(plan, loop, self.gate, self._agent, Feed(loop, self._agent), self._referee)
        self._player, self._edits = Player(self._stage), LiveEdits(loop, debugger.store.redactor)
        self.gate.on_reach = self._edits.on_reach
        self._tasks = Tasks()
        self._task: asyncio.Task[None] | None = None
        self._idle = asyncio.Event()
        self._idle.set()
        debugger.activities[self.session.ref] = self

    async def _at_gate(self, point: Point, /) -> Decision | None:
        return await self._player(point)

    @property
    def busy(self) -> bool:
        return not self._idle.is_set()

    async def run(self) -> Report:
        """Play to the end, a difference, a failure or a stop. The report says which; none of them raises."""
        if self._task:
            raise InputError("A replay runs once")
        self._idle.clear()
        self._debugger.activities[self.session.ref] = self
        task = self._task = self._tasks.spawn(self._play(), "replay")
        task.add_done_callback(lambda _: self._idle.set())
        try:
            await self.wait()
        finally:
            await self.stop()
        if task.cancelled():
            self.report.inconclusive = _STOPPED
        else:
            task.result()
        self.report.cost = spent(self.session, self.session.head)
        self.report.mask(self._debugger.store.redactor)
        return self.report

    async def _play(self) -> None:
        try:
            if needs_agent(self.plan):
                await self._load(self.plan.launch)
            await self._stage.loop.start()
            await open_stage(self._stage, self.recording, self.session.forked_at + 1)
            self.gate.seen = self.session.length
            await self._player.play()
        except HaltedError:
            pass
        except SuspendedError:
            self.report.inconclusive = _STOPPED
        except WorkbenchError as error:
            self.report.error = error
        finally:
            self.stream.begin(-1)
            await self._edits.flush()
            try:
                self.session.writer.sync()
            except StoreError as error:
                self.report.error = self.report.error or error

    async def _load(self, launch: Launch) -> None:
        self._agent.take(launch, await self._debugger.agent_for(self.session, launch))

    async def wait(self) -> None:
        await self._idle.wait()

    async def stop(self) -> None:
        if self._task and not self._task.cancelling():
            self._task.cancel()
        await self.wait()

    async def apply(self, edit: Edit) -> StateChanged | None:
        """After an edit of the state, the next recorded tool result is a difference: the tool may have read it."""

        def changes(tree: Tree) -> tuple[Change, ...]:
            made = edit.changes(tree)
            for change in made if edit.scope == "state" else ():
                self._stage.edited.setdefault(change.path, change.old)
            return made

        return await self._edits.apply(Edit(changes, edit.scope), mid_step=self.busy and not self.gate.pause)

    @property
    def choices(self) -> Collection[Choice]:
        """The ways, beside an answer by hand, to resolve the difference that the replay is paused at."""
        return [each for each in self._referee.choices if each != "live" or self._can_go_live(self._agent.launch)]

    def _can_go_live(self, launch: Launch) -> bool:
        pause = self.gate.pause
        return has_tools(launch) if pause and pause.point.at == "before_tool" else launch.runnable

    async def go_live(self, launch: Launch | None = None, *, step: bool = False) -> None:
        """From here on use the real model, and the real tools if the agent has any. `launch` names another agent."""
        self._referee.offered("live")
        launch = launch or self._agent.launch
        if not self._can_go_live(launch):
            raise InputError("To go live from here, choose an agent that has this tool, or for a reply a model")
        if self._agent.real is None or launch != self._agent.launch:
            await self._load(launch)
            self.session.launch = launch.encode()
        self._agent.live_model, self._agent.live_tools = True, has_tools(launch)
        self._stage.unchecked.clear()
        self._referee.choose("live", step=step)

    def use_recorded(self, *, step: bool = False) -> None:
        """Serve the recorded answer anyway. After a live tool, its result and writes give way to the recorded ones."""
        self._referee.offered("recorded")
        self._referee.choose("recorded", step=step)

    def ignore(self, rule: str = "", *, step: bool = False) -> str:
        """Save a rule with the recording, by default the difference's own `rule()`, and look again. Returns it."""
        difference = self._referee.offered("ignore")
        rule = rule or difference.rule()
        self._referee.comparer.rules.add(rule)
        self.recording.ignore = list(dict.fromkeys([*self.recording.ignore, rule]))
        self._referee.choose("ignore", step=step)
        return rule
