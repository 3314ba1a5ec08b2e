"""A person's ratings of a run and its tasks, kept in the run's folder."""

import time
from dataclasses import dataclass

from crew.memory.database import Schema
from crew.memory.journal.runs import RunFolder

_FILE = "ratings.db"
_TABLES = (
    "CREATE TABLE ratings (task TEXT PRIMARY KEY, good INTEGER NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL)"
)
SCHEMA = Schema("ratings", _TABLES, migrations=())


@dataclass(frozen=True)
class Rating:
    task: str  # "" for the whole run
    good: bool
    seq: int  # the run's last event when it was rated; later ones are not covered
    time: float


def save_rating(run: RunFolder, task: str, good: bool) -> None:
    """Rate a task, or the run if `task` is empty, replacing any earlier rating."""
    with SCHEMA.opened(run.path / _FILE) as db:
        db.execute("REPLACE INTO ratings VALUES (?, ?, ?, ?)", (task, good, run.last_seq(), time.time()))


def ratings_of(run: RunFolder) -> list[Rating]:
    """The run's own first, then those of its tasks."""
    if not (run.path / _FILE).exists():
        return []
    with SCHEMA.opened(run.path / _FILE) as db:
        rows = db.execute("SELECT * FROM ratings ORDER BY task")
        return [Rating(task, bool(good), seq, when) for task, good, seq, when in rows]
