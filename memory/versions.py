"""The contents of the files that a run changed or could have changed, by version."""

import hashlib
import os
import sqlite3
import stat
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from crew.memory.database import Schema

KEEP_LIMIT = 25_000_000  # bytes; a larger file is noted, but not kept
UNKEPT = "unkept"  # starts the version of such a file

_TABLES = """
CREATE TABLE contents (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE facts (kind TEXT, name BLOB, value BLOB NOT NULL, PRIMARY KEY (kind, name)) WITHOUT ROWID
"""
SCHEMA = Schema("store of file versions", _TABLES, migrations=())

# The kinds of fact that are stored about the workspace:
#   baseline: each file and folder as last seen.
#   ignores: each folder's ignore rules, from before the running commands.
#   running: the threads whose commands may have changed something since the baseline.
#   made: the folders that the run created.
#   history: what `crew/workspace/history.py` knows of git.
Kind = Literal["baseline", "ignores", "running", "made", "history"]


class Content(NamedTuple):
    data: bytes  # of a link, its target
    mode: int  # as in `st_mode`

    @property
    def version(self) -> str:
        return f"{hashlib.sha256(self.data).hexdigest()[:32]}-{self.mode:o}"

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Versions:
    """A run's store of file contents. The first write creates it, and writes are durable after `commit`."""

    def __init__(self, run_folder: Path) -> None:
        self._path = run_folder / "files.db"
        self._db: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def keep(self, content: Content) -> str:
        version = content.version
        with self._writing() as db:
            db.execute("INSERT OR IGNORE INTO contents VALUES (?, ?)", (version.partition("-")[0], content.data))
        return version

    def get(self, version: str) -> Content | None:
        """None for a version that was not kept."""
        digest, _, mode = version.partition("-")
        rows = self._select("SELECT data FROM contents WHERE digest = ?", digest)
        return Content(rows[0][0], int(mode, 8)) if rows else None

    def facts(self, kind: Kind) -> dict[str, bytes]:
        rows = self._select("SELECT name, value FROM facts WHERE kind = ?", kind)
        return {os.fsdecode(name): value for name, value in rows}

    def note(self, kind: Kind, facts: Mapping[str, bytes | None]) -> None:
        """Set facts, or drop those given None."""
        for name, value in facts.items():
            with self._writing() as db:
                if value is None:
                    db.execute("DELETE FROM facts WHERE kind = ? AND name = ?", (kind, os.fsencode(name)))
                else:
                    db.execute("REPLACE INTO facts VALUES (?, ?, ?)", (kind, os.fsencode(name), value))

    def commit(self) -> None:
        with self._lock, SCHEMA.errors(self._path):
            if self._db:
                self._db.commit()

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
                self._db = None

    def _select(self, query: str, key: str) -> list[tuple[bytes, ...]]:
        with self._lock, SCHEMA.errors(self._path):
            return self._open().execute(query, (key,)).fetchall() if self._db or self._path.exists() else []

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, SCHEMA.errors(self._path):
            db = self._open()
            if not db.in_transaction:
                db.execute("BEGIN IMMEDIATE")
            yield db

    def _open(self) -> sqlite3.Connection:
        self._db = self._db or SCHEMA.open(self._path)
        return self._db
