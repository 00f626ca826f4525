"""The metrics at the cursor: totals, and the recent model calls as charts."""

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QGridLayout, QLabel, QScrollArea

from workbench.core.messages import Message
from workbench.core.steps import ModelReplied, Usage
from workbench.core.totals import Totals
from workbench.debugger.summaries import duration, total_cost
from workbench.store import Branch
from workbench.store.connection import PAGE_BYTES
from workbench.store.figures import latest_replies
from workbench.store.recent import Recent
from workbench.ui import theme
from workbench.ui.navigator import Navigator
from workbench.ui.panels.chart import Bar, BarChart
from workbench.ui.segments import Segment, SegmentLabel, note
from workbench.ui.widgets import column, frame, label, timer

_CALLS_CHARTED = 30
_ABOVE_CHARTS = 126
_NO_TEXT = Message("assistant")
_UNKNOWN = "unknown"
_TILES = {
    "Turns": "Messages that a person sent",
    "Messages": "User, assistant and tool messages",
    "Tool calls": "Calls that the model made",
    "Duration": "Time spent in model and tool calls; where that is not known, from the first step to this one",
    "Tokens in": "Input tokens, cached ones included. ≈ marks an estimate",
    "Tokens out": "Output tokens, reasoning included. ≈ marks an estimate",
    "First token": "How long the last reply that streamed took to start",
    "Cost": "In USD. ≈ marks an estimate, and ≥ a sum without the calls whose price is unknown",
}


def count(value: float) -> str:
    return f"{value / 1e6:.1f}M" if value >= 1e6 else f"{value / 1e3:.0f}k" if value >= 1e5 else f"{value:,.0f}"


def context_use(reply: ModelReplied | None) -> int | None:
    return reply.usage.input_tokens + reply.usage.output_tokens if reply and reply.usage else None


class MetricsPanel(QScrollArea):
    def __init__(self, navigator: Navigator) -> None:
        super().__init__(widgetResizable=True)
        self.setObjectName("metrics")
        self.setAccessibleName("Metrics")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._navigator = navigator
        self._calls, self._read_on = Recent(1000), timer(self, 10, self.refresh)
        self.values: dict[str, QLabel] = {}
        grid = QGridLayout()
        grid.setSpacing(6)
        for place, (name, meaning) in enumerate(_TILES.items()):
            caption, value = label(name, "muted"), label()
            caption.setFont(theme.font(small=True))
            value.setFont(theme.font(bold=True))
            value.setAccessibleName(name)
            for each in (caption, value):
                each.setMinimumWidth(1)
            tile = frame(column(caption, value, margins=(theme.S, 5, 2, 5), spacing=1), "tile")
            tile.setToolTip(meaning)
            grid.addWidget(tile, *divmod(place, 4))
            grid.setColumnStretch(place % 4, 1)
            self.values[name] = value
        token_parts = [("cached", "blue_dim"), ("input", "blue"), ("output", "green")]
        self.tokens = BarChart("Tokens per model call", token_parts, count, "none reported so far")
        self.latency = BarChart(
            "Time per model call",
            [("first token", "blue_dim"), ("rest", "blue")],
            _time_mark,
            "none timed so far",
        )
        for chart in (self.tokens, self.latency):
            chart.chosen.connect(navigator.jump)
        self.details = SegmentLabel()
        self.details.setToolTip("Cached tokens are part of the input, and reasoning tokens part of the output")
        parts = (grid, self.details, self.tokens, self.latency, None)
        self.setWidget(frame(column(*parts, margins=(theme.M, theme.S, theme.M, theme.XS), spacing=2)))
        navigator.moved.connect(self.refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_charts()

    def _fit_charts(self) -> None:
        """The first chart that has bars takes the room that is left, so that it shows whole without scrolling."""
        room = self.viewport().height() - _ABOVE_CHARTS
        self.tokens.fit(room)
        self.latency.fit(room if self.tokens.bars else room - self.tokens.height() - 2)

    def refresh(self) -> None:
        if not self.isVisible():
            return
        branch, cursor = self._navigator.branch, self._navigator.cursor
        calls = self._recent_calls(branch, cursor) if branch else []
        totals = branch.totals(cursor) if branch else Totals()
        last = calls[-1] if calls else None
        untimed = last is not None and last.origin == "imported" and not last.seconds
        seconds = max(totals.seconds, _elapsed(branch, cursor) if branch and untimed else 0)
        for name, text in _figures(totals, seconds, calls).items():
            self.values[name].setText(text)
        self.details.show_segments(_details(totals, last))
        self.tokens.show_bars([_token_bar(call.number, call.usage or Usage()) for call in calls])
        self.latency.show_bars([_time_bar(call) for call in calls])
        self._fit_charts()

    def _recent_calls(self, branch: Branch, cursor: int) -> list[ModelReplied]:
        """The replies without their text. Heavy ones are read over several frames, the newest first."""
        calls, budget = [], PAGE_BYTES
        for owner, number, size in latest_replies(branch, cursor, _CALLS_CHARTED):
            if (call := self._calls.get((owner, number))) is None:
                if budget < 0:
                    self._read_on.start()
                    break
                budget -= size
                self._calls.put((owner, number), call := replace(branch.shared_step(number), message=_NO_TEXT))
            calls.append(call)
        return [call for call in reversed(calls) if isinstance(call, ModelReplied)]


def _elapsed(branch: Branch, cursor: int) -> float:
    numbers = range(1, cursor + 1)
    first, last = (
        next((time for number in end[:5] if (time := branch.shared_step(number).time)), 0.0)
        for end in (numbers, numbers[::-1])
    )
    return max(last - first, 0) if first and last else 0


def _figures(totals: Totals, seconds: float, calls: list[ModelReplied]) -> dict[str, str]:
    def tokens(value: int) -> str:
        if totals.model_calls and not totals.measured:
            return _UNKNOWN if totals.unpriced else "none"
        return ("≈ " if totals.estimated and value else "") + count(value)

    waits = [call.first_token for call in calls if call.first_token is not None]
    return {
        "Turns": count(totals.turns),
        "Messages": count(totals.messages),
        "Tool calls": count(totals.tool_calls),
        "Duration": duration(seconds) if seconds else "–",
        "Tokens in": tokens(totals.input_tokens),
        "Tokens out": tokens(totals.output_tokens),
        "First token": duration(waits[-1]) if waits else "–",
        "Cost": total_cost(totals),
    }


def _details(totals: Totals, last: ModelReplied | None) -> list[Segment]:
    figures = {"errors": count(totals.errors)}
    if totals.measured:
        figures |= {"cached": count(totals.cached_tokens), "reasoning": count(totals.reasoning_tokens)}
    if last and (used := context_use(last)) is not None:
        figures["context"] = f"{used / last.context_window:.1%}" if last.context_window else count(used)
    return [segment for name, value in figures.items() for segment in (note(f"{name} "), note(f"{value}     ", "text"))]


def _token_bar(step: int, usage: Usage) -> Bar:
    tip = f"Step {step}: {usage.input_tokens:,} in, {usage.cached_tokens:,} of them cached; {usage.output_tokens:,} out"
    return Bar(step, (usage.cached_tokens, max(usage.input_tokens - usage.cached_tokens, 0), usage.output_tokens), tip)


def _time_bar(call: ModelReplied) -> Bar:
    first = min(call.first_token or 0, call.seconds)
    return Bar(call.number, (first, call.seconds - first), f"Step {call.number}: {_time_mark(call.seconds)}")


def _time_mark(seconds: float) -> str:
    return f"{seconds * 1000:.2g} ms" if seconds < 0.01 else duration(seconds)
