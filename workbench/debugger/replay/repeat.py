"""Rerunning a conversation several times, to see how often each outcome comes up."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from workbench.conversation.tasks import Tasks
from workbench.debugger.debugger import Debugger
from workbench.debugger.replay.plan import Plan, check_plan
from workbench.debugger.replay.replay import Replay
from workbench.debugger.replay.report import Report, total_cost
from workbench.store import Branch

CONCURRENCY = 4


@dataclass(frozen=True, slots=True)
class Group:
    """The runs with one outcome. `problem` is why they did not reach the end, if they did not."""

    tools: tuple[str, ...]
    answer: str
    problem: str
    refs: list[str]
    cost: float | None

    @property
    def count(self) -> int:
        return len(self.refs)


def group(reports: list[Report]) -> list[Group]:
    """By tool sequence and final answer, the commonest first."""
    alike: dict[tuple[tuple[str, ...], str, str], list[Report]] = {}
    for report in reports:
        problem = str(report.error or report.inconclusive)
        alike.setdefault((tuple(call.name for call in report.calls), report.answer.strip(), problem), []).append(report)
    groups = [Group(*outcome, [run.ref for run in runs], total_cost(runs)) for outcome, runs in alike.items()]
    return sorted(groups, key=lambda each: -each.count)


async def repeat(
    debugger: Debugger,
    recording: Branch,
    plan: Plan,
    times: int,
    *,
    concurrency: int = CONCURRENCY,
    on_start: Callable[[Replay], object] = lambda _: None,
    on_progress: Callable[[list[Report]], object] = lambda _: None,
) -> list[Group]:
    """Replay `times` times from `plan.start`, each on a branch of its own, past breakpoints and without pausing at
    differences. With live tools, for which the caller gets confirmation first, or a budget, one runs at a time.

    `on_start` gets each Replay, whose gate still pauses before a tool with side effects. `on_progress` gets all the
    reports so far, which `group` sorts. To cancel, cancel the task: the runs in hand are stopped first.
    """
    check_plan(plan, recording)
    plan = replace(plan, on_difference="stop", breakpoints=False, finish=True)
    reports: list[Report] = []
    numbers = iter(range(1, times + 1))

    async def work() -> None:
        for number in numbers:
            if reports and plan.refusal():
                return
            replay = debugger.replay(recording, replace(plan, name=f"repeat {number} of {times}"))
            on_start(replay)
            reports.append(await replay.run())
            on_progress(list(reports))

    tasks, width = Tasks(), 1 if plan.live_tools or plan.budget else min(concurrency, times)
    workers = [tasks.spawn(work(), "repeat") for _ in range(max(width, 1))]
    try:
        done, _ = await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
        for worker in done:
            worker.result()
    finally:
        await tasks.aclose()
    return group(reports)
