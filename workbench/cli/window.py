"""`workbench [AGENT | FILE... | REF]`: the window."""

import sys

import click

from workbench.cli.agent_options import AgentOptions, with_agent_options
from workbench.cli.common import current_store
from workbench.cli.output import json_option
from workbench.core.errors import InputError


@click.command("open")
@click.argument("targets", metavar="[AGENT | FILE... | REF | -- COMMAND...]", nargs=-1)
@with_agent_options
@json_option
def open_(targets: tuple[str, ...], agent_options: AgentOptions, as_json: bool) -> int:
    """Open the window. This is the default command."""
    from pathlib import Path

    from workbench.agent.launch import Launch, looks_like_agent
    from workbench.ui.opening import Opening
    from workbench.ui.start import start

    agent, ref, files = None, "", [Path(target) for target in targets]
    if command := sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []:
        opening = Opening(launch=agent_options.launch(None, Launch.of_program(command).encode()))
        return start(lambda: current_store(hurried=True), opening)
    if len(targets) == 1 and looks_like_agent(targets[0]):
        agent, files = targets[0], []
    elif len(targets) == 1 and not files[0].exists() and current_store().find_session(targets[0]):
        ref, files = targets[0], []
    for file in files:
        if not file.exists():
            raise InputError(f"{file} is not a file, an agent, a session or a command; see workbench --help")
    launch = agent_options.launch(agent)
    opening = Opening(launch=launch, ref=ref, files=files, debug_port=agent_options.debug_port)
    return start(lambda: current_store(hurried=True), opening)


COMMANDS = [open_]
