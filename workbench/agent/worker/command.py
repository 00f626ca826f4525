"""How to run one of our own modules as a child process, also from a frozen bundle."""

import sys

FROZEN_FLAG = "--run-module"


def module_command(module: str, python: str = "") -> list[str]:
    if getattr(sys, "frozen", False) and not python:
        return [sys.executable, FROZEN_FLAG, module]
    return [python or sys.executable, "-P", "-m", module]
