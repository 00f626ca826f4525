"""The Help menu."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QKeySequence

from workbench.ui import dialogs
from workbench.ui.actions import Command
from workbench.ui.bench import Notice
from workbench.ui.commands.agents import open_example

if TYPE_CHECKING:
    from workbench.ui.window import MainWindow


def commands(w: "MainWindow") -> list[Command]:
    return [
        Command("help.example", "Open the example with its hint", partial(open_example, w)),
        Command("help.keys", "Keyboard shortcuts", partial(shortcuts, w), ["F1", "Ctrl+/"]),
        Command("help.about", "About Workbench", partial(about, w)),
    ]


def shortcuts(w: "MainWindow") -> None:
    def keys(sequences: list[QKeySequence]) -> str:
        return " or ".join(sequence.toString(QKeySequence.SequenceFormat.NativeText) for sequence in sequences)

    bound = [action for action in w.commands.all.values() if action.shortcuts()]
    dialogs.Viewer(
        w, "Keyboard shortcuts", "\n".join(f"{a.data():<8}{a.text():<36}{keys(a.shortcuts())}" for a in bound)
    ).show()


def about(w: "MainWindow") -> None:
    from importlib.metadata import version

    words = (
        f"Workbench {version('conversation-workbench')}, a debugger for LLM agents. "
        f"Your sessions are in {w.bench.store.path}."
    )
    w.bench.post(Notice(words, problem=False))
