"""Load an agent as it would run in its own project. This changes the process's path, folder and environment."""

import importlib
import importlib.util
import os
import re
import sys
import sysconfig
import time
from contextlib import suppress
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    SourceFileLoader,
    SourcelessFileLoader,
)
from pathlib import Path
from types import CodeType, ModuleType

import dotenv

from workbench.agent.launch import Launch
from workbench.agent.local import LocalAgent
from workbench.agent.mcp.tools import read_servers
from workbench.agent.user_code import describe, user_traceback
from workbench.core.errors import AgentLoadError

_BEGAN = time.time_ns()
_MARKERS = ("pyproject.toml", "setup.py", "requirements.txt", ".env", ".git")
_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parent.parent),
)


class _FromSource(SourceFileLoader):
    """Python trusts bytecode whose source has the same size and second, so it would miss a quick second save."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def _is_users(path: str) -> bool:
    return not path.startswith(_INSTALLED) and "site-packages" not in path


def _find_in_project(folder: str) -> FileFinder:
    if not (_is_users(folder) and Path(folder).is_dir()):
        raise ImportError
    loaders = (ExtensionFileLoader, EXTENSION_SUFFIXES), (_FromSource, [".py"]), (SourcelessFileLoader, [".pyc"])
    return FileFinder(folder, *loaders)


def load_agent(launch: Launch) -> LocalAgent:
    sys.path_hooks.insert(0, _find_in_project)
    sys.path_importer_cache.clear()
    _load_env(launch)
    if launch.target:
        agent = _import_agent(launch)
    else:
        servers = read_servers(launch.mcp_file) if launch.mcp_file else {}
        agent = LocalAgent(name=launch.model, model=launch.model, system_prompt=launch.system_prompt, servers=servers)
    return agent.with_model(launch.model, launch.options) if launch.model or launch.options else agent


def _load_env(launch: Launch) -> None:
    if file := launch.env_file():
        try:
            dotenv.load_dotenv(file, encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise AgentLoadError(f"Cannot read {file} as UTF-8 text: {error}") from error


def _import_agent(launch: Launch) -> LocalAgent:
    place, name = launch.locate()
    if launch.folder and Path(launch.folder).is_dir():
        os.chdir(launch.folder)
    if isinstance(place, Path) and not place.is_file():
        raise AgentLoadError(f"There is no agent file {place}")
    try:
        module = _import_file(place) if isinstance(place, Path) else _import_module(place)
        agent = getattr(module, name, None)
        agent = agent() if callable(agent) else agent
    except (Exception, SystemExit) as error:
        raise AgentLoadError(
            f"Loading {launch.label} raised {describe(error)}", traceback=user_traceback(error)
        ) from error
    if not isinstance(agent, LocalAgent):
        others = [key for key, value in vars(module).items() if isinstance(value, LocalAgent)]
        hint = f"name one of {', '.join(others)} after a colon" if others else f"set {name} = create_agent(...) in it"
        raise AgentLoadError(f"{place} has no agent called {name!r}; {hint}")
    return agent


def _import_module(name: str) -> ModuleType:
    sys.path[:0] = [str(Path.cwd()), str(Path.cwd() / "src")]
    return importlib.import_module(name)


def _import_file(file: Path) -> ModuleType:
    root = file.parent
    relative_imports = re.findall(rb"^\s*from (\.+)", file.read_bytes(), re.MULTILINE)
    for _ in range(max(map(len, relative_imports), default=0)):
        root = root.parent
    while (root / "__init__.py").exists():
        root = root.parent
    project = next((above for above in file.parents if any((above / name).exists() for name in _MARKERS)), root)
    project = root if project == Path.home() else project
    if not Path.cwd().is_relative_to(project):
        os.chdir(project)
    sys.path.insert(0, str(root))
    sys.path += [str(file.parent), str(project)]
    if root != file.parent:
        return importlib.import_module(".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"))
    name = file.stem if file.stem not in sys.modules else f"{file.stem}_agent"
    spec = importlib.util.spec_from_file_location(name, file, loader=_FromSource(name, str(file)))
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python module")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def project_files(launch: Launch, traceback: str = "") -> dict[str, int]:
    """The user's own source files that are loaded or that failed to load, with their modification times.

    A file saved since this process began may have been read before that, so its time is given as 0.
    """
    modules = [module for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
    names = [str(vars(module).get("__file__") or "") for module in modules] + re.findall(r'File "(.+?)"', traceback)
    own = [Path(name) for name in names if name and _is_users(name)]
    files: dict[str, int] = {}
    for file in (*own, *launch.files()):
        with suppress(OSError):
            changed, now = file.stat().st_mtime_ns, time.time_ns()
            files[str(file)] = 0 if _BEGAN < changed <= now else changed
    return files
