"""The View menu: the cursor, the panels and the look."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.core.errors import InputError
from workbench.store.figures import next_step
from workbench.store.lineage import Kind
from workbench.ui import dialogs, theme
from workbench.ui.actions import Command
from workbench.ui.chat.source import FILTERS
from workbench.ui.commands.edit import whole_text
from workbench.ui.playback import SPEEDS

if TYPE_CHECKING:
    from workbench.ui.window import MainWindow

_SCHEMES: dict[theme.Scheme, str] = {"system": "Follow the system", "light": "Light", "dark": "Dark"}


def commands(w: "MainWindow") -> list[Command]:
    return [
        Command("view.palette", "Search or run a command", partial(palette, w), ["Ctrl+K"]),
        *_moving(w),
        *_showing(w),
    ]


def _moving(w: "MainWindow") -> list[Command]:
    bench, playback = w.bench, w.playback

    def behind() -> bool:
        return not bench.at_head

    def branches() -> bool:
        return bool(w.transcript.source.junctions)

    speeds = [
        Command(
            f"view.speed.{speed}",
            f"{speed}×",
            partial(setattr, playback, "speed", speed),
            checked=partial(lambda speed: playback.speed == speed, speed),
            submenu="Playback speed",
        )
        for speed in SPEEDS
    ]
    return [
        Command("view.play", "Play or pause", playback.toggle, ["Ctrl+P"], lambda: bench.head, icon="play", first=True),
        *speeds,
        Command(
            "view.first", "Go to the start", partial(bench.go_to, 0), ["Alt+Home"], lambda: bench.cursor, icon="first"
        ),
        Command("view.last", "Go to the end", partial(bench.go_to, None), ["Alt+End"], behind, icon="last"),
        Command("view.here", "Move the cursor here", partial(cursor_here, w), ["Ctrl+."], lambda: bench.has_selection),
        Command("view.go_to", "Go to step…", partial(go_to, w), ["Ctrl+Shift+L"], lambda: bench.head),
        Command(
            "view.next_error",
            "Next error",
            partial(skip_to, w, "error", "error", "tool_result"),
            ["F8", "Ctrl+Shift+E"],
            lambda: w.totals.errors,
        ),
        Command(
            "view.next_tool",
            "Next tool call",
            partial(skip_to, w, "tool call", "tool_result"),
            ["F7", "Ctrl+T"],
            lambda: w.totals.tool_results,
        ),
        Command(
            "view.next_branch", "Next branch at the fork", partial(switch_branch, w, None, 1), ["Ctrl+]"], branches
        ),
        Command(
            "view.previous_branch",
            "Previous branch at the fork",
            partial(switch_branch, w, None, -1),
            ["Ctrl+["],
            branches,
        ),
        Command("view.whole", "Show the whole step", partial(show_whole, w), ["Ctrl+Shift+W"], lambda: bench.head),
        Command(
            "view.source",
            "Open file at line",
            lambda: show_source(w, _traceback(w)),
            enabled=lambda: 'File "' in _traceback(w),
        ),
    ]


def _showing(w: "MainWindow") -> list[Command]:
    source = w.transcript.source
    places = {
        "Message box": (w.composer, "Ctrl+L"),
        "Sessions": (w.sessions.list, "Ctrl+1"),
        "Conversation": (w.transcript, "Ctrl+2"),
        "State": (w.state.tree, "Ctrl+3"),
        "Metadata": (w.metadata.tree, "Ctrl+4"),
        "Request": (w.request.text, "Ctrl+5"),
        "Metrics": (w.metrics, "Ctrl+6"),
        "Tools": (w.tools, "Ctrl+7"),
        "Log": (w.log, "Ctrl+8"),
        "Breakpoints": (w.breakpoints, "Ctrl+9"),
        "Timeline": (w.timeline, "Ctrl+0"),
    }

    def filter_steps(name: str) -> None:
        source.hidden ^= {name}
        source.forget()

    return [
        *(
            Command(
                f"view.show.{name}",
                name,
                partial(filter_steps, name),
                checked=partial(lambda name: name not in source.hidden, name),
                submenu="Show in the chat",
                first=not place,
            )
            for place, name in enumerate(FILTERS)
        ),
        *(
            Command(f"view.focus.{name}", name, partial(w.docks.bring, widget), [key], submenu="Go to")
            for name, (widget, key) in places.items()
        ),
        *(
            Command(
                f"view.panel.{name}",
                name,
                partial(w.docks.toggle, name),
                checked=partial(w.docks.is_shown, name),
                submenu="Panels",
            )
            for name in w.docks.all
        ),
        Command("view.reset", "Reset layout", w.docks.reset),
        *(
            Command(
                f"view.theme.{scheme}",
                title,
                partial(w.set_scheme, scheme),
                checked=partial(lambda scheme: w.scheme == scheme, scheme),
                submenu="Theme",
            )
            for scheme, title in _SCHEMES.items()
        ),
    ]


def palette(w: "MainWindow") -> None:
    dialogs.Palette(w, w.bench, [action for id, action in w.commands.all.items() if id != "view.palette"]).show()


def cursor_here(w: "MainWindow") -> None:
    w.bench.jump((w.subject.message_step or w.subject.step or w.driver.branch.step(0)).number)


async def go_to(w: "MainWindow") -> None:
    def read(text: str) -> None:
        if not (text.strip().isdecimal() and len(text) < 20 and int(text) <= w.bench.head):
            raise InputError(f"Give a number from 0 to {w.bench.head}")

    if number := await dialogs.ask_line(w, "Go to step", str(w.bench.cursor), read=read):
        w.bench.jump(int(number))


def skip_to(w: "MainWindow", what: str, *kinds: Kind) -> None:
    branch, failed = w.driver.branch, what == "error"
    here = w.subject.message_step.number if w.subject.message_step and w.bench.has_selection else w.bench.selected
    found = next_step(branch, here, *kinds, failed=failed) or next_step(branch, 0, *kinds, failed=failed)
    w.bench.jump(found) if found else w.bench.say(f"This branch has no {what}")


def switch_branch(w: "MainWindow", at: int | None, direction: int) -> None:
    """Take another way on from a fork point; by default the last one up to the selection."""
    junctions = w.transcript.source.junctions
    junction = junctions[
        at if at is not None else max((n for n in junctions if n <= w.bench.selected), default=min(junctions))
    ]
    other = junction.branches[(junction.current + direction) % len(junction.branches)]
    w.bench.open(w.bench.store.open_session(other.ref))
    if at is not None:
        w.bench.select(min(at + 1, w.bench.head), reveal=True)


def show_whole(w: "MainWindow") -> None:
    if step := w.subject.step:
        dialogs.Viewer(w, f"Step {step.number}", whole_text(w.driver.branch, step, w.subject.message_step)).show()


def _traceback(w: "MainWindow") -> str:
    """The selected step's, if its code ran here. A path in someone else's conversation is only text."""
    step, branch = w.subject.message_step or w.subject.step, w.bench.branch
    traceback: str = getattr(step, "traceback", "")
    return traceback if traceback and branch and (w.bench.launch.target or not branch.session.from_elsewhere) else ""


def show_source(w: "MainWindow", traceback: str) -> None:
    frames = [(Path(file), int(line)) for file, line in re.findall(r'File "([^"\0]+\.py)", line (\d{1,9})', traceback)]
    own = [frame for frame in frames if "site-packages" not in frame[0].parts] or frames
    if not own or not own[-1][0].is_file():
        raise InputError("The file in this traceback is not on this machine")
    file, line = own[-1]
    dialogs.Viewer(w, f"{file}, line {line}", file.read_text("utf-8-sig", "replace"), line=line).show()
