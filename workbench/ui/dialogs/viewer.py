"""The whole of a long text, to read, search and copy."""

import re
from bisect import bisect_right

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QGuiApplication, QTextCursor
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QWidget

from workbench.ui import theme
from workbench.ui.widgets import TextEdit, button, column, label, line_edit, row, window_title

_LINE = r"[^\n\r\u2028\u2029]{0,%d}(?:\r\n|[\n\r\u2028\u2029])?"
_LONGEST_WRAPPED = 200_000
_LINES_AT_ONCE = 1500


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


class Viewer(QDialog):
    """Long lines are split for display and added a batch at a time, since Qt stalls on one line of megabytes."""

    def __init__(self, parent: QWidget, title: str, text: str, *, line: int = 0) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(window_title(title))
        self.resize(900, 640)
        wrapped = len(text) < _LONGEST_WRAPPED
        self._text, self._pieces = text, re.finditer(_LINE % (10_000 if wrapped else 100), text)
        self._starts: list[int] = []
        self._hit = -1
        self.page = TextEdit(title, json=len(text) < 40_000 and text[:1] in ("{", "["), mono=True)
        self.page.setReadOnly(True)
        self.page.setUndoRedoEnabled(False)
        self.page.setLineWrapMode(
            QPlainTextEdit.LineWrapMode.WidgetWidth if wrapped else QPlainTextEdit.LineWrapMode.NoWrap
        )
        self.box, self.verdict = line_edit("Find", "Find"), label(f"{len(text):,} characters", "muted")
        self.box.returnPressed.connect(self.find_next)
        copy = button("Copy all", lambda: QGuiApplication.clipboard().setText(text))
        self.setLayout(column(row(self.box, self.verdict, copy, grow=self.box), self.page, margins=theme.M))
        self._filler = QTimer(self, interval=0)
        self._filler.timeout.connect(self._fill)
        self._filler.start()
        self._fill()
        self.page.moveCursor(QTextCursor.MoveOperation.Start)
        if line:
            lines = text.splitlines(keepends=True)
            start = sum(map(len, lines[: line - 1]))
            self._select(start, start + len("".join(lines[line - 1 : line]).rstrip()))

    def _fill(self) -> bool:
        batch = [match for _, match in zip(range(_LINES_AT_ONCE), self._pieces, strict=False) if match[0]]
        if not batch:
            self._filler.stop()
            return False
        end = QTextCursor(self.page.document())
        end.movePosition(QTextCursor.MoveOperation.End)
        end.insertText(
            ("\n" if self._starts else "") + "\n".join(match[0].rstrip("\r\n\u2028\u2029") for match in batch)
        )
        self._starts += [match.start() for match in batch]
        return True

    def find_next(self) -> None:
        pattern = re.compile(re.escape(self.box.text()), re.IGNORECASE)
        match = pattern.search(self._text, self._hit + 1) or pattern.search(self._text)
        self.verdict.setText(f"at character {match.start() + 1:,}" if match else "No matches")
        if match and match[0]:
            self._hit = match.start()
            self._select(*match.span())

    def _select(self, start: int, stop: int) -> None:
        while (not self._starts or self._starts[-1] < stop) and self._fill():
            pass
        cursor = self.page.textCursor()
        for offset, mode in ((start, QTextCursor.MoveMode.MoveAnchor), (stop, QTextCursor.MoveMode.KeepAnchor)):
            if self._starts:
                place = bisect_right(self._starts, offset) - 1
                block = self.page.document().findBlockByNumber(place)
                cursor.setPosition(
                    block.position() + min(_units(self._text[self._starts[place] : offset]), block.length() - 1), mode
                )
        self.page.setTextCursor(cursor)
        self.page.centerCursor()
