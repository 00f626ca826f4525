"""A full garbage collection takes 300 ms with a long conversation loaded, so it waits until the window is idle."""

import gc

from PySide6.QtCore import QTimer

from workbench.ui.widgets import timer
from workbench.ui.window import MainWindow

_IDLE_MS = 10_000
# Young objects are collected as usual. A window that is never idle gets a full collection after this many of those.
_AT_THE_LATEST = 1000


def collect_when_idle(window: MainWindow) -> QTimer:
    """Call this once the window is made. What exists by then lives as long as it does, and is never looked at again."""
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], _AT_THE_LATEST)
    gc.enable()
    idle = timer(window, _IDLE_MS, gc.collect)
    window.bench.changed.connect(lambda: idle.start())
    return idle
