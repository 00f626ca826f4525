"""Bringing what an earlier format version wrote up to date. The database and the export both do it through these."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from workbench.core.commands import ATTACHED, program_name
from workbench.core.keys.masks import REDACTED, UNNAMED
from workbench.core.values import Tree, encode


def step_from_1(step: Tree, *, exported: bool) -> Tree:
    """Version 1 counted back to a step's tool call, and did not list masks. Only an export made `[redacted]` one."""
    upgraded = {name: value for name, value in step.items() if name != "span"}
    match step:
        case {"span": int(span), "number": int(number)} if span:
            upgraded["call"] = number - span
    text = encode(step).decode()
    masks = {*(REDACTED.findall(text) if exported else ()), *([UNNAMED] if UNNAMED in text else ())}
    return upgraded | {"masks": sorted(masks)} if masks else upgraded


def export_from_1(export: Tree) -> Tree:
    def branch(old: Tree) -> Tree:
        return _with_each(old, "steps", partial(step_from_1, exported=True))

    def session(old: Tree) -> Tree:
        if old.get("format") == "recorded" and isinstance(old.get("agent"), str):
            old = old | {"agent": agent_from_1(old["agent"])}
        return _with_each(old, "branches", branch)

    return _with_each(export, "sessions", session)


def _with_each(parent: Tree, name: str, upgrade: Callable[[Tree], Tree]) -> Tree:
    """What has the wrong shape is left for the reader to name."""
    if not isinstance(items := parent.get(name), list):
        return parent
    return parent | {name: [upgrade(item) if isinstance(item, dict) else item for item in items]}


def command_from_1(agent: str) -> list[str]:
    """Version 1 gave a recorded program its whole command line for a name."""
    with suppress(ValueError):
        return [] if agent == ATTACHED else shlex.split(agent)
    return agent.split()


def agent_from_1(agent: str) -> str:
    return program_name(command_from_1(agent)) or agent
