"""Reads a journal's rows as they are stored, so that a copy keeps what decoding drops, such as `masked`."""

from typing import NamedTuple

from crew.memory.journal.store import SCHEMA, Journal, Row
from crew.protocols.events import Event


class Stored(NamedTuple):
    event: Event
    row: Row


class StoredJournal(Journal):
    def stored(self) -> list[Stored]:
        events = [event for _, event in self.read()]
        with SCHEMA.errors(self.path):
            rows = self._db.execute("SELECT type, body FROM events ORDER BY seq LIMIT ?", [len(events)])
            return [Stored(event, row) for event, row in zip(events, rows, strict=True)]
