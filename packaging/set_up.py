"""Install the locked versions into .venv, unless they are there. This needs only Python and pip."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LOCK = ROOT / "requirements.lock"
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "installed"
UNFINISHED = "unfinished"


def fingerprint() -> str:
    """The folder counts too, because the environment's scripts and the editable install name it."""
    return hashlib.sha256(LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest() + f" {ROOT.as_uri()}"


def is_sound(stamp: str) -> bool:
    """An install that was cut short can leave a package that pip takes for whole."""
    moved = bool(stamp) and not stamp.endswith(f" {ROOT.as_uri()}")
    return PYTHON.exists() and stamp != UNFINISHED and not moved


def install(*, afresh: bool) -> None:
    # Debian leaves ensurepip out of its Python, so the pip outside fills the environment. Resolving the path
    # leaves the environment, if it is the active one.
    outside = os.path.realpath(sys.executable) if Path(sys.prefix) == VENV else sys.executable
    if afresh:
        shutil.rmtree(VENV, ignore_errors=True)
        subprocess.run([outside, "-m", "venv", "--without-pip", VENV], check=True)
    STAMP.write_text(UNFINISHED, "utf-8")
    pip = [outside, "-m", "pip", "--python", str(PYTHON), "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--requirement", LOCK], check=True)
    subprocess.run([*pip, "--no-build-isolation", "--editable", ROOT], check=True)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036  This runs before pip can say so.
        sys.exit("Workbench needs Python 3.11 or later; name one with: make PYTHON=python3.11")
    with LOCK.open("rb") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # A second `make` waits here for the first.
        stamp, wanted = STAMP.read_text("utf-8") if STAMP.exists() else "", fingerprint()
        if stamp == wanted and PYTHON.exists():
            return
        print("Installing the locked packages into .venv; the first time takes a few minutes.", file=sys.stderr)
        try:
            install(afresh=not is_sound(stamp))
        except (subprocess.CalledProcessError, KeyboardInterrupt):
            sys.exit("The set-up did not finish. It needs pip 22.3 or later and the network; run make again to retry.")
        STAMP.write_text(wanted, "utf-8")


if __name__ == "__main__":
    main()
