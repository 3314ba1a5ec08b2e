"""How a conversation waits: for a slot, a person or other agents. While it waits, another task may use its slot."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from crew.protocols.events import Waiting
from crew.protocols.records import Awaited
from crew.protocols.threads import Thread
from crew.runtime.live_journal import LiveJournal
from crew.runtime.scheduler import Scheduler, Slots

_BATCH = 16  # conversations that go on in one turn of the event loop


class Waits:
    def __init__(self, journal: LiveJournal, scheduler: Scheduler, reviews_at_once: int) -> None:
        self._journal, self._state, self._bus, self._scheduler = journal, journal.state, journal.bus, scheduler
        self._reviews = Slots(reviews_at_once)
        self._batch = anyio.Semaphore(_BATCH, fast_acquire=True)

    async def until(self, thread: Thread, on: Awaited, condition: Callable[[], object]) -> bool:
        """Wait without a slot. False if nothing could have ended the wait."""
        if condition():
            return True
        self._journal.note(Waiting(on, thread=thread.id))
        async with self.without_slot(thread):
            fulfilled = await self._bus.wait(self._state.outermost(thread).id, on, condition)
        self._journal.note(Waiting(None, thread=thread.id))
        return fulfilled

    async def until_unpaused(self, thread: Thread) -> None:
        self._journal.collect_mail()
        await self.until(thread, "person", lambda: not self._state.paused)

    async def take_slot(self, thread: Thread) -> None:
        await self._bus.wait(thread.id, "slot", lambda: self._scheduler.slots(thread.agent).claim(thread.id))

    @asynccontextmanager
    async def without_slot(self, thread: Thread) -> AsyncIterator[None]:
        *_, outer = chain = list(self._state.chain(thread))
        # A task under review keeps its slot, or the next could take it and wait for this very review to end.
        may_lend = outer.kind == "task" and all(link.kind != "review" for link in chain)
        if not (may_lend and self._scheduler.slots(outer.agent).release(outer.id)):
            yield
            return
        self._bus.wake()
        yield
        await self.take_slot(outer)

    @asynccontextmanager
    async def review_slot(self, author: Thread) -> AsyncIterator[None]:
        try:
            await self._bus.wait(author.id, "slot", lambda: self._reviews.claim(author.id))
            yield
        finally:
            self._reviews.release(author.id)
            self._bus.wake()

    async def take_turn(self) -> None:
        """In a large team, let conversations go on a few at a time.

        The event loop takes all that are ready through each stage together, so the first of 500 replies would
        otherwise wait for the last to be handled before its next request went out.
        """
        if len(self._state.busy) > _BATCH:
            async with self._batch:
                await anyio.lowlevel.checkpoint()
