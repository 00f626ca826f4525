"""The application: Qt's event loop as asyncio's, what opens first, and an orderly end."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncGenerator, Callable
from functools import partial
from importlib import import_module
from typing import Any

import qasync
from msgspec.structs import replace
from PySide6.QtCore import QMessageLogContext, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from workbench.core.errors import InputError, StoreError
from workbench.store import Store, upkeep
from workbench.ui.bench import Bench
from workbench.ui.chat import markup
from workbench.ui.chores import do_chores_when_idle
from workbench.ui.commands import agents, transfer
from workbench.ui.start import X11_PACKAGES, Opening
from workbench.ui.window import MainWindow

_WARM_UP_GAP = 0.03
_LATE_MODULES = ("workbench.debugger.run", "workbench.debugger.replay.replay")
_LANGUAGES = ("", "python", "json", "bash", "typescript", "sql", "yaml", "css", "html")
_MOST_WAITS = 50


def _application() -> QApplication:
    """Qt aborts when it cannot reach a display; say why in one line instead."""
    said: list[str] = []

    def listen(kind: QtMsgType, _: QMessageLogContext, message: str) -> None:
        said.append(message)
        if kind == QtMsgType.QtFatalMsg:
            unreachable = next((line for line in said if "could not connect" in line), "")
            advice = f"its X11 libraries may be missing; on Debian or Ubuntu: sudo apt install {X11_PACKAGES}"
            print(f"Error: Qt cannot open a window: {unreachable or advice}", file=sys.stderr, flush=True)
            os._exit(2)

    if isinstance(existing := QApplication.instance(), QApplication):
        return existing
    previous = qInstallMessageHandler(listen)
    app = QApplication(["workbench", "-style", "Fusion"])
    qInstallMessageHandler(previous)
    app.setDesktopFileName("workbench")
    return app


def run(store: Store, opening: Opening) -> int:
    app = _application()
    app.setQuitOnLastWindowClosed(False)
    with upkeep.indexing_deferred(store), asyncio.Runner(loop_factory=lambda: qasync.QEventLoop(app)) as runner:
        runner.run(_live(app, store, opening))
    try:
        upkeep.finish_erasing(store)
    except StoreError as error:
        raise InputError(str(error)) from error
    return 0


async def _live(app: QApplication, store: Store, opening: Opening) -> None:
    closed = asyncio.Event()
    app.lastWindowClosed.connect(closed.set)
    window = open_window(store, opening)
    do_chores_when_idle(window)
    close_dropped_generators(window.bench)
    window.bench.tasks.spawn(_warm_up(window), "warm up")
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(window.close))
    await closed.wait()
    await window.bench.aclose()


def close_dropped_generators(bench: Bench) -> None:
    """asyncio's own loops close a half-read async generator, such as an HTTP body, in a task. qasync's does not."""
    loop = asyncio.get_running_loop()

    async def close(generator: AsyncGenerator[Any, Any]) -> None:
        await generator.aclose()

    def dropped(generator: AsyncGenerator[Any, Any]) -> None:
        if loop.is_running():
            loop.call_soon_threadsafe(lambda: bench.tasks.spawn(close(generator), "close a generator"))

    sys.set_asyncgen_hooks(finalizer=dropped)


async def _warm_up(window: MainWindow) -> None:
    """Load what the start left out, a piece at a time. Beside a running turn, that would add to its recorded times."""
    loads: list[Callable[[], object]] = [partial(import_module, name) for name in _LATE_MODULES]
    loads += [partial(markup.render, f"```{language}\nx\n```") for language in _LANGUAGES]
    for load in loads:
        await asyncio.sleep(_WARM_UP_GAP)
        while window.bench.starting or window.driver.opening or window.bench.activity:
            await asyncio.sleep(_WARM_UP_GAP)
        load()


def open_window(store: Store, opening: Opening) -> MainWindow:
    """Show the window at once. What is stored follows in the next frame, and agents and files in the background."""
    bench = Bench(store, opening.debug_port)
    window = MainWindow(bench)
    window.show()
    bench.spawn(_open_first(window, opening), "open what was asked for")
    return window


async def _painted(window: MainWindow) -> None:
    """A window that starts minimised is never painted, so the wait is bounded."""
    for _ in range(_MOST_WAITS):
        await asyncio.sleep(0.002)
        if window.windowHandle().isExposed():
            break
    await asyncio.sleep(0)


async def _open_first(window: MainWindow, opening: Opening) -> None:
    bench, driver, wanted = window.bench, window.driver, opening.launch
    await _painted(window)
    try:
        bench.store.create_tables()
    except StoreError:  # `run` meets the same fault, and ends with it.
        window.close()
        return
    bench.starting = False
    bench.opened.emit()
    window.update()
    last = bench.store.find_session(opening.ref or bench.recall("last") or "")
    if last and not opening.files and (not wanted.runnable or opening.ref or last.launch == wanted.encode()):
        bench.open(last)
        await _painted(window)  # Starting the agent's process would hold up this frame.
    if opening.files:
        await transfer.import_sources(window, [path.absolute() for path in opening.files])
    elif bench.branch is None and wanted.runnable:
        await driver.new_session(replace(wanted, python=wanted.python or bench.recall("python") or ""))
        return
    elif bench.branch is None and (stored := bench.store.sessions()):
        bench.open(bench.store.open_session(stored[0].ref))
    elif bench.branch is None:
        await agents.open_example(window)
    if bench.branch and not wanted.target and (wanted.model or wanted.options or wanted.python):
        launch = bench.launch.with_model(wanted.model) if wanted.model else bench.launch
        await driver.use(
            replace(launch, options=launch.options | wanted.options, python=wanted.python or launch.python)
        )
    else:
        await driver.load()
