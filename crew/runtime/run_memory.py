"""A run's use of its memory and knowledge, with all blocking work kept off the event loop."""

import threading
import time
from collections.abc import Callable, Container, Sequence
from pathlib import Path

import anyio
from anyio import from_thread, to_thread

from crew.memory.notes.embedder import Embedder
from crew.memory.notes.ranking import Hit
from crew.memory.notes.search import NoteSearch
from crew.memory.notes.store import FILE_NAME, NoteStore, check_note
from crew.protocols.errors import CommandError, CrewError
from crew.protocols.secrets import Secrets
from crew.runtime.knowledge import Knowledge

RECALLED_CHARS = 2000
BRIEF_NOTES = 3
BRIEF_CHARS = 600
BRIEF_QUERY_CHARS = 600
# How long a call may wait for a download, and for old notes to be embedded, before it makes do with keywords.
RECALL_SECONDS = 30.0
BRIEF_SECONDS = 5.0

Find = Callable[[NoteSearch, Callable[[], bool]], list[Hit]]


class RunMemory:
    """The team's notes in `folder`, if it keeps any, and its `knowledge` files, which are searched together."""

    def __init__(
        self,
        folder: Path | None,
        embedder: str | Embedder | None,
        notify: Callable[[str], None],
        secrets: Secrets | None = None,
        knowledge: Sequence[str] = (),
    ) -> None:
        self._scrub, self._notify = (secrets or Secrets([])).scrub, notify
        self._notes = _Store(folder, embedder, notify) if folder else None
        self._stores = [self._notes] if self._notes else []
        self._knowledge: tuple[Knowledge, _Store] | None = None
        if knowledge:
            files = Knowledge(knowledge)
            self._knowledge = files, _Store(files.folder, embedder, notify)
            self._stores.append(self._knowledge[1])
        self._unwritten: list[tuple[str, str]] = []
        self._writing = anyio.Lock()

    async def update_knowledge(self) -> None:
        """Of several runs that start at once, one reads and embeds the changed files while the others wait."""
        if not self._knowledge:
            return
        files, store = self._knowledge

        def replace(notes: list[tuple[str, str]], sources: set[str]) -> None:
            store.replace([(self._scrub(text), source) for text, source in notes], sources)

        now, faults = await to_thread.run_sync(files.look)
        while (unreadable := await to_thread.run_sync(files.update, now, replace)) is None:
            await anyio.sleep(0.25)
        for text in faults + unreadable:
            self._notify(text)

    async def remember(self, text: str, source: str) -> None:
        """The note is on disk at return. It is embedded by the next search."""
        if not (store := self._notes):
            raise CommandError("This team keeps no memory. Put it in your summary or in a file instead.")
        try:
            check_note(text)
        except CrewError as error:
            raise CommandError(str(error)) from error
        self._unwritten.append((self._scrub(text), source))
        async with self._writing:
            # One commit takes the notes of all who are waiting. If it fails, the next of them tries again.
            if notes := self._unwritten[:]:
                await to_thread.run_sync(lambda: store.open()[0].add(notes))
                del self._unwritten[: len(notes)]

    async def recall(self, query: str, k: int = 5) -> list[str]:
        """Up to `k` from the notes and as many from the knowledge, so that neither crowds the other out."""
        query = self._scrub(query)  # it may go to an embedding model
        hits = await self._find(query, lambda search, go_on: search.search(query, max(k, 0), go_on), RECALL_SECONDS)
        return [self._scrub(_line(hit, RECALLED_CHARS)) for hit, _ in hits]

    async def relevant(self, query: str, without: Container[str] = ()) -> list[str]:
        """A few short notes for a brief, if any are close to it. Notes from the sources in `without` are left out."""
        query = self._scrub(query)[:BRIEF_QUERY_CHARS]
        hits = await self._find(
            query, lambda search, go_on: search.close_matches(query, BRIEF_NOTES, go_on), BRIEF_SECONDS
        )
        return [
            self._scrub(_line(hit, BRIEF_CHARS if store is self._notes else RECALLED_CHARS))
            for hit, store in hits
            if hit.source not in without
        ]

    async def aclose(self) -> None:
        for store in self._stores:
            store.closed = True
        with anyio.CancelScope(shield=True):
            async with self._writing:
                for store in self._stores:
                    await store.aclose()

    async def _find(self, query: str, find: Find, seconds: float) -> "list[tuple[Hit, _Store]]":
        hits = [(hit, store) for store in self._stores for hit in await store.find(query, find, seconds)]
        return sorted(hits, key=lambda found: -found[0].score)


class _Store:
    """One folder of notes, opened on first use."""

    def __init__(self, folder: Path, embedder: str | Embedder | None, notify: Callable[[str], None]) -> None:
        self._folder, self._embedder, self._notify = folder, embedder, notify
        self._opened: tuple[NoteStore, NoteSearch] | None = None
        self._opening = threading.Lock()
        self.closed = False
        # Searches queue here, not in the thread pool that the rest of the run needs, and never hold up a write.
        self._searching = anyio.Lock()

    def replace(self, notes: list[tuple[str, str]], sources: set[str]) -> None:
        """Blocks. What is not embedded in time is left to the searches."""
        store, search = self.open()
        store.add(notes, sources)
        go_on = self._until(time.monotonic() + RECALL_SECONDS)
        while notes and search.downloading() and go_on():
            time.sleep(0.25)
        if notes:
            search.search(notes[0][0], 1, go_on)  # a search first embeds the notes that have no vector

    async def aclose(self) -> None:
        async with self._searching:
            if self._opened:
                await to_thread.run_sync(self._opened[0].close)

    def _until(self, deadline: float) -> Callable[[], bool]:
        def go_on() -> bool:
            from_thread.check_cancelled()
            return not self.closed and time.monotonic() < deadline

        return go_on

    async def find(self, query: str, find: Find, seconds: float) -> list[Hit]:
        if not query.strip() or not (self._opened or (self._folder / FILE_NAME).exists()):
            return []
        deadline = time.monotonic() + seconds

        def attempt() -> list[Hit] | None:
            if self.closed:
                return []
            store, search = self.open()
            if not store.newest(1):
                return []
            if search.downloading() and time.monotonic() < deadline:
                return None
            return find(search, self._until(deadline))

        while True:
            async with self._searching:
                if (hits := await to_thread.run_sync(attempt)) is not None:
                    return hits
            await anyio.sleep(0.25)

    def open(self) -> tuple[NoteStore, NoteSearch]:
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
