"""The notes on disk. Any number of threads and processes may share a store."""

import hashlib
import json
import re
import sqlite3
import threading
import time
import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from crew.memory.database import Schema
from crew.memory.notes.keywords import keyword_scores, terms
from crew.protocols.errors import CrewError

FILE_NAME = "notes.db"
MAX_NOTE_CHARS = 100_000
_TABLES = """
CREATE TABLE notes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, fingerprint BLOB NOT NULL UNIQUE,
    source TEXT NOT NULL, written REAL NOT NULL, text TEXT NOT NULL);
CREATE TABLE vectors (
    note INTEGER NOT NULL, embedder TEXT NOT NULL, vector BLOB NOT NULL, UNIQUE (note, embedder));
CREATE VIRTUAL TABLE words USING fts5(
    terms, tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'");
CREATE TABLE state (embedder TEXT, forgets INTEGER NOT NULL);
INSERT INTO state VALUES (NULL, 0)
"""
AMONG = "IN (SELECT value FROM json_each(?))"
# A note is shown with one source, which must be one that still gives it.
_MEND_SOURCE = """UPDATE notes SET source = (SELECT min(source) FROM sources WHERE note = id)
                  WHERE id = ? AND NOT EXISTS (SELECT 1 FROM sources WHERE note = id AND source = notes.source)"""


def _add_sources(db: sqlite3.Connection) -> None:
    """Format 2 lists every source of a note, so that replacing one file keeps what another also says."""
    db.execute("CREATE TABLE sources (source TEXT, note INTEGER, PRIMARY KEY (source, note)) WITHOUT ROWID")
    db.execute("CREATE INDEX sources_by_note ON sources (note)")
    db.execute("INSERT INTO sources SELECT source, id FROM notes")


SCHEMA = Schema("memory", _TABLES, migrations=(_add_sources,))


@dataclass(frozen=True)
class Note:
    id: int
    text: str
    source: str
    date: datetime


class NoteStore:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._db: sqlite3.Connection | None = SCHEMA.open(self._path)
        self._lock = threading.Lock()

    def add(self, notes: Sequence[tuple[str, str]], replacing: Iterable[str] = ()) -> list[int]:
        """Store (text, source) pairs, all or none. A duplicate gives the id of the note that it repeats.

        The sources in `replacing` lose their other notes. A note that is given again keeps its id and its vector.
        """
        for text, _ in notes:
            check_note(text)
        ids, now = [], time.time()
        notes = [(well_formed(text), well_formed(source)) for text, source in notes]
        with self._transaction("IMMEDIATE") as db:
            earlier = _drop_sources(db, replacing, keeping={text for text, _ in notes})
            for text, source in notes:
                fingerprint = _fingerprint(text)
                row = db.execute("SELECT id FROM notes WHERE fingerprint = ?", (fingerprint,)).fetchone()
                if not row:
                    insert = "INSERT INTO notes (fingerprint, source, written, text) VALUES (?, ?, ?, ?)"
                    row = (db.execute(insert, (fingerprint, source, now, text)).lastrowid,)
                    db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (row[0], " ".join(terms(text))))
                db.execute("INSERT OR IGNORE INTO sources VALUES (?, ?)", (source, row[0]))
                ids.append(row[0])
            db.executemany(_MEND_SOURCE, [(note,) for note in earlier])
        return ids

    def forget(self, ids: Iterable[int]) -> int:
        with self._transaction("IMMEDIATE") as db:
            return _forget(db, ids)

    def newest(self, limit: int | None) -> list[Note]:
        return self._notes("ORDER BY id DESC LIMIT ?", -1 if limit is None else max(limit, 0))

    def get(self, ids: Iterable[int]) -> list[Note]:
        return self._notes(f"WHERE id {AMONG} ORDER BY id", json.dumps(list(ids)))

    def keyword_scores(self, query: str, effort: int) -> dict[int, float]:
        with self._transaction() as db:
            return keyword_scores(db, query, effort)

    def forgets(self) -> int:
        """How many notes were ever forgotten, by any process."""
        with self._transaction() as db:
            return int(db.execute("SELECT forgets FROM state").fetchone()[0])

    def last_embedder(self) -> str | None:
        with self._transaction() as db:
            name: str | None = db.execute("SELECT embedder FROM state").fetchone()[0]
        return name

    def set_last_embedder(self, name: str) -> None:
        if name != self.last_embedder():
            with self._transaction("IMMEDIATE") as db:
                db.execute("UPDATE state SET embedder = ?", (name,))

    def vectors_after(self, note: int, embedder: str, limit: int) -> dict[int, bytes | None]:
        """The next notes, in order, each with its vector if this embedder has made one."""
        select = """SELECT id, vector FROM notes LEFT JOIN vectors ON note = id AND embedder = ?
                    WHERE id > ? ORDER BY id LIMIT ?"""
        with self._transaction() as db:
            return dict(db.execute(select, (embedder, note, limit)))

    def without_vectors(self, ids: Iterable[int], embedder: str) -> list[int]:
        select = f"""SELECT id FROM notes LEFT JOIN vectors ON note = id AND embedder = ?
                     WHERE id {AMONG} AND note IS NULL"""
        with self._transaction() as db:
            return [note for (note,) in db.execute(select, (embedder, json.dumps(list(ids))))]

    def add_vectors(self, vectors: dict[int, bytes], embedder: str) -> None:
        insert = "INSERT OR REPLACE INTO vectors SELECT id, ?, ? FROM notes WHERE id = ?"  # unless forgotten meanwhile
        with self._transaction("IMMEDIATE") as db:
            db.executemany(insert, [(embedder, vector, note) for note, vector in vectors.items()])

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
            self._db = None

    def _notes(self, clause: str, argument: str | int) -> list[Note]:
        with self._transaction() as db:
            rows = db.execute(f"SELECT id, text, source, written FROM notes {clause}", (argument,)).fetchall()
        return [Note(note, text, source, datetime.fromtimestamp(when, UTC)) for note, text, source, when in rows]

    @contextmanager
    def _transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        with self._lock, SCHEMA.errors(self._path):
            if not self._db:
                raise CrewError(f"The memory at {self._path} was closed. Open it again.")
            with self._db:
                self._db.execute(f"BEGIN {kind}")
                yield self._db


