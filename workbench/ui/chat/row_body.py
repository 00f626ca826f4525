"""The text of a row, under its heading."""

import base64
import binascii
import math
from typing import Any

from PySide6.QtCore import QBuffer, QByteArray, QSize, Qt, QUrl
from PySide6.QtGui import QImage, QImageReader, QTextCursor, QTextFormat, QTextOption, QWheelEvent
from PySide6.QtWidgets import QTextBrowser, QTextEdit, QWidget

from workbench.ui import segments, theme
from workbench.ui.chat import markup

_LARGEST_IMAGE = QSize(420, 280)


def _decode_image(url: str) -> QImage:
    try:
        data = QBuffer()
        data.setData(QByteArray(base64.b64decode(url.partition(",")[2])))
    except (binascii.Error, ValueError):
        return QImage()
    reader = QImageReader(data, url[len("data:image/") : url.index(";")].encode())
    reader.setAutoDetectImageFormat(False)
    if (size := reader.size()).width() > _LARGEST_IMAGE.width() or size.height() > _LARGEST_IMAGE.height():
        reader.setScaledSize(size.scaled(_LARGEST_IMAGE, Qt.AspectRatioMode.KeepAspectRatio))
    return reader.read()


class RowBody(QTextBrowser):
    """Selectable text that loads nothing but the row's own images."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._images: list[str] = []
        self._html = self._scheme = self._highlighted = ""
        self.setProperty("flat", True)
        self.setOpenLinks(False)
        self.setFont(theme.font())
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # The transcript keeps the keyboard, for its commands.
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.setLineWrapMode(QTextEdit.LineWrapMode.FixedPixelWidth)
        self.document().setDocumentMargin(0)
        self.document().setIndentWidth(22)
        self.document().setUndoRedoEnabled(False)
        self.highlighted.connect(
            lambda url: self.setToolTip("" if url.scheme() == "wb" else segments.tooltip(url.toString()))
        )

    def put(self, html: str, images: list[str], width: int) -> int:
        """Show rich text at a width, and return its height. It is laid out once, and only if something differs."""
        document = self.document()
        if self._scheme != theme.current():
            self._scheme, self._html = theme.current(), ""
            document.setDefaultStyleSheet(markup.style_sheet())
        if stale := (html, images) != (self._html, self._images):
            self.highlight("")
            document.clear()
        if width != self.lineWrapColumnOrWidth():
            self.setLineWrapColumnOrWidth(width)
        if stale:
            self._html, self._images = html, images
            self.setHtml(html)
            self._close_up()
        if width != document.textWidth():
            document.setTextWidth(width)
        return math.ceil(document.size().height())

    def _close_up(self) -> None:
        """Qt puts an empty line after a closing table."""
        end = QTextCursor(self.document().lastBlock())
        if not end.block().text():
            closing = end.blockFormat()
            closing.setLineHeight(0, 2)
            closing.clearProperty(QTextFormat.Property.BlockBottomMargin)
            end.setBlockFormat(closing)

    def highlight(self, text: str) -> None:
        if text == self._highlighted:
            return
        self._highlighted = text
        matches: list[QTextEdit.ExtraSelection] = []
        cursor = QTextCursor(self.document())
        while text and len(matches) < 100 and not (cursor := self.document().find(text, cursor)).isNull():
            matches.append(match := QTextEdit.ExtraSelection())
            match.cursor = cursor
            match.format.setBackground(theme.color("accent"))
            match.format.setForeground(theme.color("on_accent"))
        self.setExtraSelections(matches)

    def loadResource(self, kind: int, name: QUrl | str) -> Any:
        scheme, _, place = QUrl(name).toString().partition(":")
        own = scheme == "image" and place.isdigit() and int(place) < len(self._images)
        image = _decode_image(self._images[int(place)]) if own else QImage()
        if image.isNull():  # With nothing returned, Qt would look for a file of that name.
            image = QImage(1, 1, QImage.Format.Format_ARGB32)
            image.fill(0)
        return image

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()
