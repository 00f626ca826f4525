"""Two branches side by side."""

from collections.abc import Iterator
from itertools import groupby

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QDialog, QStyledItemDelegate, QStyleOptionViewItem, QTextEdit, QWidget

from workbench.core.errors import InputError
from workbench.core.paths import format_path
from workbench.debugger.compare import Comparison, Row, Side
from workbench.debugger.summaries import duration, plural, total_cost
from workbench.store import Branch, Store
from workbench.ui import segments, theme
from workbench.ui.chat.fragments import change_segments
from workbench.ui.dialogs.form import Form
from workbench.ui.lines import Index, Line, LinesModel, LinesView, paint_selection
from workbench.ui.navigator import Navigator
from workbench.ui.segments import Segment, SegmentLabel, code, note
from workbench.ui.tasks import TaskRunner
from workbench.ui.widgets import column, frame, label, line_edit, row

_CONTEXT = 3
_LEAD = 40
_SIDES = (("removed", "red"), ("added", "green"))


async def ask_other(parent: QWidget, store: Store, branch: Branch) -> str | None:
    """The ref to compare with: this branch's parent first, then its other branches, then other sessions."""
    form = Form(parent, "Compare with", "Compare")
    box = form.add("", line_edit("Filter", "Filter"))
    choices = form.add("", LinesView("Branches and sessions", "There is nothing else to compare with."))
    choices.setMinimumHeight(280)
    above = forked_from.ref if (forked_from := branch.parent) else ""
    branches = sorted(
        (each for each in branch.session.branches() if each.ref != branch.ref), key=lambda b: b.ref != above
    )
    known = [(each.ref, each.name, f"this session · {plural(each.head, 'step')}") for each in branches]
    known += [
        (i.ref, i.title or "Untitled", i.agent or i.format) for i in store.sessions() if i.ref != branch.session.ref
    ]

    def narrow() -> None:
        kept = (each for each in known if box.text().casefold() in f"{each[0]} {each[1]}".casefold())
        choices.lines.show(Line(ref, [Segment(name)], [note(about)]) for ref, name, about in kept)
        choices.select_first()
        form.check(quietly=True)

    def answer() -> str:
        if choices.current_key is None:
            raise InputError("Choose a branch or a session")
        return str(choices.current_key)

    box.textChanged.connect(narrow)
    choices.activated.connect(form.accept)
    narrow()
    return await form.ask(answer)


def _words(entry: Row, side: int, *, whole: bool = False) -> list[Segment]:
    """One side's text, with the words that only it has marked."""
    own, tone = _SIDES[side]
    if not entry.words:
        return [Segment((entry.left, entry.right)[side], "muted" if entry.status == "same" else tone)]
    words = [
        Segment(text, tone, bold=True) if mark == own else Segment(text)
        for mark, text in entry.words
        if mark in (own, "same")
    ]
    if not whole and words and not words[0].bold and len(words[0].text) > 2 * _LEAD:
        words[0] = Segment(f"…{words[0].text[-_LEAD:]}")
    return words


def _cell(entry: Row, side: int) -> list[Segment]:
    number = (entry.a, entry.b)[side]
    return [] if number is None else [note(f"{number}  {entry.kind.replace('_', ' ')}   "), *_words(entry, side)]


class _Halves(QStyledItemDelegate):
    """Draws a line's `left` and `right` in two equal columns."""

    def __init__(self, model: LinesModel, rows: list[Row]) -> None:
        super().__init__(model)
        self._model, self._rows = model, rows

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(0, 24)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        line, half = self._model.lines[index.row()], option.rect.width() // 2
        cells = [
            QRect(option.rect.left() + side * half, option.rect.top(), half, option.rect.height()) for side in (0, 1)
        ]
        differs = isinstance(line.key, int) and self._rows[line.key].status != "same"
        for cell, shown, (_, tone) in zip(cells, (line.left, line.right), _SIDES, strict=True):
            if differs and shown:
                painter.fillRect(cell, theme.color(f"{tone}_soft"))
        paint_selection(painter, option)
        for cell, shown in zip(cells, (line.left, line.right), strict=True):
            segments.paint(painter, cell.adjusted(theme.M, 0, -theme.M, 0), shown)
        painter.fillRect(half, option.rect.top(), 1, option.rect.height(), theme.color("border"))


