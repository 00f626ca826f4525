"""Adding or changing a breakpoint."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from workbench.debugger.breakpoints import TITLES, Breakpoint
from workbench.ui import theme
from workbench.ui.dialogs.form import Form
from workbench.ui.widgets import line_edit, suggest

_SUBJECTS = {
    "before_tool": "Any tool",
    "after_tool": "Any tool",
    "before_node": "Any node",
    "after_node": "Any node",
    "error": "Any tool, the model or a hook",
    "state": "Any path",
}


async def ask_breakpoint(
    parent: QWidget, start: Breakpoint, tools: Sequence[str], nodes: Sequence[str]
) -> Breakpoint | None:
    form = Form(
        parent, "Breakpoint", about="A condition can read args, result, state, turn and cost. It changes nothing."
    )
    when = form.choice("Pause", list(TITLES.values()), TITLES[start.when])
    subject = form.add("Tool, node or path" if nodes else "Tool or path", line_edit("Tool or path", text=start.subject))
    condition = form.add("Only if", line_edit("Condition", "args.amount > 100", start.condition))
    suggest(subject, [*tools, *nodes])
    for field in (subject, condition):
        field.setFont(theme.font(mono=True))

    def answer() -> Breakpoint:
        kind = list(TITLES)[when.currentIndex()]
        subject.setEnabled(kind in _SUBJECTS)
        subject.setPlaceholderText(_SUBJECTS.get(kind, ""))
        return Breakpoint(
            kind, subject.text().strip() if kind in _SUBJECTS else "", condition.text().strip(), start.enabled
        )

    return await form.ask(answer)
