"""Agents of other frameworks: telling them from native ones without running them, and the program that runs one."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.core.errors import AgentLoadError, FormatError
from workbench.core.values import parse_json
from workbench.probe.importing import package_root, project_of

if TYPE_CHECKING:
    from workbench.agent.launch import Launch

_FRAMEWORKS = re.compile(r"(lang(graph|chain)\w*|deepagents|agents|pydantic_ai|google\.adk)(\..*)?")
_MOST_FILES = 200
_RUN_BARE = "import _workbench_probe.bare as bare; bare.main()"


def module_file(name: str, roots: list[Path]) -> Path | None:
    paths = (root.joinpath(*name.split(".")) for root in roots)
    return next(
        (file for path in paths for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None
    )


def _imports(file: Path) -> Iterator[tuple[str, int]]:
    """Each module that a file may import, with the number of its leading dots."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # Loading the agent will say what is wrong.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((f"{node.module or ''}.{alias.name}".lstrip("."), node.level) for alias in node.names)
            yield from [(node.module, node.level)] if node.module else []


def is_foreign(file: Path) -> bool:
    """Whether the file, or what it imports of its project, uses a framework and not Workbench's `create_agent`."""
    roots = [package_root(file), file.parent, *filter(None, [project_of(file)])]
    files, uses_framework = [file], False
    for each in files:
        for name, dots in _imports(each):
            local = module_file(name, [each.parents[dots - 1]] if 0 < dots <= len(each.parents) else roots)
            if local and local not in files and len(files) < _MOST_FILES:
                files.append(local)
            if name in ("workbench.create_agent", "workbench") and not dots and b"create_agent" in each.read_bytes():
                return False
            uses_framework |= not (local or dots) and bool(_FRAMEWORKS.fullmatch(name))
    return uses_framework


def graph_of(config: Path, name: str) -> str:
    """The AGENT that a langgraph.json names: the graph of that name, or its first."""
    try:
        graphs = parse_json(config.read_bytes())["graphs"]
        entry = graphs[name] if name else next(iter(graphs.values()))
        place, _, variable = (entry["path"] if isinstance(entry, dict) else entry).rpartition(":")
    except (OSError, FormatError, KeyError, TypeError, AttributeError, StopIteration) as error:
        raise AgentLoadError(f"{config} names no graph{f' called {name!r}' if name else ''}: {error!r}") from error
    return f"{(config.parent / place).resolve() if place.endswith('.py') else place}:{variable}"


def python_for(launch: "Launch") -> str:
    """The interpreter that the user named, else the project's own, else this one."""
    place, _ = launch.locate()
    start = place.parent if isinstance(place, Path) else Path(launch.folder)
    inside = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
    own = (folder / ".venv" / inside for folder in (start, *start.parents))
    found = launch.python or next((str(python) for python in own if python.is_file()), "")
    if not found and getattr(sys, "frozen", False):
        raise AgentLoadError(f"{launch.label} has no .venv beside it; name its Python with --python")
    return found or sys.executable


def bare_command(launch: "Launch") -> tuple[str, ...]:
    place, name = launch.locate()
    return python_for(launch), "-c", _RUN_BARE, str(place), name if launch.target.endswith(f":{name}") else ""
