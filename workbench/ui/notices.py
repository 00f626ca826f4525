"""What the window tells the user: a notice above the composer, and a few words in the status bar."""

import logging
import traceback
from collections.abc import Callable, Sequence

from msgspec import Struct
from PySide6.QtCore import QObject, Signal

from workbench.core.errors import WorkbenchError
from workbench.core.keys.redactor import Redactor

Offer = tuple[str, Callable[[], object]]


class Notice(Struct, frozen=True):
    """A message above the composer. `offers` are the next steps; `topic` lets whoever posted it take it back.

    It is out of sight while `applies` is false, as when it is about a branch that is not the open one.
    """

    text: str
    details: str = ""
    offers: Sequence[Offer] = ()
    problem: bool = True
    topic: str = ""
    applies: Callable[[], bool] = lambda: True


class Notices(QObject):
    """The current notice and status message. `posted`: another notice, or none. `said`: another status message."""

    posted = Signal()
    said = Signal()

    def __init__(self, redactor: Redactor) -> None:
        super().__init__()
        self._redactor = redactor
        self.current: Notice | None = None
        self.status = ""

    def say(self, status: str) -> None:
        """Put a few words in the status bar."""
        self.status = status
        self.said.emit()

    def forget_status(self) -> None:
        """Clear the status message without a signal, when a redraw is coming anyway."""
        self.status = ""

    def post(self, notice: Notice | None) -> None:
        if notice != self.current:
            self.current = notice
            self.posted.emit()

    def withdraw(self, topic: str = "") -> None:
        """Take back the notice on a topic; with none, the complaint about whatever was last tried."""
        if self.current and self.current.topic == topic and (topic or self.current.problem):
            self.post(None)

    def fail(
        self, error: BaseException, *offers: Offer, topic: str = "", applies: Callable[[], bool] = lambda: True
    ) -> None:
        mask = self._redactor.mask
        if isinstance(error, WorkbenchError):
            self.post(Notice(mask(str(error)), mask(error.traceback), offers, topic=topic, applies=applies))
        else:
            details = mask("".join(traceback.format_exception(error)))
            logging.getLogger("workbench").error("%s", details)
            self.post(Notice(mask(f"Workbench hit a bug: {type(error).__name__}: {error}"), details))