def _heading(side: Side) -> QWidget:
    totals, name, figures = side.totals, SegmentLabel(), SegmentLabel()
    tokens = f"{totals.input_tokens:,} → {totals.output_tokens:,} tokens" if totals.measured else ""
    name.show_segments([Segment(side.name, bold=True), Segment(f"  {side.title}", "muted")])
    parts = [tokens, f"cost {total_cost(totals)}", duration(totals.seconds) if totals.seconds else "", *side.models]
    figures.show_segments([note(" · ".join(filter(None, parts)))])
    return frame(column(name, figures, margins=(theme.M, theme.S, theme.M, theme.S), spacing=0), "ruled")


def _pair(left: QWidget, right: QWidget) -> QWidget:
    halves = row(spacing=0)
    for each in (left, right):
        halves.addWidget(each, 1)
        each.setSizePolicy(each.sizePolicy().Policy.Ignored, each.sizePolicy().verticalPolicy())
    return frame(halves)


class CompareWindow(QDialog):
    """A line's key is a row's place, or for a fold of equal rows, a tuple with the first one's."""

    def __init__(self, parent: QWidget, navigator: Navigator, tasks: TaskRunner, comparison: Comparison) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Compare")
        self.resize(QSize(1180, 720).boundedTo(parent.size()))
        self._navigator, self._tasks, self.comparison = navigator, tasks, comparison
        self._unfolded: set[int] = set()
        self.verdict = SegmentLabel()
        self.steps = LinesView("Aligned steps")
        self.steps.setItemDelegate(_Halves(self.steps.lines, comparison.rows))
        self.details = [QTextEdit(readOnly=True, tabChangesFocus=True) for _ in _SIDES]
        for pane, name in zip(self.details, ("Left step", "Right step"), strict=True):
            pane.setAccessibleName(name)
            pane.setObjectName("pane")
        self.state = LinesView("State difference", "The last states are equal.")
        self.state.lines.show(
            Line(change.path, [code(f"{format_path(change.path)}  "), *change_segments(change)])
            for change in comparison.state
        )
        for each in (*self.details, self.state):
            each.setFixedHeight(104)
        edges = (theme.M, theme.S, theme.M, theme.XS)
        self.setLayout(
            column(
                _pair(_heading(comparison.a), _heading(comparison.b)),
                row(self.verdict, margins=edges),
                self.steps,
                _pair(*self.details),
                row(label("LAST STATE, LEFT → RIGHT", "heading"), margins=edges),
                self.state,
                spacing=0,
                grow=self.steps,
            )
        )
        self.steps.on_chosen(self._unfold)
        self.steps.activated.connect(self._open_step)
        self.steps.selectionModel().currentChanged.connect(self._show_details)
        self._present()

    def _present(self) -> None:
        comparison = self.comparison
        self.steps.lines.show(self._lines())
        if first := comparison.first_difference:
            a, b = first.excerpts()
            where = [Segment(f"First difference at step {first.step}  ", "amber", bold=True), code(f"{first.path}  ")]
            self.verdict.show_segments([*where, code(a, "red"), code(" → ", "muted"), code(b, "green")])
        else:
            self.verdict.show_segments([Segment("No difference", "green", bold=True)])
        self.steps.select_key(comparison.first_row)

    def _lines(self) -> Iterator[Line]:
        rows = self.comparison.rows
        for same, run in groupby(range(len(rows)), key=lambda place: rows[place].status == "same"):
            places = list(run)
            hidden = places[_CONTEXT:-_CONTEXT] if same and len(places) > 3 * _CONTEXT else []
            if hidden and hidden[0] not in self._unfolded:
                fold = [Segment(f"▸ {plural(len(hidden), 'step')} the same", "blue")]
                yield from map(self._line, places[:_CONTEXT])
                yield Line(("fold", hidden[0]), fold, fold)
                places = places[-_CONTEXT:]
            yield from map(self._line, places)

    def _line(self, place: int) -> Line:
        entry = self.comparison.rows[place]
        return Line(place, _cell(entry, 0), _cell(entry, 1), tip="Double-click to open this step")

    def _unfold(self, key: int | tuple[str, int]) -> None:
        if isinstance(key, tuple):
            self._unfolded.add(key[1])
            self.steps.lines.show(self._lines())

    def _show_details(self) -> None:
        place = self.steps.current_key
        for side, pane in enumerate(self.details):
            pane.setHtml(
                segments.to_html(_words(self.comparison.rows[place], side, whole=True))
                if isinstance(place, int)
                else ""
            )

    def _open_step(self) -> None:
        if isinstance(place := self.steps.current_key, int):
            entry, navigator = self.comparison.rows[place], self._navigator
            side, number = (self.comparison.a, entry.a) if entry.b is None else (self.comparison.b, entry.b)
            self._tasks.attempt(lambda: navigator.open_ref(side.ref, number))
