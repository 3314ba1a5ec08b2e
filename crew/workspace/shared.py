"""The workspace that all of a run's tasks share. Each change is recorded, and one is made at a time."""

import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from crew.memory.versions import Versions
from crew.protocols.errors import CommandError, CrewError, Halt
from crew.protocols.events import Event, FileChanged
from crew.protocols.full_disk import disk_full, is_full
from crew.protocols.state import State
from crew.workspace import overwrites
from crew.workspace.checked_files import CheckedFiles
from crew.workspace.execution import Executing, Executor
from crew.workspace.history import History
from crew.workspace.history.keeper import HistoryChanges
from crew.workspace.presence import Presence
from crew.workspace.protection import Protection
from crew.workspace.rules import Rules
from crew.workspace.tracker import Change, Findings, Manifest, Tracker
from crew.workspace.tree import Tree
from crew.workspace.watch import Watch
from crew.workspace.writer import ChangeWriter, Record


class SharedWorkspace:
    """Given the run's `state`, it also names the changes that overwrite a teammate's."""

    def __init__(
        self, root: Path, versions: Versions, rules: Rules, record: Record, state: State | None = None
    ) -> None:
        self.tree = Tree(root)
        self.presence = Presence(self.tree.root)
        self.protection = Protection(self.tree, rules.protect, rules.own_files, rules.hidden)
        self.versions = versions
        self.rules, self._record, self._state = rules, record, state
        self._tracker = Tracker(self.tree, self.protection, versions)
        self._writer = ChangeWriter(self.tree, versions, self._tracker, record)
        self._lock = anyio.Lock()
        self._watches: list[Watch] = []
        self._history = History(self.tree, versions)
        self.executor = Executor(self.tree, self.protection, rules, self.watching)
        self._surveys = self._surveyed = 0  # how many have begun, and which was the last to end
        self._manifest: Manifest = {}

    def view(self, thread: str, writable: Sequence[str] | None) -> "View":
        return View(self, thread, writable)

    async def recover(self, interrupted: Sequence[str]) -> None:
        """Record what commands changed before a crash, and restore protected files."""
        async with self._exclusive():
            unfinished = list(self.versions.facts("running"))
            if unfinished or self.versions.facts("history"):
                await self._sync_earlier_writes()
            if unfinished:  # a command that was stopped cleanly is already recorded, so later changes are the user's
                threads = [thread for thread in unfinished if thread in interrupted] or unfinished
                self._watches = [Watch(thread) for thread in threads]
                await self._catch_up([])

    async def _sync_earlier_writes(self) -> None:
        """A process that was killed may have left copies and repairs that look whole, but that a power cut can take."""
        await run_sync(os.sync)

    async def finish_changes(self) -> None:
        """Write what was recorded but not written before a crash. If its task was cancelled, take the record back."""
        if self._state and self._state.files:
            async with self._exclusive():
                await self._writer.recover(self._state)

    async def survey(self, named: Iterable[str] = ()) -> Manifest:
        """The workspace as it is now, with these files even if they are ignored. Callers that wait share one scan."""
        asked = self._surveys
        async with self._locked():
            if self._surveyed <= asked:
                self._surveys += 1
                await self._catch_up(self._watches)
                self._manifest, self._surveyed = await run_sync(self._tracker.manifest), self._surveys
            if extra := await run_sync(lambda: [path for path in named if path not in self._manifest]):
                await run_sync(self._tracker.adopt, extra)
                self._manifest = await run_sync(self._tracker.manifest)
            return self._manifest

    async def change(self, thread: str, prepare: Callable[[], list[Change]]) -> None:
        """Record and make the changes that `prepare` returns. It must have stored their contents."""
        async with self._exclusive():
            changes = [change for change in await run_sync(prepare) if change[1] != change[2]]
            for path, before, _ in changes if self._watches else ():
                await self._attribute(await run_sync(self._tracker.unseen, path, before))
            await run_sync(self._tracker.expect, changes)
            await self._writer.make(thread, changes, await self._overwrites([thread], changes))

    async def settle(self, thread: str, recorded: Sequence[FileChanged]) -> None:
        """Complete the changes that a command recorded before its process or its worker died."""
        first = {event.path: event.before for event in reversed(recorded)}
        last = {event.path: event.after for event in recorded}
        changes = [(path, first[path], after) for path, after in last.items() if first[path] != after]
        if recorded and not changes:
            raise CommandError("The change could not be written, and nothing was changed. Try again.")
        async with self._exclusive():
            await self._writer.finish(thread, changes)

    @asynccontextmanager
    async def watching(self, thread: str) -> AsyncIterator[Watch]:
        watch = Watch(thread)
        async with self._locked():
            await self._catch_up([*self._watches, watch])
            with anyio.CancelScope(shield=True):
                watch.read_only = await run_sync(self._tracker.read_only)
        try:
            yield watch
        finally:
            with anyio.CancelScope(shield=True):
                async with self._exclusive():
                    await self._catch_up([other for other in self._watches if other is not watch])

    @asynccontextmanager
    async def _exclusive(self) -> AsyncIterator[None]:
        """Hold the lock, shielded from cancellation, which would leave the journal and the files in disagreement."""
        async with self._locked():
            with anyio.CancelScope(shield=True):
                yield

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        async with self._lock:
            self.presence.require()  # or a scan would take every file for deleted
            try:
                yield
            except CrewError as error:  # from the store, without which nothing may change
                raise Halt(str(error)) from error
            except OSError as error:
                if is_full(error):
                    raise disk_full(self.tree.root) from error
                raise

    async def _catch_up(self, watches: list[Watch]) -> None:
        """Record what the commands now watched have changed, then watch the given ones instead."""
        busy = bool(self._watches)
        # Unless a command has run there is nothing to record, so a long first scan can be cut short.
        with anyio.CancelScope(shield=busy):
            history = await run_sync(self._history.catch_up, busy)
            findings = await run_sync(self._tracker.find_changes, busy, not watches)
        with anyio.CancelScope(shield=True):
            await self._accept(history, findings, watches)

    async def _accept(self, history: HistoryChanges, findings: Findings, watches: list[Watch]) -> None:
        busy = bool(self._watches)
        if findings.restored:
            await run_sync(self.tree.sync, findings.restored)
        if warnings := [*history.warnings, *findings.warnings]:
            await self._record(warnings)
        for watch in self._watches:
            watch.notes += history.notes
            watch.restored |= findings.restored
            watch.lost |= findings.lost
        await self._attribute(findings.changes)
        await run_sync(self._tracker.accept, findings.scan, busy, [watch.thread for watch in watches])
        self._watches = watches

    async def _attribute(self, changes: Sequence[Change]) -> None:
        threads = list(dict.fromkeys(watch.thread for watch in self._watches))
        for watch in self._watches if len(threads) > 1 else ():
            watch.contested.update(path for path, before, _ in changes if before)
        await self._writer.sync(changes)
        await self._writer.record(threads, changes, await self._overwrites(threads, changes, self._watches))

    async def _overwrites(
        self, threads: Sequence[str], changes: Sequence[Change], watches: Sequence[Watch] = ()
    ) -> list[Event]:
        if not (state := self._state) or not (risks := overwrites.at_risk(state, threads, changes)):
            return []
        return overwrites.tell_of(await run_sync(overwrites.confirmed, self.versions, risks), state, watches)


class View(CheckedFiles, Executing):
    """One conversation's `Workspace`. Its changes are recorded under that conversation."""

    def __init__(self, shared: SharedWorkspace, thread: str, writable: Sequence[str] | None) -> None:
        super().__init__(shared.tree, shared.protection, shared.versions, writable)
        self._shared, self._executor, self._thread = shared, shared.executor, thread

    async def change(self, contents: Mapping[str, bytes | None]) -> None:
        await self._shared.change(self._thread, partial(self._plan_change, contents))

    async def update(self, path: str, edit: Callable[[bytes, str | None], bytes]) -> None:
        await self._shared.change(self._thread, partial(self._plan_update, path, edit))

    async def move(self, path: str, to: str) -> None:
        await self._shared.change(self._thread, partial(self._plan_move, path, to))

    async def settle(self, changes: Sequence[FileChanged]) -> None:
        await self._shared.settle(self._thread, changes)

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        async with self._shared.watching(self._thread):
            yield
