"""The file contents that all runs share. They are stored in chunks, and each chunk is stored once."""

import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crew.memory.database import Schema

_TABLES = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE chunks (digest BLOB PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE contents (digest BLOB PRIMARY KEY, chunks BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE holds (run TEXT, digest BLOB, PRIMARY KEY (run, digest)) WITHOUT ROWID;
CREATE TABLE snapshots (run TEXT UNIQUE, workspace BLOB, digest BLOB NOT NULL)
"""
SCHEMA = Schema("store of file contents", _TABLES)

_DIGEST_BYTES = 16
_BATCH_BYTES, _BATCH_FILES = 16_000_000, 5000  # written at once, so that no run waits long for another
_MIN_CHUNK, _MAX_CHUNK = 8192, 131_072
_CLASSES = bytes(byte & 3 for byte in hashlib.shake_128(b"chunks").digest(256))
_BOUNDARY = bytes([0, 1, 2, 3, 1, 0, 2])  # byte classes that come in this order about every 16 kB
_SEPARATORS = (b"\n", b",", b" ")


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def open_private(schema: Schema, path: Path) -> sqlite3.Connection:
    """Open a store, and let only the user read it."""
    db = schema.open(path)
    for ending in ("", "-wal", "-shm"):
        with suppress(OSError):
            Path(f"{path}{ending}").chmod(0o600)
    return db


class Contents:
    """Contents stay while a run holds them, by itself or through its snapshot of a workspace. Not thread-safe."""

    def __init__(self, runs_folder: Path) -> None:
        self._runs = runs_folder
        self._path = runs_folder / ".contents" / "contents.db"  # no run's name starts with a dot
        self._db: sqlite3.Connection | None = None
        self._pending: dict[tuple[str, bytes], bytes] = {}
        self._pending_bytes = 0

    def add(self, run: str, digest: bytes, data: bytes) -> None:
        """It is durable after `flush`."""
        self._pending[run, digest] = data
        self._pending_bytes += len(data)
        if self._pending_bytes > _BATCH_BYTES or len(self._pending) > _BATCH_FILES:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            with self._transaction("IMMEDIATE") as db:
                for (_, digest), data in self._pending.items():
                    _insert(db, digest, data)
                db.executemany("INSERT OR IGNORE INTO holds VALUES (?, ?)", self._pending)
            self._pending, self._pending_bytes = {}, 0

    def get(self, run: str, digest: bytes) -> bytes | None:
        if (run, digest) in self._pending or not self._path.exists():
            return self._pending.get((run, digest))
        with self._transaction() as db:
            return _read(db, digest)

    def borrow_snapshot(self, run: str, workspace: bytes) -> bytes | None:
        """The latest snapshot of a workspace. The run holds it until it saves its own."""
        with self._transaction("IMMEDIATE") as db:
            query = "SELECT digest FROM snapshots WHERE workspace = ? ORDER BY rowid DESC"
            if not (row := db.execute(query, (workspace,)).fetchone()):
                return None
            db.execute("REPLACE INTO snapshots VALUES (?, ?, ?)", (run, workspace, row[0]))
            return _read(db, row[0])

    def save_snapshot(self, run: str, workspace: bytes | None, data: bytes) -> bytes:
        """Returns its digest. Without a workspace, no other run borrows it."""
        self.flush()
        with self._transaction("IMMEDIATE") as db:
            _insert(db, digest := digest_of(data), data)
            db.execute("REPLACE INTO snapshots VALUES (?, ?, ?)", (run, workspace, digest))
        return digest

    def free(self, named_in: Callable[[bytes], Iterable[bytes]]) -> None:
        """Drop what only deleted runs held. `named_in` gives the digests that a snapshot names."""
        if not self._path.exists():
            return
        needed: set[bytes] = set()
        read: set[bytes] = set()

        def read_snapshots(db: sqlite3.Connection) -> None:
            for run, digest in db.execute("SELECT run, digest FROM snapshots").fetchall():
                if digest not in read and (self._runs / run).exists() and (data := _read(db, digest)):
                    read.add(digest)
                    needed.update([digest], named_in(data))

        with self._transaction() as db:  # the slow part, for which live runs need not wait
            read_snapshots(db)
        with self._transaction("IMMEDIATE") as db:
            for table in ("holds", "snapshots"):
                runs = db.execute(f"SELECT DISTINCT run FROM {table}").fetchall()
                gone = [row for row in runs if not (self._runs / row[0]).exists()]
                db.executemany(f"DELETE FROM {table} WHERE run = ?", gone)
            read_snapshots(db)
            needed.update(digest for (digest,) in db.execute("SELECT digest FROM holds"))
            _keep_only(db, "contents", needed)
            lists = db.execute("SELECT chunks FROM contents")
            _keep_only(db, "chunks", {chunk for (chunks,) in lists for chunk in _digests(chunks)})

    def close(self) -> None:
        self._pending, self._pending_bytes = {}, 0
        if self._db:
            self._db.close()
            self._db = None

    @contextmanager
    def _transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        with SCHEMA.errors(self._path):
            self._db = self._db or open_private(SCHEMA, self._path)
            with self._db:
                self._db.execute(f"BEGIN {kind}")
                yield self._db


def _split(data: bytes) -> Iterator[bytes]:
    """Cut where the bytes themselves say, so that an insertion changes only the chunks around it."""
    classes, start = data.translate(_CLASSES) if len(data) > _MIN_CHUNK else b"", 0
    while start < len(data):
        found = classes.find(_BOUNDARY, start + _MIN_CHUNK, start + _MAX_CHUNK)
        end = found if found > 0 else _cut_in_plain_data(data, start)
        yield data[start:end]
        start = end


def _cut_in_plain_data(data: bytes, start: int) -> int:
    """Where to cut data too uniform to hold the boundary, such as a table: at the row with the greatest checksum."""
    if start + _MAX_CHUNK < len(data):
        window = data[start + _MIN_CHUNK : start + _MAX_CHUNK]
        for separator in _SEPARATORS:
            if rows := window.split(separator)[1:-1]:
                return start + _MIN_CHUNK + window.find(separator + max(rows, key=zlib.crc32) + separator)
    return start + _MAX_CHUNK


def _digests(joined: bytes) -> list[bytes]:
    return [joined[start : start + _DIGEST_BYTES] for start in range(0, len(joined), _DIGEST_BYTES)]


def _insert(db: sqlite3.Connection, digest: bytes, data: bytes) -> None:
    if not db.execute("SELECT 1 FROM contents WHERE digest = ?", (digest,)).fetchone():
        chunks = [(digest_of(chunk), chunk) for chunk in _split(data)]
        db.executemany("INSERT OR IGNORE INTO chunks VALUES (?, ?)", chunks)
        db.execute("INSERT INTO contents VALUES (?, ?)", (digest, b"".join(name for name, _ in chunks)))


def _read(db: sqlite3.Connection, digest: bytes) -> bytes | None:
    if not (row := db.execute("SELECT chunks FROM contents WHERE digest = ?", (digest,)).fetchone()):
        return None
    query = "SELECT data FROM chunks WHERE digest = ?"
    return b"".join(db.execute(query, (chunk,)).fetchone()[0] for chunk in _digests(row[0]))


def _keep_only(db: sqlite3.Connection, table: str, digests: set[bytes]) -> None:
    unused = [row for row in db.execute(f"SELECT digest FROM {table}") if row[0] not in digests]
    db.executemany(f"DELETE FROM {table} WHERE digest = ?", unused)
