"""One embedder's FAISS index, kept in step with the store."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

import faiss
import numpy as np
from numpy.typing import NDArray

from crew.memory.notes.embedder import Embedder, EmbedderUnavailable
from crew.memory.notes.store import NoteStore

BATCH = 32
PAGE = 1024
MAX_EMBEDDED_CHARS = 4000


class VectorIndex:
    """For one thread at a time. Vectors are stored under their embedder's name, so two embedders never mix."""

    def __init__(self, store: NoteStore, embedder: Embedder) -> None:
        self._store = store
        self._embedder = embedder
        self._index = _empty_index(1)
        self._ids: list[int] = []  # ascending, one for each place in the index
        self._forgets = 0

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Vectors of length 1, or 0 for a text that the embedder cannot read."""
        vectors = np.asarray(self._embedder.embed([text[:MAX_EMBEDDED_CHARS] for text in texts]), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
            raise EmbedderUnavailable("it did not give one vector of numbers for each text")
        unit: NDArray[np.float32] = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return unit

    def embed_notes(self, ids: Sequence[int], go_on: Callable[[], bool] = lambda: True) -> dict[int, bytes]:
        """Each batch is stored as it is made, so an interruption wastes little."""
        made: dict[int, bytes] = {}
        for start in range(0, len(ids), BATCH):
            if not go_on():
                break
            if notes := self._store.get(ids[start : start + BATCH]):
                vectors = self.embed([note.text for note in notes]).astype("<f2")
                batch = {note.id: vector.tobytes() for note, vector in zip(notes, vectors, strict=True)}
                self._store.add_vectors(batch, self._embedder.name)
                made |= batch
        return made

    def catch_up(self, size: int, go_on: Callable[[], bool]) -> None:
        """Bring the index up to date with the store, embedding new notes for as long as `go_on` allows."""
        faiss.omp_set_num_threads(1)  # set for each thread; a pool would spin between searches
        forgets = self._store.forgets()
        if (size, forgets) != (self._index.d, self._forgets):
            self._index, self._ids, self._forgets = _empty_index(size), [], forgets
        while page := self._store.vectors_after(self._ids[-1] if self._ids else 0, self._embedder.name, PAGE):
            ready = {note: vector for note, vector in page.items() if vector and len(vector) == 2 * size}
            ready |= self.embed_notes([note for note in page if note not in ready], go_on)
            if any(len(vector) != 2 * size for vector in ready.values()):
                raise EmbedderUnavailable("its vectors differ in size")
            ids = list(takewhile(ready.__contains__, page))
            self._index.add(np.frombuffer(b"".join(ready[note] for note in ids), "<f2").reshape(-1, size))
            self._ids += ids
            if len(ids) < len(page) and not go_on():
                return

    def nearest(self, query: NDArray[np.float32], k: int) -> list[int]:
        if not self._ids or not query.any():
            return []
        _, places = self._index.search(query[None], min(k, len(self._ids)))
        return [self._ids[place] for place in places[0]]

    def cosines(self, query: NDArray[np.float32], ids: Iterable[int]) -> tuple[dict[int, float], dict[int, float]]:
        """For those of the notes that are indexed: how like the query each is, and how like the one before it."""
        places = {note: bisect_left(self._ids, note) for note in sorted(ids)}
        known = [note for note, place in places.items() if self._ids[place : place + 1] == [note]]
        vectors = self._index.reconstruct_batch(np.array([places[note] for note in known], np.int64))
        to_query, to_previous = (vectors * query).sum(axis=1), (vectors[1:] * vectors[:-1]).sum(axis=1)
        return dict(zip(known, to_query.tolist(), strict=True)), dict(zip(known[1:], to_previous.tolist(), strict=True))


def _empty_index(size: int) -> faiss.Index:
    """An exact search at half precision: nothing to train or build, and half the memory to read."""
    return faiss.IndexScalarQuantizer(size, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
