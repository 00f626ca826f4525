"""Find in the conversation."""

import asyncio

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame

from workbench.core.steps import Step, ToolStarted, message_of
from workbench.debugger.summaries import step_line
from workbench.store import Branch
from workbench.store.search import text_of
from workbench.ui import theme
from workbench.ui.chat.transcript import Transcript
from workbench.ui.navigator import Navigator
from workbench.ui.tasks import TaskRunner
from workbench.ui.widgets import IconButton, label, line_edit, row, timer


def _words(step: Step) -> str:
    if isinstance(step, ToolStarted):
        return ""
    if message := message_of(step):
        return f"{text_of(step)} {message.reasoning}"
    return getattr(step, "system", None) or getattr(step, "text", None) or step_line(step, 10_000)


class FindBar(QFrame):
    def __init__(self, navigator: Navigator, tasks: TaskRunner, transcript: Transcript) -> None:
        super().__init__()
        self.setProperty("look", "ruled")
        self._navigator, self._tasks, self._transcript = navigator, tasks, transcript
        self._searching: asyncio.Task[None] | None = None
        self._hit: int | None = None
        self.box, self.verdict = line_edit("Find in conversation", "Find in conversation"), label(tone="muted")
        typing = timer(self, 150, self._retype)
        self.box.textChanged.connect(lambda: typing.start())
        self.setLayout(
            row(
                self.box,
                self.verdict,
                IconButton("up", "Find previous", lambda: self.find_next(backwards=True)),
                IconButton("down", "Find next", self.find_next),
                IconButton("close", "Close find", self.dismiss),
                margins=(theme.M, theme.S, theme.M, theme.S),
                grow=self.box,
            )
        )
        navigator.opened.connect(lambda: setattr(self, "_hit", None))
        self.hide()

    def activate(self) -> None:
        self.show()
        self.box.setFocus()
        self.box.selectAll()

    def dismiss(self) -> None:
        self.box.clear()
        self.hide()
        self._transcript.setFocus()

    def _retype(self) -> None:
        self._hit = None
        self._transcript.found = self.box.text()
        self._transcript.arrange()
        self.verdict.clear()
        self.find_next()

    def find_next(self, *, backwards: bool = False) -> None:
        if self._searching:
            self._searching.cancel()
        if (branch := self._navigator.branch) and self.box.text():
            self._searching = self._tasks.spawn(self._search(branch, self.box.text().casefold(), backwards), "find")

    async def _search(self, branch: Branch, text: str, backwards: bool) -> None:
        """Read the branch a page at a time from the last hit, and then round from its other end."""
        end, here = branch.head, (0 if self._hit is None else self._hit)
        for first, last in [(1, here - 1), (here, end)] if backwards else [(here + 1, end), (1, here)]:
            for page in branch.pages(max(first, 1), last, backwards=backwards):
                if found := next((step for step in page if text in _words(step).casefold()), None):
                    self._show(found.number)
                    return
                self.verdict.setText("Searching…")
                await asyncio.sleep(0)
                if branch is not self._navigator.branch:
                    return
        self.verdict.setText("No matches")

    def _show(self, number: int) -> None:
        self._hit = number
        self.verdict.setText(f"step {number}")
        if number > self._navigator.cursor:
            self._navigator.go_to(None)
        source = self._transcript.source
        if source.neighbour(source.row_step(number) - 1, 1) != source.row_step(number):
            source.hidden.clear()
            source.forget()
        source.unfold(source.row_step(number))
        self._navigator.select(number, reveal=True)
        self._transcript.reveal_text(number)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.dismiss()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.find_next(backwards=bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))
        else:
            super().keyPressEvent(event)
