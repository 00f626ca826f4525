"""The Replay menu: running a conversation again, comparing runs, and keeping one as a test."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt

from workbench.core.errors import InputError
from workbench.debugger.jobs import Job
from workbench.ui import dialogs
from workbench.ui.actions import Command
from workbench.ui.bench import Notice
from workbench.ui.commands import attach
from workbench.ui.commands.transfer import file_stem, save_as

if TYPE_CHECKING:
    from workbench.debugger.replay.mismatches import Policy
    from workbench.debugger.replay.plan import Plan
    from workbench.debugger.replay.replay import Replay
    from workbench.debugger.replay.report import Report
    from workbench.ui.window import MainWindow

_TOPIC = "replay"
_NO_CODE = "No code of yours was checked. To replay a program, use Replay > Attach a program."


def commands(w: "MainWindow") -> list[Command]:
    bench = w.bench

    def settled() -> bool:
        return bool(bench.head and not bench.activity and not bench.held_elsewhere)

    def offered(choice: str) -> bool:
        return choice in getattr(bench.activity, "choices", ())

    def can_go_live() -> bool:
        """With no model yet, going live at a reply starts by choosing one."""
        pause = bench.pause
        return offered("live") or bool(pause and pause.cause == "difference" and not pause.point.call)

    return [
        Command("replay.run", "Replay, all recorded", partial(replay, w), ["Ctrl+F5", "Ctrl+Alt+R"], settled),
        Command(
            "replay.options",
            "Replay with live parts…",
            partial(replay_with, w),
            ["Ctrl+Shift+F5", "Ctrl+Alt+L"],
            settled,
        ),
        Command("replay.repeat", "Rerun several times…", partial(rerun, w), enabled=settled),
        Command("replay.go_live", "Go live from here", partial(go_live, w), enabled=can_go_live, first=True),
        Command(
            "replay.use_recorded",
            "Use the recorded answer",
            partial(use_recorded, w),
            enabled=partial(offered, "recorded"),
        ),
        Command(
            "replay.ignore", "Ignore this kind of difference…", partial(ignore, w), enabled=partial(offered, "ignore")
        ),
        Command(
            "replay.compare",
            "Compare with…",
            partial(compare_with, w),
            ["Ctrl+Shift+K"],
            lambda: bench.length,
            icon="compare",
            first=True,
        ),
        Command("replay.save_test", "Save as test…", partial(save_test, w), ["Ctrl+S"], settled),
        *attach.commands(w),
    ]


def _policy(w: "MainWindow") -> "Policy":
    """That of the replay on this branch, whether of an agent here or of another program."""
    policy: Policy | None = getattr(w.bench.activity, "policy", None)
    if policy is None:
        raise InputError("No replay is paused on this branch")
    return policy


async def replay(w: "MainWindow", plan: "Plan | None" = None) -> None:
    from workbench.debugger.replay.plan import Plan
    from workbench.debugger.replay.replay import Replay

    bench = w.bench
    plan = plan or Plan(launch=bench.launch)
    running = Replay(bench.debugger, w.driver.branch, plan)
    bench.withdraw(_TOPIC)
    bench.open(running.branch)
    report = await running.run()
    lacked = [f"The recording lacks: {', '.join(report.lacked)}"] if report.lacked else []
    lacked += [_NO_CODE] if not plan.launch.runnable else []
    details = "\n".join([*lacked, *report.findings(), getattr(report.error, "traceback", "")]).strip()
    offers = [("Compare", partial(show_comparison, w, report.recording, report.ref))]

    def is_open() -> bool:
        return bench.branch is not None and bench.branch.ref == report.ref

    words = f"Replay: {report.summary}."
    bench.post(Notice(words, bench.store.redactor.mask(details), offers, bool(report.error), _TOPIC, is_open))


async def replay_with(w: "MainWindow") -> None:
    bench, branch = w.bench, w.driver.branch
    if answer := await dialogs.ask_replay(w, branch, _chosen_start(w, 0)):
        plan, branch.session.ignore = answer
        bench.open(branch)
        await replay(w, plan)


def _chosen_start(w: "MainWindow", otherwise: int) -> int:
    """The selected step, else the one after the cursor."""
    bench = w.bench
    return bench.selected if bench.has_selection else otherwise if bench.at_head else bench.cursor + 1


async def rerun(w: "MainWindow") -> None:
    from workbench.debugger.replay.repeat import repeat

    bench, branch = w.bench, w.driver.branch
    last_turn = max((step.number for step in branch.latest("user")), default=0)
    answer = await dialogs.ask_repeat(w, branch, _chosen_start(w, bench.length if bench.can_go_on else last_turn))
    if answer is None:
        return
    plan, times = answer
    warning = f"The tools will really run, in each of {times} runs, one run at a time."
    if plan.live_tools and not await dialogs.confirm(w, "Run the tools?", warning, "Run them"):
        return
    outcomes, task = dialogs.Outcomes(w, bench, times), asyncio.current_task()
    outcomes.finished.connect(lambda _: task and task.cancel())
    outcomes.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    outcomes.show()

    def show(reports: "list[Report]") -> None:
        if task and not task.cancelling():
            outcomes.show_reports(reports)

    def follow(run: "Replay") -> None:
        """Only a live tool can ask a question, so only then must the user see the run."""
        if plan.live_tools:
            bench.open(run.branch)

    groups = await repeat(bench.debugger, branch, plan, times, on_start=follow, on_progress=show)
    outcomes.finish(plan.budget.refusal() if plan.budget and sum(each.count for each in groups) < times else "")


def use_recorded(w: "MainWindow") -> None:
    _policy(w).use_recorded()


async def go_live(w: "MainWindow") -> None:
    from workbench.debugger.replay.replay import Replay

    running = w.bench.activity
    if not isinstance(running, Replay):
        _policy(w).go_live()
    elif "live" in running.choices:
        await running.go_live()
    elif launch := await dialogs.ask_model(w, w.bench.launch, "Go live", "Go live"):
        await running.go_live(launch)


async def ignore(w: "MainWindow") -> None:
    from workbench.debugger.replay.differences import Rules

    policy, pause = _policy(w), w.bench.pause
    about = "A path or a regular expression. It is saved with the recording."
    if pause and (
        rule := await dialogs.ask_line(w, "Ignore", pause.detail.rule(), about, lambda text: Rules([text.strip()]))
    ):
        policy.ignore(rule)


async def compare_with(w: "MainWindow") -> None:
    branch = w.driver.branch
    if other := await dialogs.ask_other(w, w.bench, branch):
        await show_comparison(w, other, branch.ref)


async def show_comparison(w: "MainWindow", left: str, right: str) -> None:
    from workbench.debugger.compare import compare

    with w.status.working("Comparing"):
        comparison = await Job(w.bench.store).run(compare, left, right)
    dialogs.CompareWindow(w, w.bench, comparison).show()


async def save_test(w: "MainWindow") -> None:
    from workbench.debugger.replay.saving import SUFFIX, build_test, preview_test

    branch, job = w.driver.branch, Job(w.bench.store)
    keep = await dialogs.ask_test(w, await job.run(preview_test, branch.ref))
    if keep is not None:
        await save_as(
            w, "Save as test", f"{file_stem(branch.session.title)}{SUFFIX}", await job.run(build_test, branch.ref, keep)
        )
