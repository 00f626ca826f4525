"""Work that waits until the window is idle: erasing, indexing, and a full garbage collection, which can take 300 ms."""

import gc
from contextlib import suppress

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from workbench.core.errors import WorkbenchError
from workbench.debugger import upkeep
from workbench.store import Store
from workbench.ui.navigator import Navigator
from workbench.ui.tasks import TaskRunner
from workbench.ui.widgets import timer

_IDLE_MS = 10_000
# Young objects are collected as usual. These count such collections: a full one is worth it after the first number,
# and a window that is never idle gets one after the second.
_WORTH_IT, _AT_THE_LATEST = 10, 1000


def run_upkeep_when_idle(window: QWidget, navigator: Navigator, tasks: TaskRunner) -> QTimer:
    """Call this once the window is made. What exists by then lives as long as it does, and is never collected."""

    def run_upkeep() -> None:
        if gc.get_count()[2] >= _WORTH_IT:
            gc.collect()
        tasks.spawn_quietly(_catch_up(navigator.store), "upkeep")

    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], _AT_THE_LATEST)
    gc.enable()
    idle = timer(window, _IDLE_MS, run_upkeep)
    navigator.changed.connect(lambda: idle.start())
    return idle


async def _catch_up(store: Store) -> None:
    with suppress(WorkbenchError):  # The next search or delete meets the same fault, and reports it.
        await upkeep.catch_up(store)
