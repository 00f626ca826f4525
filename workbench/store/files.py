"""The database's file, and the side files that SQLite keeps next to it."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path

from workbench.core.errors import InputError
from workbench.store.locks import side_file


def _same_file(one: Path, other: Path) -> bool:
    """Through links of both kinds, and by name where there is no file yet."""
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def prepare_files(path: Path) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        path.touch(mode=0o600)
    elif path.is_file() and not path.stat().st_size:
        path.chmod(0o600)
    # Reading a read-only database leaves read-only side files, which would outlast making the database writable.
    for side in (side_file(path, "-wal"), side_file(path, "-shm")):
        with suppress(OSError):
            if not side.stat().st_mode & stat.S_IWUSR:
                side.chmod(stat.S_IMODE(path.stat().st_mode))


def refuse_own_files(database: Path, files: Iterable[Path]) -> None:
    """Call this with the files that a user has chosen to import or to write."""
    for file, ending in product(files, ("", "-wal", "-shm", "-journal")):
        if _same_file(file, side_file(database, ending)):
            raise InputError(f"{file} is {'part of ' if ending else ''}the database itself; choose another file")
