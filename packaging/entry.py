"""The bundle's program: the `workbench` command, or one of its modules as a child process."""

import multiprocessing
import os
import runpy
import sys

from workbench.agent.worker.command import FROZEN_FLAG


def restore_environment() -> None:
    """Undo what PyInstaller set, so that the programs started from here load their own libraries, not ours.

    This process keeps ours: the dynamic loader has read its path already, and Qt has a built-in qt.conf.
    """
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]  # With these gone, a child that is the bundle sets the library path for itself.
    for name in ("LD_LIBRARY_PATH", "QT_PLUGIN_PATH", "QML2_IMPORT_PATH"):
        os.environ.pop(name, None)
    if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
        os.environ["LD_LIBRARY_PATH"] = original


restore_environment()
multiprocessing.freeze_support()
module = "workbench"
if sys.argv[1:2] == [FROZEN_FLAG]:
    module = sys.argv[2]
    del sys.argv[1:3]
runpy.run_module(module, run_name="__main__", alter_sys=True)
