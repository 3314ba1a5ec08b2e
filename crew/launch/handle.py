"""A run that goes on in this process while its caller follows and steers it."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any, Self, TypeVar

from anyio.to_thread import run_sync

from crew.launch.background import Background
from crew.launch.launcher import Launch
from crew.launch.readiness import allow_files_for_runs
from crew.memory.journal import controls
from crew.memory.journal.follow import Entry, follow
from crew.memory.journal.runs import RunFolder
from crew.protocols.errors import CrewError, Halt
from crew.protocols.result import Result, result_of
from crew.protocols.state import State
from crew.runtime.live_journal import LiveJournal, Observer

T = TypeVar("T")

_live: set["RunHandle"] = set()


class RunHandle:
    """Entering starts the run, and returns once it is on disk. Leaving stops it resumably, unless it has ended.

    `prepare` is called in a thread. It returns a launch, or the folder of a run that has nothing left to do.
    """

    folder: RunFolder

    def __init__(self, prepare: Callable[[], Launch | RunFolder], observers: Sequence[Observer] = ()) -> None:
        self._prepare, self._observers = prepare, observers
        self._launch: Launch | None = None
        self._stored: State | None = None  # read from disk, once the live state no longer follows the journal
        self._begun, self._posting = asyncio.Event(), asyncio.Lock()
        self._followers: set[asyncio.Event] = set()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await self.interrupt()
        if kind is None:
            await self._work.result()

    async def start(self) -> None:
        """In place of `async with`, for a run that outlives its caller. Someone must `interrupt` it in the end."""
        _live.add(self)
        allow_files_for_runs(len(_live))
        self._work = Background(self._drive)
        self._work.task.add_done_callback(lambda _: _live.discard(self))
        self._work.task.add_done_callback(lambda _: self._announce())
        try:
            await self._begun.wait()
        except BaseException:
            await self._work.cancel()
            raise
        if self._work.task.done():
            await self._work.result()  # raises what kept it from starting

    async def interrupt(self) -> None:
        """Stop the run at once and resumably, unless it has ended, and wait until it has."""
        await self._work.cancel()

    async def _drive(self) -> None:
        prepared = await run_sync(self._prepare)
        if isinstance(prepared, RunFolder):
            self.folder, self._stored = prepared, await run_sync(prepared.state)
            return
        self.folder, self._launch, prepared.on_commit = prepared.folder, prepared, self._announce
        await prepared.go(self._observers)

    def _announce(self) -> None:
        for event in (self._begun, *self._followers):
            event.set()

    @property
    def _journal(self) -> LiveJournal | None:
        return self._launch.journal if self._launch else None

    @property
    def state(self) -> State:
        """The run as it stands, with secrets masked. It may be ahead of `follow`."""
        if self._stored:
            return self._stored
        assert self._journal is not None
        return self._journal.shown

    def masked(self, text: str) -> str:
        """A text from outside the journal, such as a file's, without the run's secrets."""
        return self._journal.secrets.scrub(text) if self._journal else text

    async def follow(self, after: int = 0) -> AsyncGenerator[list[Entry]]:
        """Batches of events until the run ends, each as soon as it is on disk. An empty batch means caught up."""
        self._followers.add(news := asyncio.Event())
        try:
            async with aclosing(follow(self.folder, after, news)) as batches:
                async for batch in batches:
                    yield batch
        finally:
            self._followers.discard(news)

    async def answer(self, id: str, text: str) -> bool | None:
        """Returns whether it approved, or None if it answered a question."""
        return await self._post(lambda: controls.answer(self.folder, id, text, self.state))

    async def say(self, to: str, text: str, interrupt: bool = False) -> None:
        await self._post(partial(controls.say, self.folder, to, text, interrupt))

    async def stop(self) -> None:
        """Stop the run resumably, and wait until it has."""
        if not self._work.task.done():
            await self._post(partial(controls.ask_to_stop, self.folder))
        await self._work.result()

    async def result(self) -> Result[Any]:
        await self._work.result()
        return result_of(self._journal.state if self._journal and not self._stored else self.state)

    async def _post(self, post: Callable[[], T]) -> T:
        """Post as any process does, and bring `state` up to date."""
        async with self._posting:
            if journal := self._journal:
                try:
                    await journal.recorder.flush()  # so that an answer is stored after its question
                except Halt as halt:
                    raise CrewError(str(halt)) from None
            posted = await run_sync(post)
            if journal and not journal.recorder.closed:
                journal.collect_mail()
            else:
                await self._work.result()
                self._stored = await run_sync(self.folder.state)
            return posted