def _forget(db: sqlite3.Connection, ids: Iterable[int]) -> int:
    among = (json.dumps(list(ids)),)
    db.execute(f"DELETE FROM words WHERE rowid {AMONG}", among)
    db.execute(f"DELETE FROM vectors WHERE note {AMONG}", among)
    db.execute(f"DELETE FROM sources WHERE note {AMONG}", among)
    forgotten = db.execute(f"DELETE FROM notes WHERE id {AMONG}", among).rowcount
    db.execute("UPDATE state SET forgets = forgets + ?", (forgotten,))
    return forgotten


def _drop_sources(db: sqlite3.Connection, sources: Iterable[str], keeping: Container[str]) -> set[int]:
    """Forget the notes that only these sources gave, but for the texts to keep. Returns all the notes they gave."""
    notes: set[int] = set()
    for source in map(well_formed, sources):
        notes.update(note for (note,) in db.execute("SELECT note FROM sources WHERE source = ?", (source,)))
        db.execute("DELETE FROM sources WHERE source = ?", (source,))
    if notes:
        select = f"SELECT id, text FROM notes WHERE id {AMONG} AND NOT EXISTS (SELECT 1 FROM sources WHERE note = id)"
        _forget(db, [note for note, text in db.execute(select, (json.dumps(list(notes)),)) if text not in keeping])
    return notes


def check_note(text: str) -> None:
    if len(text) > MAX_NOTE_CHARS:
        raise CrewError(f"A note may have {MAX_NOTE_CHARS:,} characters, and this one has {len(text):,}. Split it.")
    if not text.strip():
        raise CrewError("A note cannot be empty. Give the text to remember.")


def well_formed(text: str) -> str:
    """JSON and file names can hold lone surrogates, which neither SQLite nor a tokenizer takes."""
    return text.encode(errors="replace").decode()


def _fingerprint(text: str) -> bytes:
    """A hash that ignores only case, spacing and a closing full stop: any other difference may change a fact."""
    plain = " ".join(unicodedata.normalize("NFC", text).lstrip("\ufeff").casefold().split())
    return hashlib.sha256(re.sub(r"(?<=\w)[.!。！]$", "", plain).encode()).digest()[:16]
