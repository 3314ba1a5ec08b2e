"""How a conversation waits: for a slot, a person or other agents. While it waits, another task may use its slot."""

import itertools
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

import anyio

from crew.protocols.events import Waiting
from crew.protocols.records import Awaited
from crew.protocols.teammates import coauthors
from crew.protocols.threads import Thread
from crew.roles.catalog import BUILTINS
from crew.runtime.live_journal import LiveJournal
from crew.runtime.scheduler import Scheduler, Slots

_BATCH = 16  # conversations that go on in one turn of the event loop


class Waits:
    def __init__(self, journal: LiveJournal, scheduler: Scheduler, reviews_at_once: int) -> None:
        self._journal, self._state, self._bus, self._scheduler = journal, journal.state, journal.bus, scheduler
        self._reviews = Slots(reviews_at_once)
        self._batch = anyio.Semaphore(_BATCH, fast_acquire=True)
        self._turns = itertools.count(1)
        self._last_held: dict[str, int] = {}  # the turn at which each task last began to wait for its suspects

    async def until(self, thread: Thread, on: Awaited, condition: Callable[[], object]) -> bool:
        """Wait without a slot. False if nothing could have ended the wait."""
        if condition():
            return True
        self._journal.note(Waiting(on, thread=thread.id))
        async with self.without_slot(thread):
            fulfilled = await self._bus.wait(self._state.outermost(thread).id, on, condition)
        self._journal.note(Waiting(None, thread=thread.id))
        return fulfilled

    async def until_allowed(self, thread: Thread) -> None:
        """Wait until a call or a command may start. A check that teammates' edits may have failed waits for them."""
        if thread.suspects:
            turn = self._last_held[thread.id] = next(self._turns)
            # Of two tasks that suspect each other, the first to wait is the first to go on.
            await self._until_teammates(thread, thread.suspects, lambda other: self._last_held.get(other.id, 0) > turn)
        self._journal.collect_mail()
        await self.until(thread, "person", lambda: not self._state.paused)

    async def _until_teammates(self, thread: Thread, ids: Iterable[str], enough: Callable[[Thread], bool]) -> None:
        """Wait until each of these tasks has ended, has gone far `enough`, or waits for a message or its parts."""
        tasks, threads = self._state.tasks, self._state.threads
        left = [threads[tasks[id].thread] for id in ids if tasks[id].thread]

        def settled(other: Thread) -> bool:
            return bool(other.outcome) or enough(other) or (other.awaits in ("message", "parts") and not other.suspects)

        def over() -> bool:
            while left and settled(left[-1]):
                left.pop()
            return not left

        await self.until(thread, "parts", over)  # a kind of wait that the coordinator ends if everyone waits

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
        """A place with the critic, once the teammates whose edits are mixed with the author's have handed in too."""
        tasks, files = self._state.tasks, self._state.files
        task = tasks[author.task_id]
        mixed = {id for path in task.originals for id in coauthors(task, files[path].edits, tasks)}
        await self._until_teammates(author, mixed, _has_handed_in)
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


def _has_handed_in(thread: Thread) -> bool:
    if not (thread.started and thread.pending):
        return False
    command = BUILTINS.get(name := thread.pending[0].name)
    return not name or bool(command and command.ends)
