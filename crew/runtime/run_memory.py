"""A run's use of the shared memory, with all blocking work kept off the event loop."""

import threading
import time
from collections.abc import Callable, Container
from pathlib import Path

import anyio
from anyio import from_thread, to_thread

from crew.memory.notes.embedder import Embedder
from crew.memory.notes.ranking import Hit
from crew.memory.notes.search import NoteSearch
from crew.memory.notes.store import FILE_NAME, NoteStore, check_note
from crew.protocols.errors import CommandError, CrewError
from crew.protocols.secrets import Secrets

RECALLED_CHARS = 2000
BRIEF_NOTES = 3
BRIEF_CHARS = 600
BRIEF_QUERY_CHARS = 600
# How long a call may wait for a download, and for old notes to be embedded, before it makes do with keywords.
RECALL_SECONDS = 30.0
BRIEF_SECONDS = 5.0

Find = Callable[[NoteSearch, Callable[[], bool]], list[Hit]]


class RunMemory:
    def __init__(
        self,
        folder: Path,
        embedder: str | Embedder | None,
        notify: Callable[[str], None],
        secrets: Secrets | None = None,
    ) -> None:
        self._scrub = (secrets or Secrets([])).scrub
        self._folder = folder
        self._embedder = embedder
        self._notify = notify
        self._opened: tuple[NoteStore, NoteSearch] | None = None
        self._opening = threading.Lock()
        self._closed = False
        self._unwritten: list[tuple[str, str]] = []
        self._writing = anyio.Lock()
        # Searches queue here, not in the thread pool that the rest of the run needs, and never hold up a write.
        self._searching = anyio.Lock()

    async def remember(self, text: str, source: str) -> None:
        """The note is on disk at return. It is embedded by the next search."""
        try:
            check_note(text)
        except CrewError as error:
            raise CommandError(str(error)) from error
        self._unwritten.append((self._scrub(text), source))
        async with self._writing:
            # One commit takes the notes of all who are waiting. If it fails, the next of them tries again.
            if notes := self._unwritten[:]:
                await to_thread.run_sync(lambda: self._open()[0].add(notes))
                del self._unwritten[: len(notes)]

    async def recall(self, query: str, k: int = 5) -> list[str]:
        query = self._scrub(query)  # it may go to an embedding model
        hits = await self._find(query, lambda search, go_on: search.search(query, max(k, 0), go_on), RECALL_SECONDS)
        return [self._scrub(_line(hit, RECALLED_CHARS)) for hit in hits]

    async def relevant(self, query: str, without: Container[str] = ()) -> list[str]:
        """A few short notes for a brief, if any are close to it. Notes from the sources in `without` are left out."""
        query = self._scrub(query)[:BRIEF_QUERY_CHARS]
        hits = await self._find(
            query, lambda search, go_on: search.close_matches(query, BRIEF_NOTES, go_on), BRIEF_SECONDS
        )
        return [self._scrub(_line(hit, BRIEF_CHARS)) for hit in hits if hit.source not in without]

    async def aclose(self) -> None:
        self._closed = True
        with anyio.CancelScope(shield=True):
            async with self._writing, self._searching:
                if self._opened:
                    await to_thread.run_sync(self._opened[0].close)

    async def _find(self, query: str, find: Find, seconds: float) -> list[Hit]:
        if not query.strip() or not (self._opened or (self._folder / FILE_NAME).exists()):
            return []
        deadline = time.monotonic() + seconds

        def go_on() -> bool:
            from_thread.check_cancelled()
            return not self._closed and time.monotonic() < deadline

        def attempt() -> list[Hit] | None:
            if self._closed:
                return []
            store, search = self._open()
            if not store.newest(1):
                return []
            if search.downloading() and time.monotonic() < deadline:
                return None
            return find(search, go_on)

        while True:
            async with self._searching:
                if (hits := await to_thread.run_sync(attempt)) is not None:
                    return hits
            await anyio.sleep(0.25)

    def _open(self) -> tuple[NoteStore, NoteSearch]:
        with self._opening:
            if not self._opened:
                store = NoteStore(self._folder)
                search = NoteSearch(store, self._embedder, lambda text: from_thread.run_sync(self._notify, text))
                self._opened = store, search
            return self._opened


def _line(hit: Hit, limit: int) -> str:
    text = " ".join(hit.text.split())
    origin = ", ".join(filter(None, [hit.source, hit.date.astimezone().date().isoformat()]))
    return f"[{origin}] {text if len(text) <= limit else text[: limit - 1] + '…'}"
