"""Starting the window. Qt is imported here, where a machine without it or without a display gets a clear message."""

import gc
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from workbench.core.errors import InputError
from workbench.store import Store
from workbench.ui.opening import Opening

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

QT_PACKAGES = "libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon0 fonts-dejavu-core"
X11_PACKAGES = (
    "libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-render-util0 libxcb-shape0"
)


def require_qt() -> None:
    try:
        import PySide6.QtWidgets  # noqa: F401
    except ImportError as error:
        advice = f"on Debian or Ubuntu: sudo apt install {QT_PACKAGES} {X11_PACKAGES}"
        raise InputError(f"Qt cannot start: {error}; {advice}") from error


def _application() -> "QApplication":
    """Qt aborts when it cannot reach a display; say why in one line instead."""
    from PySide6.QtCore import QMessageLogContext, QtMsgType, qInstallMessageHandler
    from PySide6.QtWidgets import QApplication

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


def start(open_store: Callable[[], Store], opening: Opening) -> int:
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform not in ("win32", "darwin") and not any(map(os.environ.get, displays)):
        raise InputError("There is no display (DISPLAY is not set); run this on a desktop, or use `workbench run`")
    gc.disable()  # Until the window is made: starting makes many objects and little garbage.
    require_qt()
    from workbench.ui.app import run

    return run(open_store(), opening, _application())
