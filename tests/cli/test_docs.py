import re
from pathlib import Path

import click
import pytest

from workbench.cli.app import workbench

PAGE = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
SECTIONS = {match[1]: match[2] for match in re.finditer(r"^#+ (.+)\n((?:(?!#).*\n)*)", PAGE, re.MULTILINE)}


@pytest.mark.parametrize("name", workbench.commands)
def test_each_command_takes_json_and_is_documented_with_its_options(name):
    options = [param for param in workbench.commands[name].params if isinstance(param, click.Option)]
    flags = {flag for option in options for flag in option.opts}
    documented = set(re.findall(r"--?[a-z][a-z-]*", SECTIONS[name] + SECTIONS["Common options"]))
    assert "--json" in flags and flags <= documented


def test_the_commands_own_options_are_documented():
    assert all(flag in SECTIONS["Common options"] for param in workbench.params for flag in param.opts)
