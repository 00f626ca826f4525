"""What each tool of a program does on a fork or a replay."""

from collections.abc import Mapping

from PySide6.QtWidgets import QWidget

from workbench.debugger.tool_rules import Rule
from workbench.ui.chat.pause_card import RULE_TITLES
from workbench.ui.dialogs.form import Form

_TITLES: dict[Rule | None, str] = dict([(None, "Ask the first time"), *RULE_TITLES.items()])


async def ask_tool_rules(parent: QWidget, rules: Mapping[str, Rule | None]) -> dict[str, Rule | None] | None:
    about = "A program's tools cannot declare side effects. Say what each does when a fork or a replay comes to it."
    form = Form(parent, "Tools on forks", about=about if rules else "The program has shown no tools yet.")
    boxes = {name: form.choice(name, list(_TITLES.values()), _TITLES[rule]) for name, rule in rules.items()}
    return await form.ask(lambda: {name: list(_TITLES)[box.currentIndex()] for name, box in boxes.items()})
