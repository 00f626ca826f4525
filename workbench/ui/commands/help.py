"""The Help menu."""

from msgspec import Struct
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QWidget

from workbench.store import Store
from workbench.ui import dialogs
from workbench.ui.actions import Actions, Command
from workbench.ui.commands.agents import AgentCommands
from workbench.ui.notices import Notice, Notices


class HelpCommands(Struct, frozen=True):
    parent: QWidget
    store: Store
    notices: Notices
    actions: Actions
    agents: AgentCommands

    def commands(self) -> list[Command]:
        return [
            Command("help.example", "Open the example with its hint", self.agents.open_example),
            Command("help.keys", "Keyboard shortcuts", self.shortcuts, ["F1", "Ctrl+/"]),
            Command("help.about", "About Workbench", self.about),
        ]

    def shortcuts(self) -> None:
        def keys(sequences: list[QKeySequence]) -> str:
            return " or ".join(sequence.toString(QKeySequence.SequenceFormat.NativeText) for sequence in sequences)

        bound = [action for action in self.actions.all.values() if action.shortcuts()]
        dialogs.Viewer(
            self.parent,
            "Keyboard shortcuts",
            "\n".join(f"{a.data():<8}{a.text():<36}{keys(a.shortcuts())}" for a in bound),
        ).show()

    def about(self) -> None:
        from importlib.metadata import version

        words = (
            f"Workbench {version('conversation-workbench')}, a debugger for LLM agents. "
            f"Your sessions are in {self.store.path}."
        )
        self.notices.post(Notice(words, problem=False))
