"""One line of styled text. Spans are always plain text, so nothing in a conversation can become markup."""

import functools
import html
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from msgspec import UNSET
from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QFont, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QWidget

from workbench.debugger.summaries import brief
from workbench.ui import theme

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069]")
_JSON_TOKEN = re.compile(r'("(?>(?:[^"\\\n]++|\\.)*)"?)(\s*:)?|(?<![\w.])(-?\d[\d.eE+-]*|true|false|null)\b')


class Span(NamedTuple):
    text: str
    color: str = "text"
    mono: bool = False
    bold: bool = False
    small: bool = False
    strike: bool = False
    link: str = ""

    @property
    def font(self) -> QFont:
        return theme.font(mono=self.mono, bold=self.bold, small=self.small, strike=self.strike)


Spans: TypeAlias = Sequence[Span]


def note(text: str, color: str = "muted", link: str = "") -> Span:
    return Span(text, color, small=True, link=link)


def code(text: str, color: str = "text") -> Span:
    return Span(text, color, mono=True)


def value_span(value: Any, width: int = 60) -> Span:
    tone = (
        "green" if isinstance(value, str) else "muted" if value is UNSET or isinstance(value, dict | list) else "blue"
    )
    return code(brief(value, width), tone)


def json_tokens(text: str) -> Iterator[tuple[int, int, str]]:
    """Where the strings and literals of JSON text are, and their colours."""
    for match in _JSON_TOKEN.finditer(text):
        if match[3]:
            yield *match.span(3), "blue"
        elif not match[2]:
            yield *match.span(1), "green"


def json_spans(text: str) -> list[Span]:
    spans, done = [], 0
    for start, end, tone in json_tokens(text):
        spans += [code(text[done:start]), code(text[start:end], tone)]
        done = end
    return [*spans, code(text[done:])]


def printable(text: str) -> str:
    """Control characters as their visible symbols; those that reorder text are spelled out."""
    return _UNPRINTABLE.sub(
        lambda match: chr(0x2400 + ord(match[0])) if match[0] < " " else f"\\u{ord(match[0]):04x}",
        text.replace("\r\n", "\n"),
    )


def escape(text: str) -> str:
    return html.escape(printable(text))


def tooltip(text: str) -> str:
    return f"<p style='white-space: pre-wrap'>{escape(text[:1000])}</p>" if text else ""


def plain(spans: Spans) -> str:
    return "".join(span.text for span in spans)


def to_html(spans: Spans) -> str:
    colors = theme.tokens(theme.current())
    pieces = []
    for span in spans:
        font = span.font
        style = (
            f"color:{colors[span.color]};font-family:'{font.family()}';font-size:{font.pixelSize()}px;white-space:pre-wrap;"
            f"font-weight:{600 if span.bold else 400};text-decoration:{'line-through' if span.strike else 'none'}"
        )
        tag, target = ("a", f' href="wb:{span.link}"') if span.link else ("span", "")
        pieces.append(f'<{tag}{target} style="{style}">{escape(span.text)}</{tag}>')
    return "".join(pieces)


@functools.lru_cache(maxsize=4096)
def _measured(text: str, font: tuple[bool, bool, bool]) -> tuple[str, int]:
    line = printable(text).replace("\n", " ").replace("\t", " ")
    return line, theme.metrics(*font).horizontalAdvance(line)


def _on_one_line(span: Span) -> tuple[str, int]:
    """A span's text as it is drawn, and its width."""
    return _measured(span.text[:400], (span.mono, span.bold, span.small))


def width_of(spans: Spans) -> int:
    return sum(_on_one_line(span)[1] for span in spans)


def _fit(spans: Spans, width: int) -> Iterator[tuple[Span, str, int]]:
    """The spans that fit, each with its text and its width. The last one's text may be elided."""
    for span in spans:
        text, needed = _on_one_line(span)
        if needed > width:
            metrics = theme.metrics(span.mono, span.bold, span.small)
            yield span, metrics.elidedText(text, Qt.TextElideMode.ElideRight, width), width
            return
        yield span, text, needed
        width -= needed


def paint(painter: QPainter, area: QRect, left: Spans, right: Spans = ()) -> None:
    """Draw spans from the left, and others against the right edge, on one baseline."""
    metrics = theme.metrics()
    baseline = area.top() + (area.height() + metrics.ascent() - metrics.descent()) // 2
    reserved = min(width_of(right), area.width() * 3 // 5)
    room = area.width() - reserved - (theme.S if right else 0)
    for spans, x, width in ((left, area.left(), room), (right, area.right() + 1 - reserved, reserved)):
        for span, text, taken in _fit(spans, width):
            painter.setFont(span.font)
            painter.setPen(theme.color(span.color))
            painter.drawText(x, baseline, text)
            x += taken


class SpanLabel(QLabel):
    """A line of spans that elides itself. A span's link comes out of `linkActivated` as "wb:" and its name.

    The spans are painted: as rich text, each label would parse and lay out a document of its own.
    """

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.spans: Spans = ()
        self._pressed = ""

    def show_spans(self, spans: Spans) -> None:
        if list(spans) != list(self.spans):
            resized, self.spans = width_of(spans) != width_of(self.spans), spans
            self.setAccessibleName(plain(spans))
            self.setMouseTracking(any(span.link for span in spans))
            self.unsetCursor()
            self.update()
            if resized:
                self.updateGeometry()

    def sizeHint(self) -> QSize:
        return QSize(width_of(self.spans) + theme.XS, 20)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, 20)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint(painter, self.rect(), self.spans)

    def _link_at(self, event: QMouseEvent) -> str:
        x = event.position().x()
        for span, _, width in _fit(self.spans, self.width()):
            if (x := x - width) < 0:
                return span.link if self.rect().contains(event.position().toPoint()) else ""
        return ""

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.setCursor(Qt.CursorShape.PointingHandCursor if self._link_at(event) else Qt.CursorShape.ArrowCursor)
        event.ignore()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = self._link_at(event) if event.button() == Qt.MouseButton.LeftButton else ""
        event.setAccepted(bool(self._pressed))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        link, self._pressed = self._pressed, ""
        event.setAccepted(bool(link))
        if link and link == self._link_at(event):
            self.linkActivated.emit(f"wb:{link}")
