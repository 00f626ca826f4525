"""The outcomes of rerunning a conversation, as they come in."""

from PySide6.QtWidgets import QDialog, QProgressBar, QWidget

from workbench.debugger.replay.repeat import Group, group
from workbench.debugger.replay.report import Report, total_cost
from workbench.debugger.summaries import clip, money, plural
from workbench.ui import theme
from workbench.ui.lines import Line, LinesView
from workbench.ui.navigator import Navigator
from workbench.ui.segments import Segment, code, note
from workbench.ui.tasks import TaskRunner
from workbench.ui.widgets import button, column, label, row


def _line(outcome: Group) -> Line:
    words = Segment(clip(outcome.problem or outcome.answer or "No answer", 200), "amber" if outcome.problem else "text")
    tools = code(" → ".join(outcome.tools[:30]) or "no tools", "muted")
    head = [Segment(f"{outcome.count}×  ", "blue", bold=True), words]
    return Line(outcome.refs[0], head, [note(money(outcome.cost))], [tools], tip=outcome.problem or outcome.answer)


class Outcomes(QDialog):
    """Closing it cancels the runs that are left."""

    def __init__(self, parent: QWidget, navigator: Navigator, tasks: TaskRunner, times: int) -> None:
        super().__init__(parent)
        self.setWindowTitle("Outcomes")
        self.resize(760, 380)
        self._times = times
        self.summary, self._bar = label(), QProgressBar(textVisible=False, maximum=times)
        self._bar.setAccessibleName("Runs finished")
        self.list = LinesView("Outcomes", "The first run has not ended yet.")
        self.list.on_chosen(lambda ref: tasks.attempt(lambda: navigator.open_ref(ref)))
        self._close = button("Stop", self.reject)
        foot = row(label("Choose an outcome to open one of its runs.", "muted"), None, self._close, margins=theme.M)
        self.setLayout(column(column(self.summary, self._bar, margins=theme.M), self.list, foot, spacing=0))
        self.show_reports([])

    def show_reports(self, reports: list[Report]) -> None:
        outcomes = group(reports)
        self.list.lines.show(map(_line, outcomes))
        self._bar.setValue(len(reports))
        figures = f"{plural(len(outcomes), 'outcome')} · cost {money(total_cost(reports))}"
        self.summary.setText(f"{len(reports)} of {plural(self._times, 'run')} · {figures}")

    def finish(self, why: str = "") -> None:
        self._close.setText("Close")
        self._bar.hide()
        self.summary.setText(" · ".join(filter(None, [self.summary.text(), why])))
