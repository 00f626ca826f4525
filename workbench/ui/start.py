"""Starting the window. Qt is imported here, where a machine without it or without a display gets a clear message."""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from workbench.agent.launch import Launch
from workbench.core.errors import InputError
from workbench.store import Store

QT_PACKAGES = "libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon0 fonts-dejavu-core"
X11_PACKAGES = (
    "libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-render-util0 libxcb-shape0"
)


class Opening(Struct, frozen=True, kw_only=True):
    """What the command line asked to see. `launch` may hold only a model or an interpreter, to use with the rest."""

    launch: Launch = Launch()
    ref: str = ""
    files: Sequence[Path] = ()
    debug_port: int = 0


def require_qt() -> None:
    try:
        import PySide6.QtWidgets  # noqa: F401
    except ImportError as error:
        advice = f"on Debian or Ubuntu: sudo apt install {QT_PACKAGES} {X11_PACKAGES}"
        raise InputError(f"Qt cannot start: {error}; {advice}") from error


def start(open_store: Callable[[], Store], opening: Opening) -> int:
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform not in ("win32", "darwin") and not any(map(os.environ.get, displays)):
        raise InputError("There is no display (DISPLAY is not set); run this on a desktop, or use `workbench run`")
    gc.disable()  # Until the window is made: starting makes many objects and little garbage.
    require_qt()
    from workbench.ui.app import run

    return run(open_store(), opening)
