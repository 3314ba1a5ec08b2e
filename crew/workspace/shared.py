"""The workspace that all of a run's tasks share. Each change is recorded, and one is made at a time."""

import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from crew.memory.versions import Versions
from crew.protocols.errors import CommandError, CrewError, Halt
from crew.protocols.events import Event, FileChanged, Message
from crew.protocols.full_disk import disk_full, is_full
from crew.protocols.state import State
from crew.workspace.checked_files import CheckedFiles
from crew.workspace.execution import Executing, Executor
from crew.workspace.history import History
from crew.workspace.history.keeper import HistoryChanges
from crew.workspace.overwrites import at_risk, confirmed
from crew.workspace.presence import Presence
from crew.workspace.protection import Protection
from crew.workspace.rules import Rules
from crew.workspace.tracker import Change, Findings, Manifest, Tracker
from crew.workspace.tree import Tree, is_text
from crew.workspace.watch import Watch

_MOST_ADVICE = 10  # lines for one task, about one command


class SharedWorkspace:
    """Given the run's `state`, it also names the changes that overwrite a teammate's."""

    def __init__(
        self,
        root: Path,
        versions: Versions,
        rules: Rules,
        record: Callable[[Sequence[Event]], Awaitable[None]],
        state: State | None = None,
    ) -> None:
        self.tree = Tree(root)
        self.presence = Presence(self.tree.root)
        self.protection = Protection(self.tree, rules.protect, rules.own_files, rules.hidden)
        self.versions = versions
        self.rules, self._record, self._state = rules, record, state
        self._tracker = Tracker(self.tree, self.protection, versions)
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
            # A command that was stopped cleanly is already recorded, so later changes are the user's.
            if unfinished := list(self.versions.facts("running")):
                threads = [thread for thread in unfinished if thread in interrupted] or unfinished
                self._watches = [Watch(thread) for thread in threads]
                await self._catch_up([])

    async def finish_changes(self) -> None:
        """Write what was recorded but not written before a crash. If its task was cancelled, take the record back."""
        if not (state := self._state):
            return

        def expected(paths: Iterable[str]) -> list[Change]:
            changes = [change for change in self._tracker.expected(paths) if state.files[change[0]].latest == change[2]]
            return sorted(changes, key=lambda change: change[2] is None)  # as a move is recorded

        if paths := _being_changed(state):
            async with self._exclusive():
                changes = await run_sync(expected, paths)
                thread = paths[changes[0][0]] if changes else ""  # only one change is made at a time
                with suppress(CommandError):  # that is recorded, for the command to find
                    await self._finish(thread, changes)
        if dropped := {path for task in state.tasks.values() if task.status == "cancelled" for path in task.originals}:
            async with self._exclusive():
                unwritten = await run_sync(lambda: self._unwritten(expected(sorted(dropped))))
                await self._journal([""], [(path, after, before) for path, before, after in unwritten])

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
            await self._journal([thread], changes, await self._overwrites([thread], changes))
            await self._write_or_revert(thread, changes)
            await self._sync(changes)

    async def settle(self, thread: str, recorded: Sequence[FileChanged]) -> None:
        first = {event.path: event.before for event in reversed(recorded)}
        last = {event.path: event.after for event in recorded}
        changes = [(path, first[path], after) for path, after in last.items() if first[path] != after]
        if recorded and not changes:
            raise CommandError("The change could not be written, and nothing was changed. Try again.")
        async with self._exclusive():
            await self._finish(thread, changes)

    async def _finish(self, thread: str, changes: list[Change]) -> None:
        await self._write_or_revert(thread, await run_sync(self._unwritten, changes))
        await self._sync(changes)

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
        await self._sync(changes)
        await self._journal(threads, changes, await self._overwrites(threads, changes, self._watches))

    async def _sync(self, changes: Sequence[Change]) -> None:
        if changes:
            await run_sync(self.tree.sync, [path for path, _, _ in changes])

    async def _journal(self, threads: Sequence[str], changes: Sequence[Change], notices: Sequence[Event] = ()) -> None:
        named, overlap = [change for change in changes if is_text(change[0])], len(threads) > 1
        if events := [FileChanged(*change, overlap, thread=thread) for thread in threads for change in named]:
            await self._record([*events, *notices])

    async def _overwrites(
        self, threads: Sequence[str], changes: Sequence[Change], watches: Sequence[Watch] = ()
    ) -> list[Event]:
        """Warnings and messages about teammates' changes that these take back. Running commands get notes instead."""
        if not (state := self._state) or not (risks := at_risk(state, threads, changes)):
            return []
        found = await run_sync(confirmed, self.versions, risks)
        notices: list[Event] = [overwrite.warning for overwrite in found]
        advice: dict[str, list[str]] = {}
        for overwrite in found:
            for id in {*overwrite.by, *overwrite.of}:
                advice.setdefault(id, []).append(overwrite.advice)
        running = {watch.thread: watch for watch in watches}
        for id, lines in advice.items():
            if watch := running.get(state.tasks[id].thread):
                watch.notes += lines[:_MOST_ADVICE]
            elif state.tasks[id].status == "running":
                notices.append(Message("crew", id, "\n".join(lines[:_MOST_ADVICE])))
        return notices

    def _unwritten(self, changes: list[Change]) -> list[Change]:
        """The changes that are not on disk yet. Half of a move is never returned."""
        now = {}
        for path, _, _ in changes:
            self.tree.sweep(posixpath.dirname(path))
            try:
                now[path] = self.tree.version(path)
            except OSError:
                now[path] = "unknown"
        unwritten = [(path, before, after) for path, before, after in changes if now[path] == before]
        return [] if _is_move(changes) and unwritten != changes else unwritten

    async def _write_or_revert(self, thread: str, changes: list[Change]) -> None:
        left = list(changes)
        try:
            await run_sync(self._write, left)
        except OSError as error:
            await self._journal([thread], [(path, after, before) for path, before, after in left])
            if is_full(error):
                raise disk_full(self.tree.root) from error
            raise CommandError(f"Could not change {left[0][0]}: {error.strerror}. It is as it was.") from error
        finally:
            for change in changes:
                self._tracker.confirm(change[0], change[1] if change in left else change[2])

    def _write(self, changes: list[Change]) -> None:
        """Takes each change off the list once it is made."""
        if _is_move(changes):
            self.tree.rename(changes[1][0], changes[0][0])
            changes.clear()
        while changes:
            path, _, after = changes[0]
            if content := after and self.versions.get(after):
                self.tree.write(path, content)
            elif after is None:
                self.tree.remove(path)
            del changes[0]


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


def _being_changed(state: State) -> dict[str, str]:
    """The files that unfinished work may have been writing, each with the conversation that recorded the change."""
    failed = (task for task in state.tasks.values() if task.status == "running" and state.threads[task.thread].outcome)
    commands = {event.path: thread.id for thread in state.threads.values() for event in thread.did(FileChanged)}
    return {path: "" for task in failed for path in task.originals} | commands


def _is_move(changes: Sequence[Change]) -> bool:
    """Whether the changes create one file and delete another with the same contents."""
    return len(changes) == 2 and changes[0][1:] == (None, changes[1][1]) and changes[1][2] is None
