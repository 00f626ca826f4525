"""Who is running a turn on a branch. A holder is named by its process, so a dead one holds nothing."""

import functools
import itertools
import os

_serial = itertools.count()


def _started(pid: int) -> str | None:
    """When a live process started, which tells it from a later one that was given the same id."""
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else f"{process.create_time():.2f}"
    except psutil.Error:
        return None


_own_start = functools.cache(_started)


def new_lease() -> str:
    return f"{os.getpid()}:{_own_start(os.getpid())}:{next(_serial)}"


def live_pid(holder: str | None) -> int | None:
    if holder is None:
        return None
    pid, started, _ = holder.split(":")
    now = _started(int(pid))
    # The start time is worked out from the boot time, which moves when the clock is adjusted.
    return int(pid) if now is not None and abs(float(now) - float(started)) < 2 else None
