"""File locks that the system frees when their process dies, and that child processes do not inherit.

They are read-write locks so that a probe can be a reader: with a plain lock, two probes at once would each
take the other for a holder.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from crew.memory.database import explained

if TYPE_CHECKING:
    from filelock import ReadWriteLock

_PROBE_SECONDS = 0.5  # far longer than a probe holds the lock


def try_lock(path: Path, shared: bool = False) -> "ReadWriteLock | None":
    """Take the lock, until it is closed. None if someone else holds it, unless both are `shared`."""
    from filelock import ReadWriteLock, Timeout

    with explained(path, "lock"):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock = ReadWriteLock(path, is_singleton=False)
        try:
            (lock.acquire_read if shared else lock.acquire_write)(_PROBE_SECONDS)
        except Timeout:
            lock.close()
            return None
    return lock


def is_locked(path: Path) -> bool:
    from filelock import ReadWriteLock, Timeout

    try:
        if path.exists():
            with closing(ReadWriteLock(path, is_singleton=False)) as probe:
                probe.acquire_read(blocking=False)
    except (OSError, sqlite3.Error) as error:  # the folder may have just been deleted
        return isinstance(error, Timeout)
    return False
