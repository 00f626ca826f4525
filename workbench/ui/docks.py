"""The docks: their title bars, their first places, and remembering where the user put them."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct
from PySide6.QtCore import QByteArray, QSize, Qt
from PySide6.QtWidgets import QDockWidget, QMainWindow, QStackedWidget, QTabBar, QWidget

from workbench.ui import theme
from workbench.ui.widgets import frame, label, row

Area = Qt.DockWidgetArea
_FRAME = QSize(8, 40)
"""Room for the title bar and borders, whose size is not known until the window is shown."""


class _Place(Struct, frozen=True):
    dock: QDockWidget
    area: Area
    share: int


class Docks:
    def __init__(self, window: QMainWindow) -> None:
        self._window = window
        self.all: dict[str, _Place] = {}
        self._fronts: dict[QWidget, Callable[[], None]] = {}

    def add(self, name: str, area: Area, share: int, content: QWidget, title: QWidget) -> None:
        """`share` is the dock's part of its area's height. It is dragged by its title."""
        dock = QDockWidget(name, self._window)
        dock.setObjectName(f"{name} dock")
        dock.setWidget(content)
        dock.setTitleBarWidget(title)
        self.all[name] = _Place(dock, area, share)
        self._window.addDockWidget(area, dock)

    def add_titled(self, name: str, area: Area, share: int, content: QWidget, *extras: QWidget) -> None:
        heading = label(name.upper(), "heading")
        heading.setMinimumHeight(24)
        self.add(
            name, area, share, content, frame(row(heading, None, *extras, margins=(theme.M, 6, theme.S, theme.XS)))
        )

    def add_tabbed(self, name: str, area: Area, share: int, pages: dict[str, QWidget], *extras: QWidget) -> None:
        tabs, stack = QTabBar(drawBase=False, expanding=False, usesScrollButtons=False), QStackedWidget()
        tabs.setAccessibleName(f"{name} tabs")
        for place, (title, page) in enumerate(pages.items()):
            tabs.addTab(title)
            stack.addWidget(page)
            self._fronts[page] = partial(tabs.setCurrentIndex, place)
        tabs.currentChanged.connect(stack.setCurrentIndex)
        self.add(name, area, share, stack, frame(row(tabs, None, *extras, margins=(theme.M, 0, theme.M, 0)), "ruled"))

    def is_shown(self, name: str) -> bool:
        return not self.all[name].dock.isHidden()

    def toggle(self, name: str) -> None:
        self.all[name].dock.setVisible(not self.is_shown(name))

    def bring(self, widget: QWidget) -> None:
        """Show a widget, wherever it is docked or tabbed, and give it the keyboard."""
        for place in self.all.values():
            if place.dock.isAncestorOf(widget):
                place.dock.show()
                place.dock.raise_()
        for page, to_front in self._fronts.items():
            if page is widget or page.isAncestorOf(widget):
                to_front()
        widget.activateWindow()
        widget.setFocus(Qt.FocusReason.ShortcutFocusReason)

    def reset(self) -> None:
        for place in self.all.values():
            if place.dock.isFloating():
                place.dock.setFloating(False)
            self._window.removeDockWidget(place.dock)
            self._window.addDockWidget(place.area, place.dock)
            place.dock.show()
        sides = [place for place in self.all.values() if place.share]
        scale = min(self._window.width() / 1280, 1)
        widths = [round(scale * (236 if place.area == Area.LeftDockWidgetArea else 390)) for place in sides]
        heights = [place.share * self._window.height() // 115 for place in sides]
        self._window.resizeDocks([place.dock for place in sides], widths, Qt.Orientation.Horizontal)
        self._window.resizeDocks([place.dock for place in sides], heights, Qt.Orientation.Vertical)

    def saved(self) -> list[str]:
        return [
            bytes(part.toBase64().data()).decode() for part in (self._window.saveGeometry(), self._window.saveState())
        ]

    def restore(self, saved: list[str] | None) -> None:
        geometry, state = (QByteArray.fromBase64(part.encode()) for part in saved or ("", ""))
        if not self._window.restoreGeometry(geometry):
            self._window.resize((self._window.screen().availableSize() - _FRAME).boundedTo(self._window.size()))
        if not self._window.restoreState(state):
            self.reset()
