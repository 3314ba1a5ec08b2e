"""The index of a batch: how each row's runs ended and what they cost, so that no finished journal is read again."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from crew.memory.database import Schema
from crew.memory.journal.runs import batches_folder
from crew.memory.locks import is_locked, try_lock
from crew.protocols.errors import CrewError
from crew.protocols.spending import Spend

RowStatus = Literal["done", "failed", "stopped"]
INDEX = Schema(
    "index of a batch",
    """CREATE TABLE tries (
        run TEXT PRIMARY KEY, key TEXT NOT NULL, number INTEGER NOT NULL, status TEXT NOT NULL, usd REAL NOT NULL,
        record TEXT NOT NULL, UNIQUE (key, number)
    )""",
)


class Try(msgspec.Struct, frozen=True):
    """One run of a row. A row has more than one only if it was started afresh."""

    run: str
    key: str  # of what its row asks, so that it stays with the row when the file is edited
    number: int
    status: RowStatus = "stopped"  # also while it runs
    spent: Spend = msgspec.field(default_factory=Spend)
    reason: str = ""
    summary: str = ""
    output: Any = None
    faulted: bool = False  # whether an error stopped it, and not a budget or a person


@dataclass(frozen=True)
class BatchFolder:
    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def index_path(self) -> Path:
        return self.path / "index.db"

    @property
    def live(self) -> bool:
        return is_locked(self.path / "owner.lock")

    @property
    def touched(self) -> float:
        return self.index_path.stat().st_mtime

    def totals(self) -> tuple[int, float]:
        """Its number of runs, and their cost."""
        with INDEX.opened(self.index_path) as db:
            runs, usd = db.execute("SELECT count(*), total(usd) FROM tries").fetchone()
        return runs, usd

    def tries(self) -> Iterator[Try]:
        with INDEX.opened(self.index_path) as db:
            for (record,) in db.execute("SELECT record FROM tries ORDER BY rowid"):
                yield msgspec.json.decode(record, type=Try)

    def delete(self) -> None:
        if (lock := try_lock(self.path / "owner.lock")) is None:
            raise CrewError(f"The batch '{self.id}' is live. Stop it first.")
        with closing(lock):
            shutil.rmtree(self.path)


def all_batches() -> list[BatchFolder]:
    """Those that have started a row, the most recently active first."""
    found = (BatchFolder(path.parent) for path in batches_folder().glob("*/runs"))
    return sorted((batch for batch in found if batch.index_path.exists()), key=lambda batch: -batch.touched)
