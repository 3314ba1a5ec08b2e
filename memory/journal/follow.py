"""Following a run's journal as it grows, from any process."""

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING

from crew.memory.journal.runs import RunFolder
from crew.protocols.events import Event

if TYPE_CHECKING:
    import asyncio

POLL_SECONDS = 0.1
_BATCH = 500

Entry = tuple[int, Event]  # an event and its sequence number


class Follower:
    """A position in a run's journal, for a caller that polls on its own schedule."""

    def __init__(self, folder: RunFolder, after: int = 0) -> None:
        self._folder, self.journal, self.seq = folder, folder.journal(), after
        self.ended = False  # as of the last `read`: every event has been read, and no process is running the run

    def close(self) -> None:
        self.journal.close()

    def read(self, limit: int | None = None) -> Iterator[Entry]:
        """The events that are new since the last call, oldest first. It never waits."""
        was_live = self._folder.live  # checked before reading, or a run's last events could be missed
        for seq, event in islice(self.journal.read(self.seq), limit):
            self.seq = seq
            yield seq, event
        self.ended = not was_live and self.seq >= self.journal.last_seq() and not self._folder.live


def follow_blocking(folder: RunFolder, wait: bool = True) -> Iterator[Entry]:
    """Every event until the run's process ends. Without `wait`, only those recorded so far."""
    with closing(Follower(folder)) as follower:
        yield from follower.read()
        while wait and not follower.ended:
            time.sleep(POLL_SECONDS)
            yield from follower.read()


async def follow(folder: RunFolder, after: int = 0, news: "asyncio.Event | None" = None) -> AsyncGenerator[list[Entry]]:
    """Batches of events until the run's process ends, read off the event loop. An empty batch means caught up.

    The run's own process can set `news` after each commit, to save the wait for the next look.
    """
    import asyncio  # here, so that `crew log` starts without them

    import anyio

    news = news or asyncio.Event()
    with closing(await anyio.to_thread.run_sync(Follower, folder, after)) as follower:
        while (batch := await anyio.to_thread.run_sync(list, follower.read(_BATCH))) or not follower.ended:
            yield batch
            if not batch:
                with anyio.move_on_after(POLL_SECONDS):
                    await news.wait()
                news.clear()
