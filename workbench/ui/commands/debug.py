"""The Debug menu: running, stepping, answering at a pause, breakpoints and forks."""

from functools import partial
from typing import TYPE_CHECKING

from workbench.conversation.gate import Decision
from workbench.core.messages import Message, ToolCall
from workbench.core.paths import format_path
from workbench.core.steps import ModelReplied, ToolFinished
from workbench.debugger import forks
from workbench.debugger.breakpoints import Breakpoint
from workbench.ui import dialogs
from workbench.ui.actions import Command
from workbench.ui.reading import calls_text, read_calls

if TYPE_CHECKING:
    from workbench.ui.window import MainWindow


def commands(w: "MainWindow") -> list[Command]:
    bench, panel = w.bench, w.breakpoints

    def can_release() -> bool:
        return bool(bench.pause and bench.pause.cause not in ("no_tool", "difference") and w.transcript.card.valid)

    def free() -> bool:
        return bench.launch.runnable and not (bench.activity or bench.held_elsewhere)

    def can_continue() -> bool:
        return can_release() or (free() and (bench.can_go_on or not bench.at_head))

    def can_pause() -> bool:
        activity = bench.activity
        return not activity.gate.stepping and not bench.pause if activity else free()

    return [
        Command(
            "debug.continue", "Continue", partial(go_on, w), ["F5", "Ctrl+Shift+Return"], can_continue, icon="play"
        ),
        Command(
            "debug.step",
            "Step",
            partial(step, w),
            ["F10", "Alt+Right"],
            lambda: can_continue() or not bench.at_head,
            icon="step",
        ),
        Command(
            "debug.step_back",
            "Step back",
            lambda: bench.go_to(bench.cursor - 1),
            ["Shift+F10", "Alt+Left"],
            lambda: bench.cursor,
            icon="step-back",
        ),
        Command(
            "debug.next_pause",
            "Next paused call",
            lambda: bench.activity.gate.focus_next() if bench.activity else None,
            enabled=lambda: bench.activity and len(bench.activity.gate.pauses) > 1,
        ),
        Command("debug.pause", "Pause", partial(pause, w), ["F6", "Ctrl+Shift+Space"], can_pause, icon="pause"),
        Command(
            "debug.stop",
            "Stop",
            lambda: bench.debugger.stop(w.driver.branch),
            ["Shift+F5", "Ctrl+Shift+."],
            lambda: bench.activity,
            icon="stop",
        ),
        Command(
            "debug.answer", "Answer for it…", partial(answer, w), ["Ctrl+Shift+A"], lambda: bench.pause, first=True
        ),
        Command(
            "debug.fail",
            "Make the tool fail…",
            partial(answer, w, fail=True),
            enabled=lambda: bench.pause and bench.pause.point.call,
        ),
        Command(
            "debug.pending", "Edit what is pending", partial(edit_pending, w), ["Ctrl+Shift+D"], lambda: bench.pause
        ),
        Command(
            "debug.toggle",
            "Break here",
            partial(toggle_breakpoint, w),
            ["F9", "Ctrl+B"],
            lambda: _breakpoint_here(w),
            first=True,
        ),
        Command(
            "debug.add",
            "Add breakpoint…",
            partial(edit_breakpoint, w, new=True),
            ["Ctrl+Shift+B"],
            lambda: bench.branch,
        ),
        Command(
            "debug.edit",
            "Edit breakpoint…",
            partial(edit_breakpoint, w),
            ["F2", "Ctrl+R"],
            lambda: panel.current,
            within=[panel],
        ),
        Command("debug.enable", "Turn breakpoint on or off", panel.toggle, enabled=lambda: panel.current),
        Command(
            "debug.remove",
            "Remove breakpoint",
            lambda: panel.put(panel.current, None),
            ["Del"],
            lambda: panel.current,
            within=[panel],
        ),
        Command("debug.fork", "Fork here", partial(fork, w), ["Ctrl+D"], lambda: bench.length, icon="fork", first=True),
        Command(
            "debug.again",
            "Regenerate or rerun",
            partial(again, w),
            ["Ctrl+Shift+R"],
            lambda: bench.launch.runnable and (w.subject.is_reply or w.subject.tool),
        ),
        Command(
            "debug.again_with",
            "Regenerate with another model…",
            partial(again, w, choose=True),
            enabled=lambda: w.subject.is_reply,
        ),
        Command("debug.reload", "Reload the agent", partial(w.driver.load, reload=True), enabled=free, first=True),
        Command(
            "debug.hooks",
            "Run hooks on this branch",
            partial(toggle_hooks, w),
            enabled=lambda: bench.branch,
            checked=lambda: bool(bench.branch and bench.branch.hooks),
        ),
    ]


