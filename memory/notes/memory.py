"""The shared memory: notes that outlive a run."""

from __future__ import annotations

import builtins
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

from crew.memory.notes.embedder import Embedder
from crew.memory.notes.ranking import Hit
from crew.memory.notes.search import NoteSearch
from crew.memory.notes.store import Note, NoteStore

__all__ = ["Hit", "Memory", "Note"]


class Memory:
    """Notes in a folder, found by meaning and by keyword. Threads and processes may share one.

    `embedder` is a hub repository or a folder with an ONNX model, or an object with `name` and `embed(texts)`.
    By default it is the model that the store last used, else all-MiniLM-L6-v2.
    """

    def __init__(self, folder: str | Path, embedder: str | Embedder | None = None) -> None:
        self._store = NoteStore(Path(folder).expanduser())
        self._search = NoteSearch(self._store, embedder, logging.getLogger("crew.memory").warning)

    def add(self, texts: Sequence[str], source: str = "") -> builtins.list[int]:
        """One id for each text, in order. A duplicate gives the id of the note that it repeats."""
        return self.update(_pairs(texts, source))

    def replace(self, texts: Sequence[str], source: str) -> builtins.list[int]:
        """Make these the only notes of a source. With no texts, the source is forgotten."""
        return self.update(_pairs(texts, source), replacing=[source])

    def update(
        self,
        notes: Sequence[tuple[str, str]],
        replacing: Iterable[str] = (),
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> builtins.list[int]:
        """Add (text, source) pairs and forget the other notes of the sources in `replacing`, all or nothing.

        Once they are stored, `progress` is told how many are embedded, and how many need it.
        """
        ids = self._store.add(notes, replacing)
        missing = self._search.not_embedded(ids)
        progress(0, len(missing))
        if missing:
            self._wait_for_download()
            self._search.embed_notes(missing, lambda done: progress(done, len(missing)))
        return ids

    def search(self, query: str, k: int = 10) -> builtins.list[Hit]:
        """At most `k` notes, best first."""
        if k <= 0 or not query.strip() or not self._store.newest(1):
            return []
        self._wait_for_download()
        return self._search.search(query, k)

    def list(self, limit: int | None = None) -> builtins.list[Note]:
        """Newest first."""
        return self._store.newest(limit)

    def forget(self, ids: int | Iterable[int]) -> int:
        """Delete notes, and say how many there were. An id is never used again."""
        return self._store.forget([ids] if isinstance(ids, int) else ids)

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait_for_download(self) -> None:
        while self._search.downloading():
            time.sleep(0.05)


def _pairs(texts: Sequence[str], source: str) -> list[tuple[str, str]]:
    return [(text, source) for text in ([texts] if isinstance(texts, str) else texts)]
