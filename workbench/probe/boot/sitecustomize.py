"""Python imports this as it starts, when this folder is on PYTHONPATH. It loads the probe and then steps aside."""

import importlib
import importlib.util
import sys
from pathlib import Path

_HERE = Path(__file__).parent


def _load_probe() -> None:
    spec = importlib.util.spec_from_file_location("_workbench_probe", _HERE.parent / "__init__.py")
    if spec:
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        importlib.import_module("_workbench_probe.start").start()


def _load_the_programs_own() -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry) != _HERE]
    this = sys.modules.pop("sitecustomize")
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")
    sys.modules.setdefault("sitecustomize", this)


if sys.version_info >= (3, 10):  # noqa: UP036 - This is the program's Python.
    _load_probe()
_load_the_programs_own()
