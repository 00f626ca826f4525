"""Attaching another program: its commands in the Replay menu, and its life from launch to exit."""

import asyncio
import importlib
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QGuiApplication

from workbench.core.keys.finding import find_keys
from workbench.debugger.summaries import clip, plural
from workbench.ui import dialogs
from workbench.ui.actions import Command
from workbench.ui.bench import Bench, Notice

if TYPE_CHECKING:
    from workbench.recorder.recorder import Recorder
    from workbench.ui.window import MainWindow

_TOPIC = "attach"
_PATIENCE_SECONDS = 60


def commands(w: "MainWindow") -> list[Command]:
    attached: list[asyncio.Task[None]] = []

    def is_attached() -> bool:
        return any(not task.done() for task in attached)

    def start() -> None:
        attached[:] = [w.bench.spawn(attach(w), "attach a program")]

    return [
        Command("attach.start", "Attach a program…", start, ["Ctrl+Shift+T"], lambda: not is_attached(), first=True),
        Command(
            "attach.stop",
            "Detach, ending the program",
            lambda: attached[0].cancel(),
            enabled=lambda: is_attached() and w.driver.recorder,
        ),
    ]


async def attach(w: "MainWindow") -> None:
    from workbench.recorder.recorder import Recorder

    bench = w.bench
    wanted = await dialogs.ask_attachment(w, bench)
    if wanted is None:
        return
    if not any(find_keys([wanted.command.split(), wanted.upstream])):
        bench.remember(
            "attach", {"command": wanted.command, "folder": str(wanted.folder), "upstream": wanted.upstream or ""}
        )
    for module in ("workbench.recorder.server", "workbench.recorder.router"):
        await asyncio.to_thread(importlib.import_module, module)
    recorder = Recorder(
        bench.debugger, wanted.upstream, wanted.folder, wanted.replay, bench.open, partial(_tell, bench)
    )
    bench.withdraw(_TOPIC)
    bench.say("")
    with w.status.working(f"Attached: {clip(bench.store.redactor.mask(wanted.command), 40) or 'another shell'}"):
        try:
            await recorder.start()
            w.driver.recorder = recorder
            if wanted.pause_first:
                recorder.pause_next()
            await (_launch(bench, recorder, wanted) if wanted.command else _listen(bench, recorder))
        finally:
            w.driver.recorder = None
            await recorder.aclose()
            bench.touch()


def _tell(bench: Bench, problem: str) -> None:
    headline, _, details = problem.partition("\n")
    bench.post(Notice(headline, details, topic=_TOPIC))


async def _launch(bench: Bench, recorder: "Recorder", wanted: "dialogs.Attachment") -> None:
    printed: list[str] = []

    def relay(line: str) -> None:
        bench.log.append(line)
        printed[:] = [*printed[-40:], line]

    code = await recorder.launch(wanted.command, relay)
    counts = recorder.counts
    served = f", {counts.replayed} answered by the recording" if wanted.replay else ""
    words = f"The program exited with code {code} after {plural(counts.requests, 'model request')}{served}."
    bench.say(words)
    if code and not recorder.difference:
        bench.post(Notice(words, bench.store.redactor.mask("\n".join(printed)), topic=_TOPIC))


async def _listen(bench: Bench, recorder: "Recorder") -> None:
    """Show the lines to paste, and wait to be cancelled."""
    from workbench.recorder.recorder import NO_REQUEST

    def offer_lines(words: str) -> None:
        copy = ("Copy the lines", lambda: QGuiApplication.clipboard().setText("\n".join(recorder.lines) + "\n"))
        bench.post(Notice(words, "\n".join(recorder.lines[:2]), [copy], problem=False, topic=_TOPIC))

    offer_lines("Paste these into a shell, then start your program there.")
    try:
        await asyncio.sleep(_PATIENCE_SECONDS)
        if not recorder.counts.requests:
            offer_lines(NO_REQUEST)
        await asyncio.Event().wait()
    finally:
        bench.withdraw(_TOPIC)
