"""File locks, kept in memory. A real one costs more than a simulated model call, and each run takes several."""

from dataclasses import dataclass
from pathlib import Path

from crew.launch import locks
from crew.memory.database import explained
from crew.memory.journal import runs

HELD = []


@dataclass(eq=False)
class _Lock:
    path: Path
    shared: bool

    def close(self):
        if self in HELD:
            HELD.remove(self)


def _try_lock(path, shared=False):
    with explained(path, "lock"):
        path.parent.mkdir(parents=True, exist_ok=True)
    if any(lock.path == path and not (shared and lock.shared) for lock in HELD):
        return None
    HELD.append(_Lock(path, shared))
    return HELD[-1]


def install():
    """For good, so only in a process of its own."""
    locks.try_lock = runs.try_lock = _try_lock
    runs.is_locked = lambda path: any(lock.path == path for lock in HELD)
