"""The Request tab: one model call as it goes over the wire."""

import asyncio
from typing import TYPE_CHECKING

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QWidget

from workbench.core.steps import ModelReplied
from workbench.debugger import forks
from workbench.debugger.jobs import Job
from workbench.store import Branch
from workbench.store.figures import stored_bytes
from workbench.ui import dialogs, theme
from workbench.ui.bench import Bench
from workbench.ui.spans import Span, SpanLabel
from workbench.ui.widgets import TextEdit, button, column, row, timer

if TYPE_CHECKING:
    from workbench.debugger.requests import CallReport

_READ_IN_PLACE, _BYTES_IN_PLACE = 400, 400_000
_SHOWN = 30_000
_PARTS = ("What is sent", "Raw reply", "What changed")


class RequestPanel(QWidget):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench = bench
        self.report: CallReport | None = None
        self._shown = ("", 0, 0)
        self._loading: asyncio.Task[None] | None = None
        self.title, self.verdict, self.part = SpanLabel(), SpanLabel(), QComboBox()
        self.part.addItems(_PARTS)
        self.part.setAccessibleName("Part of the model call")
        self.text = TextEdit("Request", json=True)
        self.text.setReadOnly(True)
        self.text.setProperty("flat", True)
        self.text.setPlaceholderText("Send a message, or select a reply, to see its request.")
        self._whole = button("Open", lambda: bench.spawn(self._open(), "open the request"))
        top = column(
            row(self.title, self.part, self._whole, grow=self.title),
            self.verdict,
            margins=(theme.M, theme.S, theme.M, 0),
            spacing=2,
        )
        self.setLayout(column(top, self.text, spacing=2))
        self.part.currentIndexChanged.connect(self._present)
        self._soon = timer(self, 60, self.refresh)
        bench.changed.connect(lambda: self._soon.isActive() or self._soon.start())

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def _call(self, branch: Branch) -> tuple[int, str]:
        """The selected reply; else the call that is about to be made; else the last reply before the selection."""
        bench, step = self._bench, self._bench.step
        tools_first = (bench.activity or bench.launch.target) and forks.open_calls(branch)
        if bench.at_head and not bench.has_selection and (bench.pause or bench.can_go_on) and not tools_first:
            answered = bench.pause and bench.pause.point.at in ("after_model", "model_error")
            return bench.length, "The call just made" if answered else "The next call"
        replies = [step] if isinstance(step, ModelReplied) else branch.latest("assistant", bench.selected)
        return (
            (replies[0].number, f"The call at step {replies[0].number}")
            if replies
            else (bench.selected + 1, "The next call")
        )

    def refresh(self) -> None:
        branch = self._bench.branch
        if not self.isVisible() or (
            self._bench.activity and not self._bench.pause and self._bench.length > _READ_IN_PLACE
        ):
            return
        number, title = self._call(branch) if branch and self._bench.head else (0, "")
        self.title.show_spans([Span(title, bold=True)])
        agent = pause.point.view.agent if (pause := self._bench.pause) else 0
        if (wanted := (branch.ref if branch else "", number, agent)) != self._shown:
            self._shown, self.report = wanted, None
            if self._loading:
                self._loading.cancel()
            if branch and (number > _READ_IN_PLACE or stored_bytes(branch, number) > _BYTES_IN_PLACE):
                self._loading = self._bench.spawn(self._load(*wanted), "read the request")
            elif branch and number:
                from workbench.debugger.requests import describe_call

                self.report = describe_call(self._bench.store, *wanted, _SHOWN)
            self._present()

    async def _load(self, ref: str, number: int, agent: int) -> None:
        from workbench.debugger.requests import describe_call

        self.verdict.show_spans([Span("Reading…", "muted", small=True)])
        self.report = await Job(self._bench.store).run(describe_call, ref, number, agent, _SHOWN)
        self._present()

    async def _open(self) -> None:
        from workbench.debugger.requests import describe_call

        report, part = self.report, self.part.currentIndex()
        if report and part < len(report.sizes) and report.sizes[part] > _SHOWN:
            self._whole.setEnabled(False)
            try:
                report = await Job(self._bench.store).run(describe_call, *self._shown)
            finally:
                self._whole.setEnabled(self.report is not None)
        dialogs.Viewer(self, _PARTS[part], self._content(report, part)).show()

    @staticmethod
    def _content(report: "CallReport | None", part: int) -> str:
        if report is None:
            return ""
        changes = "\n\n".join([*report.changes, *(f"Mended before sending: {text}." for text in report.repairs)])
        return (report.sent, report.reply or "There is no reply yet.", changes)[part]

    def _present(self) -> None:
        report, part = self.report, self.part.currentIndex()
        content = self._content(report, part)
        size = (*report.sizes, len(content))[part] if report else 0
        cut = f"\n… Open shows all {size:,} characters." if size > _SHOWN else ""
        self.text.put(content[:_SHOWN] + cut, json=content.startswith("{"))
        self._whole.setEnabled(report is not None)
        if report and (report.repairs or not report.prefix_kept):
            first = report.repairs[0] if report.prefix_kept else f"A prompt cache would miss. {report.changes[0]}"
            self.verdict.show_spans([Span(first, "amber", small=True)])
        else:
            self.verdict.show_spans([Span(report.changes[-1], "muted", small=True)] if report else [])
