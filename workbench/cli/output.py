"""Printing. Conversation text is never allowed to drive the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def harmless(text: str) -> str:
    """Control characters, spelled out as JSON spells them."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def say(text: str, end: str = "\n") -> None:
    print(harmless(text), end=end, flush=True)


def progress(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def complain(message: str, traceback: str = "") -> None:
    if traceback:
        progress(traceback.rstrip())
    progress(f"Error: {' '.join(message.splitlines())}")


def say_json(value: Any, indent: int = 0) -> None:
    from workbench.core.values import to_json

    say(to_json(value, indent))


def say_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    if cells:
        say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))
