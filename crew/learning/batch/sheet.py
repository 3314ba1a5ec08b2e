"""A batch's rows beside their results. Both are kept in SQLite, so that memory does not grow with the rows."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from crew.memory.journal.batches import INDEX, RowStatus, Try

_TEMPORARY = """
    CREATE TEMP TABLE rows (number INTEGER PRIMARY KEY, digest TEXT, copy INTEGER, key TEXT, inputs TEXT,
        UNIQUE (digest, copy));
    CREATE TEMP TABLE queue (number INTEGER);
    CREATE TEMP VIEW lines AS
        SELECT rows.number, rows.key, inputs, record, coalesce(status, 'stopped') AS status,
            (SELECT total(usd) FROM tries WHERE key = rows.key) AS usd
        FROM rows LEFT JOIN tries ON tries.key = rows.key
            AND tries.number = (SELECT max(number) FROM tries WHERE key = rows.key);
    PRAGMA synchronous = NORMAL;  -- what a power cut takes from the index is still in the rows' journals
"""
_LINES = "SELECT number, key, inputs, record, usd FROM lines"


@dataclass(frozen=True)
class Line:
    number: int
    key: str
    inputs: dict[str, str]
    latest: Try | None  # None until it starts
    usd: float  # of all its tries

    @property
    def status(self) -> RowStatus:
        return self.latest.status if self.latest else "stopped"

    @property
    def reason(self) -> str:
        return self.latest.reason if self.latest else "It has not started."


class Sheet:
    """The rows are those of this command alone. The results are those of every try at the batch."""

    def __init__(self, path: Path) -> None:
        self._db = INDEX.open(path)
        self._db.executescript(_TEMPORARY)

    @classmethod
    @contextmanager
    def opened(cls, path: Path) -> Iterator["Sheet"]:
        with INDEX.errors(path), closing(cls(path)) as sheet:
            yield sheet

    def close(self) -> None:
        self._db.close()

    def add_rows(self, rows: Iterable[tuple[Mapping[str, str], object]]) -> None:
        """Each is its inputs and what is asked of it. Rows that ask the same are told apart by their order."""
        with self._db:
            self._db.execute("BEGIN")
            for inputs, asked in rows:
                digest = hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()
                [copy] = self._db.execute("SELECT max(copy) FROM rows WHERE digest = ?", [digest]).fetchone()
                copy = (copy or 0) + 1
                key = hashlib.sha256(f"{digest}{copy}".encode()).hexdigest()[:16]
                self._db.execute("INSERT INTO rows VALUES (NULL, ?, ?, ?, ?)", [digest, copy, key, json.dumps(inputs)])

    def record(self, each: Try) -> None:
        values = each.run, each.key, each.number, each.status, each.spent.usd, msgspec.json.encode(each).decode()
        self._db.execute("INSERT OR REPLACE INTO tries VALUES (?, ?, ?, ?, ?, ?)", values)

    def stopped_tries(self) -> Iterator[Try]:
        """Also those of rows that have since been edited or removed. Each may be recorded again meanwhile."""
        query, run = "SELECT record FROM tries WHERE status = 'stopped' AND run > ? ORDER BY run LIMIT 1", ""
        while found := self._db.execute(query, [run]).fetchone():
            yield (each := msgspec.json.decode(found[0], type=Try))
            run = each.run

    def all_tries(self) -> Iterator[Try]:
        return (msgspec.json.decode(record, type=Try) for (record,) in self._db.execute("SELECT record FROM tries"))

    def counts(self) -> dict[RowStatus, int]:
        counts: dict[RowStatus, int] = {"done": 0, "failed": 0, "stopped": 0}
        counts.update(self._db.execute("SELECT status, count(*) FROM lines GROUP BY status"))
        return counts

    def lines(self) -> Iterator[Line]:
        return (_line(*found) for found in self._db.execute(f"{_LINES} ORDER BY number"))

    def line(self, number: int) -> Line:
        return _line(*self._db.execute(f"{_LINES} WHERE number = ?", [number]).fetchone())

    def to_do(self, retry_failed: bool) -> Iterator[Line]:
        """In order, except that rows which an error stopped come last, so that they cannot hold up the others."""
        self._db.execute("DELETE FROM queue")
        queued = self._db.execute(
            "INSERT INTO queue SELECT number FROM lines WHERE status = 'stopped' OR (status = 'failed' AND ?) "
            "ORDER BY coalesce(json_extract(record, '$.faulted'), 0), number",
            [retry_failed],
        ).rowcount
        for place in range(1, queued + 1):  # an open cursor would keep the write-ahead log growing
            yield self.line(self._db.execute("SELECT number FROM queue WHERE rowid = ?", [place]).fetchone()[0])


def _line(number: int, key: str, inputs: str, record: str | None, usd: float) -> Line:
    return Line(number, key, json.loads(inputs), msgspec.json.decode(record, type=Try) if record else None, usd)
