"""The `${...}` in an MCP server's settings, as Claude Code, Cursor and VS Code write them."""

import os
import re
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.core.errors import InputError

_FIELDS = ("command", "args", "cwd", "url", "headers")
# Any other form, such as `${1}`, is left for a shell in `args`. A default may itself hold a variable.
_VARIABLE = re.compile(
    r"\$\{(?:input:[^}]*|(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>(?:[^{}]|\{[^{}]*\})*))?)\}"
)


def expand_settings(given: Mapping[str, Any], workspace: Path) -> dict[str, Any]:
    """One server's settings with their variables filled in. The other fields also see those of its `env`."""
    # Not a copy of os.environ, which on Windows finds a name whatever its case.
    variables = ChainMap({"workspaceFolder": str(workspace), "userHome": str(Path.home())}, os.environ)
    settings = dict(given)
    if "env" in settings:
        settings["env"] = _expand(settings["env"], variables)
        variables = variables.new_child(settings["env"])
    return {field: _expand(value, variables) if field in _FIELDS else value for field, value in settings.items()}


def _expand(value: Any, variables: Mapping[str, str]) -> Any:
    match value:
        case str():
            return _VARIABLE.sub(lambda found: _value_of(found, variables), value)
        case list():
            return [_expand(item, variables) for item in value]
        case dict():
            return {key: _expand(item, variables) for key, item in value.items()}
        case _:
            return value


def _value_of(found: re.Match[str], variables: Mapping[str, str]) -> str:
    name, default = found["name"], found["default"]
    if name is None:
        raise InputError(f"only an editor can ask for {found[0]}; use an environment variable, written ${{NAME}}")
    if default is not None:
        return variables.get(name) or str(_expand(default, variables))
    if name not in variables:
        raise InputError(f"the variable {name} is not set; set it, or give a default as in ${{{name}:-value}}")
    return variables[name]
