"""Searching a store by meaning and by keyword, or by keyword alone when there is no embedder."""

from __future__ import annotations

import heapq
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from crew.memory.notes.embedder import DEFAULT_EMBEDDER, Embedder, EmbedderUnavailable, LocalEmbedder
from crew.memory.notes.ranking import REACH, Candidates, Hit, close_to, rank
from crew.memory.notes.store import NoteStore, well_formed

if TYPE_CHECKING:
    from crew.memory.notes.vector_index import VectorIndex

MAX_QUERY_CHARS = 2000
QUERY_CUT = f"[Only the first {MAX_QUERY_CHARS:,} characters of the query were searched for.]"
POOL = 20
KEYWORD_EFFORT = 1000
BRIEF_EFFORT = 200


class NoteSearch:
    """Searches one store. `warn` is called once, the first time that the embedder is unavailable."""

    def __init__(self, store: NoteStore, embedder: str | Embedder | None, warn: Callable[[str], None]) -> None:
        embedder = embedder or store.last_embedder() or DEFAULT_EMBEDDER
        self._embedder = LocalEmbedder(embedder) if isinstance(embedder, str) else embedder
        self._store = store
        self._warn = warn
        self._warned = self._worked = False
        self._lock = threading.Lock()

    def downloading(self) -> bool:
        """Starts the embedder's download if it needs one, and says whether that is worth waiting for."""
        return isinstance(self._embedder, LocalEmbedder) and self._embedder.files().arriving

    def not_embedded(self, ids: Sequence[int]) -> list[int]:
        return self._store.without_vectors(ids, self._embedder.name)

    def embed_notes(self, ids: Sequence[int], progress: Callable[[int], None]) -> None:
        """`progress` is told how many are done."""
        from crew.memory.notes.vector_index import BATCH

        with self._embedding():
            for start in range(0, len(ids), BATCH):
                self._index.embed_notes(ids[start : start + BATCH])
                progress(min(start + BATCH, len(ids)))

    def search(self, query: str, k: int, go_on: Callable[[], bool] = lambda: True) -> list[Hit]:
        """Notes that have no vector yet are embedded first, for as long as `go_on` allows."""
        query = well_formed(query[:MAX_QUERY_CHARS])
        keywords = self._store.keyword_scores(query, max(k, KEYWORD_EFFORT))
        return rank(self._gather(query, keywords, max(k, POOL), REACH, go_on))[:k]

    def close_matches(self, query: str, k: int, go_on: Callable[[], bool]) -> list[Hit]:
        """A cheaper search, for notes that are close to the query in their own right."""
        query = well_formed(query[:MAX_QUERY_CHARS])
        keywords = self._store.keyword_scores(query, BRIEF_EFFORT)
        hits = close_to(query, Candidates(self._store.get(_best(keywords, 2 * k)), keywords, {}, {}))
        # With hundreds of similar tasks, keywords alone usually find enough, which saves embedding the query.
        if len(hits) < k:
            hits = close_to(query, self._gather(query, keywords, 2 * k, 0, go_on))
        return hits[:k]

    def _gather(
        self, query: str, keywords: dict[int, float], pool: int, reach: int, go_on: Callable[[], bool]
    ) -> Candidates:
        """The best notes by keyword and by meaning, with their neighbours."""
        ids = _around(_best(keywords, pool), reach)
        cosines: tuple[dict[int, float], dict[int, float]] = {}, {}
        with self._embedding():
            (vector,) = self._index.embed([query])
            self._index.catch_up(len(vector), go_on)
            ids |= _around(self._index.nearest(vector, pool), reach)
            cosines = self._index.cosines(vector, ids)
        return Candidates(self._store.get(ids), keywords, *cosines)

    @cached_property
    def _index(self) -> VectorIndex:
        from crew.memory.notes.vector_index import VectorIndex

        return VectorIndex(self._store, self._embedder)

    @contextmanager
    def _embedding(self) -> Iterator[None]:
        """Work that needs the embedder, and is skipped without one."""
        with self._lock:
            try:
                yield
            except EmbedderUnavailable as error:
                if not self._warned:
                    self._warned = True
                    self._warn(f"Searching the memory by keyword, without the embedder {self._embedder.name}: {error}")
            else:
                # Only a name that has worked is kept, and only one that a later process can load from the name alone.
                if not self._worked and isinstance(self._embedder, LocalEmbedder):
                    self._store.set_last_embedder(self._embedder.name)
                self._worked = True


def _best(scores: dict[int, float], count: int) -> list[int]:
    return heapq.nlargest(count, scores, key=lambda note: (scores[note], note))


def _around(ids: Sequence[int], reach: int) -> set[int]:
    return {note + step for note in ids for step in range(-reach, reach + 1)}
