"""Noticing writes to the database, which another process makes without telling this one."""

from contextlib import suppress

from PySide6.QtCore import QObject, QTimer, Signal

from workbench.core.errors import StoreError
from workbench.ui.navigator import Navigator

_POLL_MS = 300


class StoreWatcher(QObject):
    """Polls the database. `written`: it has changed, so sessions, branches, notes or breakpoints may differ."""

    written = Signal()

    def __init__(self, navigator: Navigator) -> None:
        super().__init__()
        self._navigator = navigator
        self._version: tuple[int, int] | None = None
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self.poll)
        self._timer.start()

    def poll(self) -> None:
        """Take in what this or another process has written."""
        navigator = self._navigator
        with suppress(StoreError):
            if navigator.held_elsewhere and navigator.branch:
                navigator.branch.writer.recover()
            version = navigator.store.version
            if version != self._version or navigator.held_elsewhere:
                self._version = version
                navigator.refresh()
                self.written.emit()
            elif navigator.activity:
                navigator.refresh()

    def close(self) -> None:
        self._timer.stop()
        self.blockSignals(True)
