"""A program's first run in a terminal, recorded as it goes."""

from collections.abc import Callable
from contextlib import ExitStack

from workbench.agent.launch import Launch
from workbench.conversation.calls import Call
from workbench.conversation.host import Host
from workbench.conversation.journal import Journal
from workbench.core.values import Tree
from workbench.debugger.debugger import Debugger
from workbench.programs.execution import Execution
from workbench.programs.protocol import Said
from workbench.programs.tracker import Tracker
from workbench.store import Branch


class Recording:
    """`branch` is made when the probe first sees a call. Other requests are the HTTP recorder's."""

    def __init__(
        self,
        debugger: Debugger,
        launch: Launch,
        on_session: Callable[[Branch], object],
        on_problem: Callable[[str], object],
    ) -> None:
        self.branch: Branch | None = None
        self.execution = Execution(debugger, launch, self, rerun=False, in_terminal=True, on_problem=on_problem)
        self.execution.recorder.on_session = self._on_session = on_session
        self._debugger, self._launch, self._lease = debugger, launch, ExitStack()

    async def run(self, *, keep_stdout: bool) -> int | None:
        with self._lease:
            return await self.execution.run(keep_stdout=keep_stdout)

    def tracker(self) -> Tracker:
        branch = self.branch = self._debugger.new_program_session(self._launch)
        host = Host(Journal([branch.writer], []))
        self._lease.enter_context(host.journal.holding())
        self._on_session(branch)
        return Tracker(host, self)

    async def answer_input(self, said: Said) -> Tree:
        return {}

    def recall(self, key: str) -> Tree | None:
        return None

    def holds_replies(self, *places: str) -> bool:
        return False

    async def diverged(self, expected: str, came: str) -> None:
        """A first run has no prefix to leave."""

    async def reached(self, call: Call | None) -> None:
        pass
