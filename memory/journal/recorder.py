"""Records a live run's events: each is applied at once, and written to disk in batches."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

import anyio
import msgspec

from crew.memory.database import WouldWait
from crew.memory.journal.masked_rows import RestoringJournal, masked_row
from crew.memory.journal.store import Draft, Journal, Row, row
from crew.protocols.errors import CrewError, Halt
from crew.protocols.events import CallEnded, CallStarted, CommandFinished, Event, Prompted, Replied
from crew.protocols.secrets import Secrets

# If a power cut takes these, a call is made again, but no effect is repeated. So those within a second share one sync.
_ROUTINE = (Prompted, CallStarted, CallEnded, Replied, CommandFinished)
_SYNC_SECONDS = 1


class Recorder:
    """Events noted with no `await` between them are committed together or not at all.

    Prose is masked before it is applied. A command, check or path is applied as it is: if it holds a secret, the event
    goes to `apply_with_view`, along with the masked form that is stored. Without that, `apply` gets the masked form.
    """

    def __init__(
        self,
        path: Path,
        secrets: Secrets,
        apply: Callable[[Event], None],
        apply_with_view: Callable[[Event, Event], None] | None = None,
    ) -> None:
        self._secrets, self._apply = secrets, apply
        self._apply_with_view = apply_with_view or (lambda _, view: apply(view))
        self._reader = RestoringJournal(path)
        self.incomplete: list[Event] = []  # replayed without a secret that they held
        self._rows: list[Row] = []
        self._drafts: dict[str, Draft] | None = None
        self._noted = self._committed = self._last_read = 0
        self._sync_at = 0.0
        self._appending: list[Future[None]] = []  # the latest, if any
        self.failure = ""
        self.closed = False
        self.on_commit: Callable[[], None] | None = None

    def replay(self, first: Callable[[Journal], None] | None = None) -> None:
        """`first` may read the journal beforehand, such as to learn the secrets that its events need."""
        if first:
            first(self._reader)
        for seq, event, lacking in self._reader.restored(self._secrets):
            self._last_read, self._secrets.masks_shown = seq, True
            if lacking:
                self.incomplete.append(event)
            self._pass_on(*self._masked(event)[:2])  # a post was stored by a process that may know fewer secrets

    def collect(self) -> None:
        """Apply what other processes have posted."""
        for seq, event in list(self._reader.posted(self._last_read)):
            self._last_read = seq
            self._apply(self._secrets.scrub_event(event))

    def note(self, event: Event) -> None:
        event, view, encoded = self._masked(event)
        self._rows.append(encoded)
        self._noted += 1
        if not isinstance(event, _ROUTINE):
            self._sync_at = 0.0
        self._work.set()
        self._pass_on(event, view)

    def _masked(self, event: Event) -> tuple[Event, Event | None, Row]:
        """The event to act on, the one to show if that is another, and the row to store."""
        try:
            encoded = row(event)
            if not self._secrets.occur_in(encoded[1]):
                return event, None, encoded
        except UnicodeEncodeError:
            pass
        event, fields, marks = self._secrets.split_event(event)
        if not any(marks):
            return event, None, row(event)
        return event, msgspec.convert(fields, type(event)), masked_row(fields, marks)

    def _pass_on(self, event: Event, view: Event | None) -> None:
        if view is None:
            self._apply(event)
        else:
            self._apply_with_view(event, view)

    def show_drafts(self, drafts: dict[str, Draft]) -> None:
        self._drafts = drafts
        self._work.set()

    async def flush(self) -> None:
        """Return once everything noted so far is committed."""
        wanted = self._noted
        while self._committed < wanted:
            if self.failure:
                raise Halt(self.failure)
            await self._commit.wait()
        await anyio.lowlevel.checkpoint_if_cancelled()  # what was recorded must not be acted on after a cancellation

    @asynccontextmanager
    async def writing(self, threads: Executor | None = None) -> AsyncIterator[None]:
        """Write in the background during the block, on `threads` or else on a thread of its own.

        Only a commit that must wait, for a sync or a lock, goes there. Events noted while the block is being cancelled
        are written too.
        """
        self._work, self._commit = asyncio.Event(), asyncio.Event()  # unlike anyio's, they can be used again
        writer = anyio.CancelScope(shield=True)
        with closing(Journal(self._reader.path)) as journal, ExitStack() as stack:
            threads = threads or stack.enter_context(ThreadPoolExecutor(1, "journal"))
            stack.callback(lambda: wait(self._appending))  # drafts may still be on their way
            async with anyio.create_task_group() as group:
                group.start_soon(self._write, journal, threads, writer)
                try:
                    yield
                finally:
                    with anyio.CancelScope(shield=True), suppress(Halt):
                        await self.flush()
                    writer.cancel()

    async def _write(self, journal: Journal, threads: Executor, scope: anyio.CancelScope) -> None:
        with scope:
            while not self.failure:
                await self._work.wait()
                self._work.clear()
                rows, drafts, self._rows, self._drafts = self._rows, self._drafts, [], None
                if sync := time.monotonic() >= self._sync_at:
                    self._sync_at = time.monotonic() + _SYNC_SECONDS
                try:
                    if sync or not _append_at_once(journal, rows, drafts):
                        # anyio.to_thread would cost two more turns of the loop for each commit.
                        self._appending = [threads.submit(journal.append, rows, drafts, sync)]
                        await asyncio.wrap_future(self._appending[0])
                    self._committed += len(rows)
                    if self.on_commit:
                        self.on_commit()
                except CrewError as error:
                    self.failure = str(error)
                self._commit.set()
                self._commit.clear()

    def close(self) -> None:
        self.closed = True
        self._reader.close()

    async def aclose(self, threads: Executor | None = None) -> None:
        """Close in a thread, since a journal's last connection checkpoints it, with three syncs."""
        self.closed = True
        if threads:
            await asyncio.wrap_future(threads.submit(self._reader.close))
        else:
            await anyio.to_thread.run_sync(self._reader.close)


def _append_at_once(journal: Journal, rows: list[Row], drafts: dict[str, Draft] | None) -> bool:
    """Commit with no sync, unless that would wait. It costs less than handing the rows to a thread."""
    try:
        journal.append(rows, drafts, sync=False, wait=False)
    except WouldWait:
        return False
    return True
