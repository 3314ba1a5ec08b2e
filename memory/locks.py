"""File locks that the system frees when their process dies, and that child processes do not inherit.

A lock is an open transaction on an empty SQLite file, which is what the first release holds too. A probe is a reader:
with a plain lock, two probes at once would each take the other for a holder. filelock's `ReadWriteLock` does the same,
but costs milliseconds for each lock, and adds audit hooks that slow the whole process.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from crew.memory.database import explained, is_busy

_PROBE_SECONDS = 0.5  # far longer than a probe holds the lock
_READ = "BEGIN; PRAGMA schema_version"
# The write, which is never committed, fails on a read-only file. There SQLite would give a reader's lock in silence.
_WRITE = "PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE; PRAGMA user_version = 0"


def try_lock(path: Path, shared: bool = False) -> sqlite3.Connection | None:
    """Take the lock, until it is closed. None if someone else holds it, unless both are `shared`."""
    with explained(path, "lock"):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock = sqlite3.connect(path, timeout=_PROBE_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            lock.executescript(_READ if shared else _WRITE)
        except sqlite3.Error as error:
            lock.close()
            if not is_busy(error):
                raise
            return None
    return lock


def is_locked(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
            probe.executescript(_READ)
    except sqlite3.Error as error:  # there may be no such file
        return is_busy(error)
    return False
