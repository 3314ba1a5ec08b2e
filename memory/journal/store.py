"""A run's events on disk."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from crew.memory.database import Schema
from crew.protocols.errors import CrewError
from crew.protocols.events import AnyEvent, Event

_TABLES = """
CREATE TABLE events (seq INTEGER PRIMARY KEY, type TEXT NOT NULL, posted INTEGER, body BLOB NOT NULL);
CREATE INDEX posts ON events (seq) WHERE posted;
CREATE TABLE drafts (thread TEXT PRIMARY KEY, reasoning TEXT NOT NULL, text TEXT NOT NULL)
"""
SCHEMA = Schema("journal", _TABLES, migrations=())
_ROWS_AT_ONCE = 400
_decode = msgspec.json.Decoder(AnyEvent).decode

Row = tuple[str, bytes]
Draft = tuple[str, str]  # the reasoning and the text of a reply that is still streaming


def row(event: Event) -> Row:
    return str(event.__struct_config__.tag), msgspec.json.encode(event)


class Journal:
    """A connection to a journal. Any process may read and post; only the run's own process appends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = SCHEMA.open(path)
        with SCHEMA.errors(path):
            self._db.execute("PRAGMA cache_size = 64")  # pages; it is read in order and written at its end
        self._sync: bool | None = None

    def close(self) -> None:
        self._db.close()

    def read(self, after: int = 0, *, only: Iterable[type[Event]] = ()) -> Iterator[tuple[int, Event]]:
        """Events with their sequence numbers, oldest first."""
        tags = [kind.__struct_config__.tag for kind in only]
        of_type = f"AND type IN ({', '.join('?' * len(tags))})" if tags else ""
        return self._select(f"seq > ? {of_type} ORDER BY seq", after, *tags)

    def at(self, seq: int) -> Event:
        [(_, event)] = self._select("seq = ?", seq)
        return event

    def last_seq(self) -> int:
        with SCHEMA.errors(self.path):
            return self._db.execute("SELECT max(seq) FROM events").fetchone()[0] or 0

    def posted(self, after: int) -> Iterator[tuple[int, Event]]:
        return self._select("posted AND seq > ? ORDER BY seq", after)

    def _select(self, condition: str, *values: object) -> Iterator[tuple[int, Event]]:
        with SCHEMA.errors(self.path):
            for seq, body in self._db.execute(f"SELECT seq, body FROM events WHERE {condition}", values):
                try:
                    event = _decode(body)
                except (msgspec.DecodeError, UnicodeDecodeError, TypeError) as error:
                    raise CrewError(
                        f"Event {seq} of the journal at {self.path} cannot be read ({error}). It is damaged or "
                        "from a newer Crew, and was left untouched. Upgrade Crew, or restore a copy."
                    ) from error
                yield seq, event

    def drafts(self) -> dict[str, Draft]:
        with SCHEMA.errors(self.path):
            return {thread: (reasoning, text) for thread, reasoning, text in self._db.execute("SELECT * FROM drafts")}

    def post(self, event: Event) -> None:
        with self._writing() as db:
            db.execute("INSERT INTO events (type, posted, body) VALUES (?, 1, ?)", row(event))

    def append(
        self, rows: Sequence[Row], drafts: Mapping[str, Draft] | None = None, sync: bool = True, wait: bool = True
    ) -> None:
        """Write the rows in one transaction. `drafts`, if given, replace the earlier ones.

        They survive a crash of this process. With `sync`, they and all earlier rows survive a power cut too.
        Without `wait`, it raises `WouldWait` in place of waiting for another process or for a checkpoint.
        """
        with self._writing(sync, wait) as db:
            # Few statements: after each, this thread must get the GIL back from a busy event loop.
            if len(rows) > _ROWS_AT_ONCE or drafts is not None:  # one statement is a transaction by itself
                db.execute("BEGIN IMMEDIATE")
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                some = rows[start : start + _ROWS_AT_ONCE]
                marks = ", ".join(["(?, ?)"] * len(some))
                db.execute(f"INSERT INTO events (type, body) VALUES {marks}", [value for row in some for value in row])
            if drafts is not None:
                db.execute("DELETE FROM drafts")
                db.executemany("INSERT INTO drafts VALUES (?, ?, ?)", [(id, *draft) for id, draft in drafts.items()])

    @contextmanager
    def _writing(self, sync: bool = True, wait: bool = True) -> Iterator[sqlite3.Connection]:
        with SCHEMA.errors(self.path), self._db:
            self._db.allow_waiting(wait)
            if sync != self._sync:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._sync = sync
            yield self._db
