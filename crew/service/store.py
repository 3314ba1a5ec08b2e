"""What `crew serve` stores besides the journals: its runs, its progress reports in Slack, and handled messages."""

import hashlib
import os
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from crew.launch.locks import hold
from crew.memory.database import Schema
from crew.memory.home import crew_home
from crew.protocols.errors import CrewError

_TABLES = """
CREATE TABLE runs (number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, unfinished INTEGER NOT NULL DEFAULT 0);
CREATE TABLE slack_reports (
    run TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    unfinished INTEGER NOT NULL, seq INTEGER NOT NULL DEFAULT 0, progress_ts TEXT NOT NULL DEFAULT ''
);
CREATE TABLE slack_messages (id TEXT PRIMARY KEY, time REAL NOT NULL)
"""
SCHEMA = Schema("server's store", _TABLES, migrations=())
_RETRY_SECONDS = 7 * 86400  # far longer than Slack goes on retrying an event


class Store:
    """There is one store for each team file, locked by the server that uses it."""

    def __init__(self, source: Path, resources: ExitStack) -> None:
        name = hashlib.sha256(os.fsencode(source)).hexdigest()[:16]
        self._path = crew_home() / "service" / f"{name}.db"
        if not hold(self._path.with_suffix(".lock"), resources):
            raise CrewError(f"Another `crew serve` is serving {source}. Stop it, or use another team file.")
        self._db = SCHEMA.open(self._path)
        resources.callback(self._db.close)
        self._execute("PRAGMA foreign_keys = ON")

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with SCHEMA.errors(self._path):
            return self._db.execute(statement, values).fetchall()

    def has(self, run: str) -> bool:
        return bool(self._execute("SELECT 1 FROM runs WHERE id = ?", run))

    def newest_first(self, before: str | None) -> list[str]:
        query = "SELECT id FROM runs WHERE ? IS NULL OR number < (SELECT number FROM runs WHERE id = ?)"
        return [id for (id,) in self._execute(f"{query} ORDER BY number DESC", before, before)]

    def unfinished(self) -> list[str]:
        return [id for (id,) in self._execute("SELECT id FROM runs WHERE unfinished ORDER BY number")]

    def mark(self, run: str, unfinished: bool) -> None:
        self._upsert("runs", "id", run, unfinished)

    def forget(self, run: str) -> None:
        self._execute("DELETE FROM runs WHERE id = ?", run)

    def unfinished_reports(self) -> list[str]:
        return [run for (run,) in self._execute("SELECT run FROM slack_reports WHERE unfinished")]

    def mark_report(self, run: str, unfinished: bool) -> None:
        self._upsert("slack_reports", "run", run, unfinished)

    def _upsert(self, table: str, key: str, run: str, unfinished: bool) -> None:
        update = f"ON CONFLICT ({key}) DO UPDATE SET unfinished = excluded.unfinished"
        self._execute(f"INSERT INTO {table} ({key}, unfinished) VALUES (?, ?) {update}", run, unfinished)

    def report(self, run: str) -> tuple[int, str]:
        """The last event reported to the run's Slack thread, and the id of the progress message there."""
        [(seq, progress_ts)] = self._execute("SELECT seq, progress_ts FROM slack_reports WHERE run = ?", run)
        return seq, progress_ts

    def save_report(self, run: str, seq: int, progress_ts: str) -> None:
        self._execute("UPDATE slack_reports SET seq = ?, progress_ts = ? WHERE run = ?", seq, progress_ts, run)

    def has_handled(self, message: str) -> bool:
        return bool(self._execute("SELECT 1 FROM slack_messages WHERE id = ?", message))

    def mark_handled(self, message: str) -> None:
        self._execute("INSERT INTO slack_messages VALUES (?, ?)", message, time.time())
        self._execute("DELETE FROM slack_messages WHERE time < ?", time.time() - _RETRY_SECONDS)
