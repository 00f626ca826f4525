"""Bringing what an earlier format version wrote up to date. The database and the export both do it through these."""

import shlex
from contextlib import suppress

from msgspec.structs import replace

from workbench.core.commands import ATTACHED, program_name
from workbench.core.keys.masks import REDACTED, UNNAMED
from workbench.core.steps import Step
from workbench.core.values import encode


def step_from_1(step: Step, *, exported: bool) -> Step:
    """Version 1 did not list a step's masks. Only what has been through an export can hold `[redacted]`."""
    text = encode(step).decode()
    masks = {*(REDACTED.findall(text) if exported else ()), *([UNNAMED] if UNNAMED in text else ())}
    return replace(step, masks=tuple(sorted(masks))) if masks else step


def command_from_1(agent: str) -> list[str]:
    """Version 1 gave a recorded program its whole command line for a name."""
    with suppress(ValueError):
        return [] if agent == ATTACHED else shlex.split(agent)
    return agent.split()


def agent_from_1(agent: str) -> str:
    return program_name(command_from_1(agent)) or agent
