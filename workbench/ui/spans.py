"""One line of styled text. Spans are always plain text, so nothing in a conversation can become markup."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from msgspec import UNSET
from PySide6.QtCore import QEvent, QRect, QSize, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QResizeEvent
from PySide6.QtWidgets import QLabel, QWidget

from workbench.debugger.summaries import brief
from workbench.ui import theme

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069]")
_JSON_TOKEN = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)(\s*:)?|(?<![\w.])(-?\d[\d.eE+-]*|true|false|null)\b')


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


def _one_line(span: Span) -> str:
    return printable(span.text[:400]).replace("\n", " ").replace("\t", " ")


def width_of(spans: Spans) -> int:
    return sum(QFontMetrics(span.font).horizontalAdvance(_one_line(span)) for span in spans)


def fit(spans: Spans, width: int) -> Iterator[tuple[Span, int]]:
    """The spans that fit, the last one elided, each with its width."""
    for span in spans:
        metrics, text = QFontMetrics(span.font), _one_line(span)
        if (needed := metrics.horizontalAdvance(text)) > width:
            yield span._replace(text=metrics.elidedText(text, Qt.TextElideMode.ElideRight, width)), width
            return
        yield span._replace(text=text), needed
        width -= needed


def paint(painter: QPainter, area: QRect, left: Spans, right: Spans = ()) -> None:
    """Draw spans from the left, and others against the right edge, on one baseline."""
    metrics = QFontMetrics(theme.font())
    baseline = area.top() + (area.height() + metrics.ascent() - metrics.descent()) // 2
    reserved = min(width_of(right), area.width() * 3 // 5)
    room = area.width() - reserved - (theme.S if right else 0)
    for spans, x, width in ((left, area.left(), room), (right, area.right() + 1 - reserved, reserved)):
        for span, taken in fit(spans, width):
            painter.setFont(span.font)
            painter.setPen(theme.color(span.color))
            painter.drawText(x, baseline, span.text)
            x += taken


class SpanLabel(QLabel):
    """A line of spans that elides itself. A span's link comes out of `linkActivated` as "wb:" and its name."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.spans: Spans = ()
        self.setTextFormat(Qt.TextFormat.RichText)

    def show_spans(self, spans: Spans) -> None:
        if list(spans) != list(self.spans):
            self.spans = spans
            self.setAccessibleName(plain(spans))
            self._render()
            self.updateGeometry()

    def _render(self) -> None:
        self.setText(to_html([span for span, _ in fit(self.spans, self.width() - 2)]).replace("pre-wrap", "pre"))

    def sizeHint(self) -> QSize:
        return QSize(width_of(self.spans) + theme.XS, 20)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, 20)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if event.size().width() != event.oldSize().width():
            self._render()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._render()
        super().changeEvent(event)
