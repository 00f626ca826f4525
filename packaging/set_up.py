"""Install locked versions into an environment, unless they are there. This needs only Python and pip.

With no argument that is Workbench's own .venv. With `frameworks` it is the one that the probe's tests run programs in.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
UNFINISHED = "unfinished"
OTHER_VERSIONS = ("3.12", "3.13", "3.11")  # The locked frameworks need 3.11.


class Environment(NamedTuple):
    folder: Path
    lock: Path

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def stamp(self) -> Path:
        return self.folder / "installed"


OWN = Environment(ROOT / ".venv", ROOT / "requirements.lock")
FRAMEWORKS = Environment(ROOT / ".venv-frameworks", ROOT / "tests" / "frameworks.lock")


def fingerprint(environment: Environment) -> str:
    """The folder counts too, because the environment's scripts and the editable install name it."""
    project = (ROOT / "pyproject.toml").read_bytes() if environment is OWN else b""
    return hashlib.sha256(environment.lock.read_bytes() + project).hexdigest() + f" {ROOT.as_uri()}"


def is_sound(environment: Environment, stamp: str) -> bool:
    """An install that was cut short can leave a package that pip takes for whole."""
    moved = bool(stamp) and not stamp.endswith(f" {ROOT.as_uri()}")
    return environment.python.exists() and stamp != UNFINISHED and not moved


def other_python() -> "str | None":
    """A Python of another version than this one, from the path or from pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    for version in OTHER_VERSIONS:
        found = [shutil.which(f"python{version}"), *map(str, pyenv.glob(f"{version}.*/bin/python"))]
        for python in filter(None, found) if not sys.version.startswith(f"{version}.") else ():
            if subprocess.run([python, "-c", "import sqlite3, ssl, venv"], capture_output=True).returncode == 0:
                return python
    return None


def install(environment: Environment, *, afresh: bool) -> None:
    # Debian leaves ensurepip out of its Python, so the pip outside fills the environment. Resolving the path
    # leaves the environment, if it is the active one.
    outside = os.path.realpath(sys.executable) if Path(sys.prefix) == OWN.folder else sys.executable
    if afresh:
        shutil.rmtree(environment.folder, ignore_errors=True)
        base = outside if environment is OWN else other_python() or outside
        subprocess.run([base, "-m", "venv", "--without-pip", environment.folder], check=True)
    environment.stamp.write_text(UNFINISHED, "utf-8")
    pip = [outside, "-m", "pip", "--python", str(environment.python), "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--requirement", environment.lock], check=True)
    if environment is OWN:
        subprocess.run([*pip, "--no-build-isolation", "--editable", ROOT], check=True)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036  This runs before pip can say so.
        sys.exit("Workbench needs Python 3.11 or later; name one with: make PYTHON=python3.11")
    environment = FRAMEWORKS if sys.argv[1:] == ["frameworks"] else OWN
    with environment.lock.open("rb") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # A second `make` waits here for the first.
        stamp = environment.stamp.read_text("utf-8") if environment.stamp.exists() else ""
        if stamp == (wanted := fingerprint(environment)) and environment.python.exists():
            return
        name = environment.folder.name
        print(f"Installing the locked packages into {name}; the first time takes a few minutes.", file=sys.stderr)
        try:
            install(environment, afresh=not is_sound(environment, stamp))
        except (subprocess.CalledProcessError, KeyboardInterrupt):
            sys.exit("The set-up did not finish. It needs pip 22.3 or later and the network; run make again to retry.")
        environment.stamp.write_text(wanted, "utf-8")


if __name__ == "__main__":
    main()
