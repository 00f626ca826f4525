"""The set-up script with the real pip, on a tiny project whose one package is a local wheel."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="The Makefile is for POSIX systems")

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\n'
BACKEND = """import shutil

def build_editable(folder, *_, **__):
    shutil.copy("project-1-py3-none-any.whl", folder)
    return "project-1-py3-none-any.whl"
"""


def wheel(folder, name, version, source=""):
    file, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(f"{name}.py", source)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")


def set_up(project, version):
    (project / "requirements.lock").write_text(f"backend=={version}\n", "utf-8")
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": project.as_uri(), "PIP_CONFIG_FILE": os.devnull}
    command = [sys.executable, project / "packaging" / "set_up.py"]
    return subprocess.run(command, env=os.environ | offline, capture_output=True, encoding="utf-8", check=False)


def installed(project):
    return sorted(path.stem for path in project.glob(".venv/lib/*/site-packages/*.dist-info"))


def test_set_up_recovers_from_a_failed_install_follows_the_lock_and_then_does_nothing(tmp_path):
    project = tmp_path / "a project"
    (project / "packaging").mkdir(parents=True)
    shutil.copy(Path(__file__).parents[2] / "packaging" / "set_up.py", project / "packaging")
    (project / "pyproject.toml").write_text(PYPROJECT, "utf-8")
    wheel(project, "project", 1)

    failed = set_up(project, 1)
    assert failed.returncode == 1
    assert "run make again" in failed.stderr

    (leftover := project / ".venv" / "half-written").touch()
    wheel(project, "backend", 1, BACKEND)
    assert set_up(project, 1).returncode == 0
    assert installed(project) == ["backend-1", "project-1"]
    assert not leftover.exists()

    (own := project / ".venv" / "added-by-the-user").touch()
    wheel(project, "backend", 2, BACKEND)
    assert set_up(project, 2).returncode == 0
    assert installed(project) == ["backend-2", "project-1"]
    assert own.exists()

    again = set_up(project, 2)
    assert (again.returncode, again.stderr) == (0, "")
