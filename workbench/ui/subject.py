"""What the selected row stands for, read once for all the commands that ask."""

from workbench.core.steps import MessageStep, Step, ToolStarted
from workbench.debugger.forks import call_end
from workbench.store.calls import tool_start
from workbench.ui.bench import Bench


class Subject:
    """`step` is the row's own step; `message_step` is its message, which for a tool call is the result."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._key: object = None
        self._steps: tuple[Step | None, Step | None] = (None, None)

    def _read(self) -> tuple[Step | None, Step | None]:
        bench, branch = self._bench, self._bench.branch
        if (key := (branch and branch.ref, bench.selected, bench.length)) != self._key:
            self._key, step = key, bench.step
            if branch and step:
                self._steps = (
                    tool_start(branch, step) or step,
                    branch.shared_step(call_end(branch, step.number)),
                )
            else:
                self._steps = None, None
        return self._steps

    @property
    def step(self) -> Step | None:
        return self._read()[0]

    @property
    def message_step(self) -> MessageStep | None:
        first, last = self._read()
        step = last if isinstance(first, ToolStarted) else first
        return step if isinstance(step, MessageStep) else None

    @property
    def tool(self) -> str:
        return step.name if isinstance(step := self.step, ToolStarted) else ""

    @property
    def is_reply(self) -> bool:
        return (step := self.message_step) is not None and step.message.role == "assistant"
