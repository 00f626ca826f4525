"""The open agent's breakpoints."""

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent

from workbench.debugger.breakpoints import TITLES, Breakpoint, Breakpoints
from workbench.ui.bench import Bench
from workbench.ui.lines import Line, LinesView
from workbench.ui.spans import Span, code

_DOT_WIDTH = 28


def _line(place: int, point: Breakpoint) -> Line:
    tone = "text" if point.enabled else "muted"
    dot = Span("● ", "red") if point.enabled else Span("○ ", "muted")
    words = (
        [Span(f"{TITLES[point.when]} ", tone), code(point.subject, tone)]
        if point.subject
        else [Span(point.title, tone)]
    )
    below = [Span("    "), code(point.condition, "muted")] if point.condition else []
    return Line(
        place, [dot, *words], below=below, tip=f"{point.title}\n{point.condition}\nClick the dot to turn it on or off."
    )


class BreakpointsPanel(LinesView):
    def __init__(self, bench: Bench) -> None:
        super().__init__("Breakpoints", "None yet. Press + here, or F9 on a tool call or a state value.")
        self.setObjectName("breakpoints")
        self._bench = bench
        bench.opened.connect(self.refresh)
        bench.annotated.connect(self.refresh)

    @property
    def breakpoints(self) -> Breakpoints | None:
        return self._bench.debugger.breakpoints(self._bench.branch) if self._bench.branch else None

    @property
    def current(self) -> Breakpoint | None:
        points, place = self.breakpoints, self.current_key
        return points.all[place] if points and place is not None and place < len(points.all) else None

    def refresh(self) -> None:
        self.lines.show(_line(*each) for each in enumerate(self.breakpoints.all if self.breakpoints else ()))

    def put(self, old: Breakpoint | None, new: Breakpoint | None) -> None:
        """Add, change or remove one."""
        if points := self.breakpoints:
            changed = [new if point == old else point for point in points.all] if old else [*points.all, new]
            points.set(point for point in changed if point)
            self._bench.poll()

    def toggle(self) -> None:
        if point := self.current:
            self.put(point, replace(point, enabled=not point.enabled))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        if (
            event.position().x() < _DOT_WIDTH
            and event.button() == Qt.MouseButton.LeftButton
            and self.indexAt(event.position().toPoint()).isValid()
        ):
            self._bench.attempt(self.toggle)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space:
            self._bench.attempt(self.toggle)
        else:
            super().keyPressEvent(event)
