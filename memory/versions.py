"""The contents of the files that a run changed or could have changed, by version."""

import os
import sqlite3
import stat
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct, msgpack

from crew.memory.contents import Contents, digest_of, open_private
from crew.memory.database import Schema
from crew.protocols.errors import CrewError

KEEP_LIMIT = 25_000_000  # bytes; a larger file is noted, but not kept
UNKEPT = "unkept"  # starts the version of such a file

_TABLES = """
CREATE TABLE contents (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE facts (kind TEXT, name BLOB, value BLOB NOT NULL, PRIMARY KEY (kind, name)) WITHOUT ROWID
"""
# Format 2 has the same tables, but new contents and most of the baseline are in the store that runs share.
SCHEMA = Schema("store of file versions", _TABLES, migrations=(lambda db: None,))

# The kinds of fact that are stored about the workspace:
#   snapshot: the digest of the workspace's entries as first seen.
#   baseline: each file and folder as last seen, where that differs from the snapshot. Empty if it is gone.
#   ignores: each folder's ignore rules, from before the running commands.
#   running: the threads whose commands may have changed something since the baseline.
#   made: the folders that the run created.
#   history: what `crew/workspace/history.py` knows of git.
Kind = Literal["snapshot", "baseline", "ignores", "running", "made", "history"]


class Content(NamedTuple):
    data: bytes  # of a link, its target
    mode: int  # as in `st_mode`

    @property
    def version(self) -> str:
        return f"{digest_of(self.data).hex()}-{self.mode:o}"

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """What was last seen at a path."""

    version: str | None = None  # None for a folder, or for a tracked file that is gone
    stamp: tuple[int, ...] = ()  # a file's status, which proves the version right; a checksum of a folder's rules
    folder: int | None = None  # its inode
    coming: tuple[str | None, ...] = ()  # the version that a file command is about to write
    ignored: bool = False  # and so left out of copies of the workspace
    from_start: bool = False  # a folder that was there at the first scan, or an unkept file as the user left it
    names: int | None = None  # how many are in such a folder, if its files are not kept

    @property
    def is_kept(self) -> bool:
        return self.version is not None and not self.version.startswith(UNKEPT)

    @property
    def only_noted(self) -> bool:
        """Whether it is an ignored file that is not kept."""
        return self.ignored and self.version is not None and not self.is_kept


class Versions:
    """A run's store of file contents. The first write creates it, and writes are durable after `commit`."""

    def __init__(self, run_folder: Path) -> None:
        self.run_folder, self._path = run_folder, run_folder / "files.db"
        self._db: sqlite3.Connection | None = None
        self._run, self._contents = run_folder.name, Contents(run_folder.parent)
        self._lock = threading.Lock()

    def keep(self, content: Content) -> str:
        version = content.version
        with self._sharing() as contents:
            contents.add(self._run, _digest(version), content.data)
        return version

    def get(self, version: str) -> Content | None:
        """None for a version that was not kept."""
        digest, _, mode = version.partition("-")
        if rows := self._select("SELECT data FROM contents WHERE digest = ?", digest):
            return Content(rows[0][0], int(mode, 8))
        with self._lock:
            data = self._contents.get(self._run, _digest(version))
        return None if data is None else Content(data, int(mode, 8))

    def baseline(self) -> dict[str, Entry]:
        """Each path as last seen."""
        entries = {}
        if digest := self.facts("snapshot").get(""):
            with self._lock:
                data = self._contents.get(self._run, digest)
            if data is None:
                raise CrewError(
                    f"The kept files of run '{self._run}' are missing from {self._path.parent.parent / '.contents'}. "
                    "Restore that folder from a copy, or start a new run."
                )
            entries = _decode(data)
        for path, entry in self.facts("baseline").items():
            if entry:
                entries[path] = msgpack.decode(entry, type=Entry)
            else:
                entries.pop(path, None)
        return entries

    def is_ignored(self, path: str) -> bool:
        """Whether a file that the run changed is an ignored one."""
        rows = self._select("SELECT value FROM facts WHERE kind = 'baseline' AND name = ?", os.fsencode(path))
        return any(msgpack.decode(entry, type=Entry).ignored for (entry,) in rows if entry)

    def earlier_snapshot(self, workspace: Path) -> dict[str, Entry]:
        """What the latest run in a workspace first saw there. This run can `get` those versions too."""
        with self._sharing() as contents:
            data = contents.borrow_snapshot(self._run, os.fsencode(workspace))
        return _decode(data) if data else {}

    def save_snapshot(self, workspace: Path, entries: Mapping[str, Entry]) -> None:
        """Make these entries the whole baseline."""
        data = msgpack.encode((os.fsencode("\0".join(entries)), list(entries.values())))
        private = self._select("SELECT 1 FROM contents WHERE digest > ? LIMIT 1", "")  # from format 1
        with self._sharing() as contents:
            digest = contents.save_snapshot(self._run, None if private else os.fsencode(workspace), data)
        self.note("baseline", dict.fromkeys(self.facts("baseline")))
        self.note("snapshot", {"": digest})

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
            self._contents.flush()  # first, since facts name contents
            if self._db:
                self._db.commit()

    def close(self) -> None:
        with self._lock:
            self._contents.close()
            if self._db:
                self._db.close()
                self._db = None

    def _select(self, query: str, key: str | bytes) -> list[tuple[bytes, ...]]:
        with self._lock, SCHEMA.errors(self._path):
            return self._open().execute(query, (key,)).fetchall() if self._db or self._path.exists() else []

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, SCHEMA.errors(self._path):
            db = self._open()
            if not db.in_transaction:
                db.execute("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def _sharing(self) -> Iterator[Contents]:
        with self._lock:
            self._open()  # makes the run's folder, without which what it holds would be freed
            yield self._contents

    def _open(self) -> sqlite3.Connection:
        self._db = self._db or open_private(SCHEMA, self._path)
        return self._db


def free_contents(runs_folder: Path) -> None:
    """Free the contents that no run in the folder needs any more. It is safe beside live runs."""
    with closing(Contents(runs_folder)) as contents:
        contents.free(lambda data: (_digest(entry.version) for entry in _decode(data).values() if entry.version))


def _digest(version: str) -> bytes:
    """Empty for a version that names no contents."""
    try:
        return bytes.fromhex(version.partition("-")[0])
    except ValueError:
        return b""


def _decode(snapshot: bytes) -> dict[str, Entry]:
    paths, entries = msgpack.decode(snapshot, type=tuple[bytes, list[Entry]])
    return dict(zip(os.fsdecode(paths).split("\0"), entries, strict=False))