async def go_on(w: "MainWindow", *, stepping: bool = False) -> None:
    w.playback.stop()
    await w.driver.go_on(w.transcript.card.decision(), step=stepping)


async def step(w: "MainWindow") -> None:
    """In the past a step only moves the cursor; at the head it runs to the next model or tool call."""
    if w.bench.at_head:
        await go_on(w, stepping=True)
    else:
        w.bench.go_to(w.bench.cursor + 1)


def pause(w: "MainWindow") -> None:
    activity = w.bench.activity or w.bench.debugger.run(w.driver.branch)
    activity.gate.stepping = True
    w.bench.say("Pausing at the next model or tool call")


def edit_pending(w: "MainWindow") -> None:
    w.bench.go_to(None)
    w.transcript.card.focus_editor()


async def answer(w: "MainWindow", *, fail: bool = False) -> None:
    bench = w.bench
    activity, paused = bench.activity, bench.pause
    if activity is None or paused is None:
        return
    pending, redactor = paused.point.pending, bench.store.redactor
    real = pending.message if isinstance(pending, ModelReplied | ToolFinished) else Message("assistant")
    shown = redactor.masked(real)

    def read_result(text: str) -> Decision:
        return paused.answer_tool(redactor.unmask(text), is_error=fail)

    def read_reply(text: str, calls: list[ToolCall]) -> Decision:
        listed = calls_text(redactor.unmask(calls))
        return paused.answer_model(redactor.unmask(text), read_calls(listed, real.tool_calls))

    if call := paused.point.call:
        title = f"Make {call.name} fail" if fail else f"Answer for {call.name}"
        text = "The tool failed." if fail else shown.content
        decision = await dialogs.ask_text(
            w, title, text, read_result, about="The model sees this as the result.", accept="Use this result"
        )
    else:
        decision = await dialogs.ask_reply(w, "Answer for the model", shown.content, shown.tool_calls, read_reply)
    if decision and activity.gate.pause is paused:
        activity.gate.release(decision, step=paused.cause == "step")


def _breakpoint_here(w: "MainWindow") -> Breakpoint | None:
    """For the tree's current value if the tree had the keyboard last, else for the selected tool call or reply."""
    node = w.state.tree.node
    if node and (w.focusWidget() is w.state.tree or not w.bench.has_selection):
        return Breakpoint("state", format_path(node.path))
    if w.subject.tool:
        return Breakpoint("before_tool", w.subject.tool)
    return Breakpoint("before_model") if w.subject.is_reply else None


def toggle_breakpoint(w: "MainWindow") -> None:
    if (point := _breakpoint_here(w)) and (points := w.breakpoints.breakpoints):
        points.toggle(point.when, point.subject)


async def edit_breakpoint(w: "MainWindow", *, new: bool = False) -> None:
    old = None if new else w.breakpoints.current
    suggested = _breakpoint_here(w) if w.bench.has_selection or w.state.tree.node else None
    tools = {
        tool.name for step in w.driver.branch.latest("prompt", limit=20) for tool in getattr(step, "tools", None) or ()
    }
    if point := await w.ask_here(
        dialogs.ask_breakpoint(w, old or suggested or Breakpoint("before_tool"), sorted(tools))
    ):
        w.breakpoints.put(old, point)


def fork(w: "MainWindow") -> None:
    w.bench.open(forks.fork(w.driver.branch, w.bench.selected))


async def again(w: "MainWindow", *, choose: bool = False) -> None:
    """Make the selected reply or tool call again on a new branch, and finish that turn."""
    number, launch = w.bench.selected, w.bench.launch
    if choose:
        if not (chosen := await w.ask_here(dialogs.ask_model(w, launch, "Regenerate", "Regenerate"))):
            return
        launch = chosen
    await w.driver.rewrite(lambda branch: forks.before(branch, number))
    await w.driver.use(launch)
    await w.driver.finish_turn()


def toggle_hooks(w: "MainWindow") -> None:
    w.driver.branch.hooks = not w.driver.branch.hooks
