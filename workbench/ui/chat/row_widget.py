"""One row on screen. These are pooled: the transcript gives each another row as it scrolls."""

from PySide6.QtCore import QEvent, QObject, QRect, QRectF, Qt, QUrl, Signal
from PySide6.QtGui import QDesktopServices, QMouseEvent, QPainter, QPaintEvent, QTextCursor
from PySide6.QtWidgets import QWidget

from workbench.store.lineage import END
from workbench.ui import segments, theme
from workbench.ui.chat import markup
from workbench.ui.chat.rows import Row
from workbench.ui.segments import SegmentLabel, note

GUTTER, MARGIN = 52, 20
_HEAD = 20
_INDENT, _DEEPEST = 18, 8
_CARDS = {"user": ("blue_soft", "blue_soft"), "card": ("panel", "border"), "error": ("red_soft", "red_soft")}


class RowWidget(QWidget):
    """`acted` carries the row's step and the name of a link, "select" or "cursor"."""

    acted = Signal(object, str)

    def __init__(self, parent: QWidget) -> None:
        from workbench.ui.chat.row_body import RowBody

        super().__init__(parent)
        self.row = Row(-1)
        self.body = RowBody(self)
        self._head, self._meta = SegmentLabel(self), SegmentLabel(self)
        self._laid_out: tuple[Row, int, str] | None = None
        self._selected = self._at_cursor = False
        self._padding = (0, 0)
        self.body.anchorClicked.connect(lambda url: self._follow(url.toString()))
        self.body.viewport().installEventFilter(self)
        for label in (self._head, self._meta):
            label.linkActivated.connect(self._follow)

    def _follow(self, link: str) -> None:
        if link.startswith("wb:"):
            self.acted.emit(self.row.number, link.removeprefix("wb:"))
        elif markup.SAFE_LINK.match(link):
            QDesktopServices.openUrl(QUrl(link))

    @property
    def _left(self) -> int:
        return GUTTER + _INDENT * min(self.row.depth, _DEEPEST)

    def present(self, row: Row, width: int) -> int:
        """Show a row at a width, and return its height."""
        before, self._laid_out = self._laid_out, (row, width, theme.current())
        if before == self._laid_out:
            return self.height()
        self.row, html = row, row.html
        self._padding = (theme.M, 6) if row.look in _CARDS else (0, 0)
        inner = max(width - self._left - MARGIN - 2 * self._padding[0], 60)
        top = self._padding[1] + (theme.XS if row.head else 0)
        self._place_head(row, QRect(self._left + self._padding[0], top, inner, _HEAD))
        top += _HEAD + bool(html) * 2 if row.head else 0
        if html:
            tall = self.body.put(html, row.images, inner)
            self.body.setGeometry(self._left + self._padding[0], top, inner, tall)
            top += tall
        self.body.setVisible(bool(html))
        self.setAccessibleName(
            f"Step {row.number}: {segments.plain(row.head)}" if row.number != END else segments.plain(row.head)
        )
        self.resize(width, top + self._padding[1] + theme.XS)
        self.update()
        return self.height()

    def _place_head(self, row: Row, area: QRect) -> None:
        area.setRight(area.right() - sum(self._badge_width(text) + theme.XS + 2 for text, _ in row.badges))
        meta = min(segments.width_of(row.meta) + theme.XS, area.width() * 2 // 3)
        self._meta.setGeometry(area.right() - meta + 2, area.top(), meta, _HEAD)
        self._head.setGeometry(area.left(), area.top(), area.width() - meta - theme.S, _HEAD)
        for label, shown in ((self._head, row.head), (self._meta, row.meta)):
            label.show_segments(shown)
            label.setVisible(bool(shown))

    def mark(self, *, selected: bool, at_cursor: bool, found: str) -> None:
        if (selected, at_cursor) != (self._selected, self._at_cursor):
            self._selected, self._at_cursor = selected, at_cursor
            self.update()
        self.body.highlight(found)

    def deselect_text(self) -> None:
        self.body.moveCursor(QTextCursor.MoveOperation.Start)

    @staticmethod
    def _badge_width(text: str) -> int:
        return segments.width_of([note(text)]) + 2 * theme.S - 2

    def paintEvent(self, event: QPaintEvent) -> None:
        row = self.row
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for guide in range(GUTTER + _INDENT // 3, self._left, _INDENT):
                painter.fillRect(QRect(guide, 0, 1, self.height()), theme.color("border"))
            if row.look in _CARDS:
                fill, edge = _CARDS[row.look]
                painter.setBrush(theme.color(fill))
                painter.setPen(theme.color(edge))
                card = QRectF(self._left, theme.XS, self.width() - self._left - MARGIN, self.height() - 2 * theme.XS)
                painter.drawRoundedRect(card.adjusted(0.5, 0.5, -0.5, -0.5), theme.S, theme.S)
            if self._selected:
                painter.fillRect(QRect(0, theme.XS, 3, self.height() - 2 * theme.XS), theme.color("blue"))
            if row.head and row.numbered and row.number != END:
                self._paint_margins(painter, theme.XS + self._padding[1])

    def _paint_margins(self, painter: QPainter, top: int) -> None:
        number = f"{'▸ ' * (self._at_cursor and self.row.number < 10_000)}{self.row.number}"
        painter.setFont(theme.font(small=True))
        painter.setPen(theme.color("amber" if self._at_cursor else "blue" if self._selected else "muted"))
        painter.drawText(
            QRect(0, top, GUTTER - theme.S, _HEAD), Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, number
        )
        right = self.width() - MARGIN - self._padding[0]
        for text, tone in reversed(self.row.badges):
            pill = QRect(right - self._badge_width(text), top + 2, self._badge_width(text), _HEAD - 4)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.color("raised" if tone in ("muted", "amber", "red") else f"{tone}_soft"))
            painter.drawRoundedRect(pill, theme.S, theme.S)
            painter.setPen(theme.color(tone))
            painter.drawText(pill, Qt.AlignmentFlag.AlignCenter, text)
            right = pill.left() - theme.XS - 2

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point, left = event.position(), event.button() == Qt.MouseButton.LeftButton
        if self.row.number == END:
            return
        self.acted.emit(self.row.number, "cursor" if left and point.x() < GUTTER else "select")
        if left and self.row.folds and point.x() >= GUTTER and point.y() < _HEAD + 2 * theme.S:
            self.acted.emit(self.row.number, "fold")

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.MouseButtonPress:
            self.acted.emit(self.row.number, "select")
        return False
