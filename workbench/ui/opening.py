"""What the window opens first."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from workbench.agent.launch import Launch


class Opening(Struct, frozen=True, kw_only=True):
    """What the command line asked to see. `launch` may hold only a model or an interpreter, to use with the rest."""

    launch: Launch = Launch()
    ref: str = ""
    files: Sequence[Path] = ()
    debug_port: int = 0
