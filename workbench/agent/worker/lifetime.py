"""Keep a worker, and what it starts, from outliving its use."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress


def kill_children(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def exit_with_children() -> None:
    kill_children(os.getpid())
    os._exit(0)


def follow_parent(pid: int) -> None:
    """Exit with the parent even while the agent is still loading, when nothing reads the pipe."""
    import psutil

    def follow() -> None:
        with suppress(psutil.Error):
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        exit_with_children()

    threading.Thread(target=follow, name="follow the parent", daemon=True).start()


class Tether:
    """Kills a process group once it is cut, or once this process dies.

    A process of its own does that, because a worker that is stuck in C code cannot run even its own threads.
    """

    def __init__(self, group: int) -> None:
        command = ["/bin/sh", "-c", 'read _; kill -s KILL -- "-$0" 2>/dev/null', str(group)]
        self._watcher = None
        if sys.platform != "win32":
            self._watcher = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)

    def cut(self) -> None:
        if self._watcher:
            self._watcher.communicate()
