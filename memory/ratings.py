"""A person's ratings of a run and its tasks, kept in the run's folder."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from crew.memory.database import explained, open_store
from crew.memory.journal.runs import RunFolder

FORMAT = 1
_FILE = "ratings.db"
_SCHEMA = (
    "CREATE TABLE ratings (task TEXT PRIMARY KEY, good INTEGER NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL)"
)


@dataclass(frozen=True)
class Rating:
    task: str  # "" for the whole run
    good: bool
    seq: int  # the run's last event then: what came later is not what was rated
    time: float


def save_rating(run: RunFolder, task: str, good: bool) -> None:
    """It replaces an earlier rating of the same thing."""
    with _open(run) as db:
        db.execute("REPLACE INTO ratings VALUES (?, ?, ?, ?)", (task, good, run.last_seq(), time.time()))


def ratings_of(run: RunFolder) -> list[Rating]:
    """The run's own first, then those of its tasks."""
    if not (run.path / _FILE).exists():
        return []
    with _open(run) as db:
        rows = db.execute("SELECT * FROM ratings ORDER BY task")
        return [Rating(task, bool(good), seq, when) for task, good, seq, when in rows]


@contextmanager
def _open(run: RunFolder) -> Iterator[sqlite3.Connection]:
    path = run.path / _FILE
    with closing(open_store(path, "ratings", FORMAT, _SCHEMA)) as db, explained(path, "ratings"):
        yield db
