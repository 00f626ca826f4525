"""Naming a program without giving away its arguments."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

ATTACHED = "attached program"
"""The name of a program that was started elsewhere."""
_RUNNERS = re.compile(r"(python[\d.]*|py|pypy\d*|node|deno|bun|tsx|ts-node|uv|poetry|run|sh|bash|ruby)(\.exe)?")
_SCRIPT = re.compile(r".+\.(py|[cm]?[jt]s|sh|rb)")


def program_name(command: Sequence[str]) -> str:
    """The script or module that an interpreter is given, else the executable, without its folder."""
    names = [PureWindowsPath(word).name for word in command]  # It splits at both kinds of slash.
    for place, name in enumerate(names):
        if place and command[place - 1] == "-m":
            return name
        if place and _SCRIPT.fullmatch(name) and not name.startswith("-"):
            return name
        if not (_RUNNERS.fullmatch(name) or name in ("-m", "-u", "-B", "-I", "-P")):
            break
    return names[0] if names else ""
