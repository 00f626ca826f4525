from typing import TYPE_CHECKING

from workbench.ui.actions import Command

if TYPE_CHECKING:
    from workbench.ui.window import MainWindow


def commands(w: "MainWindow") -> list[Command]:
    return []
