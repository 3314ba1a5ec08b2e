"""Records changes to files and then makes them, and completes one that a crash cut off between the two."""

import posixpath
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

from anyio.to_thread import run_sync

from crew.memory.versions import Versions
from crew.protocols.errors import CommandError
from crew.protocols.events import Event, FileChanged
from crew.protocols.full_disk import is_full
from crew.protocols.state import State
from crew.workspace.tracker import Change, Tracker
from crew.workspace.tree import Tree, is_text

Record = Callable[[Sequence[Event]], Awaitable[None]]  # returns once the events are in the journal


class ChangeWriter:
    """Its caller holds the workspace's lock, and shields it from cancellation."""

    def __init__(self, tree: Tree, versions: Versions, tracker: Tracker, record: Record) -> None:
        self._tree, self._versions, self._tracker, self._record = tree, versions, tracker, record

    async def make(self, thread: str, changes: list[Change], notices: Sequence[Event]) -> None:
        """A change that cannot be written is recorded again in reverse, and raises `CommandError`."""
        await self.record([thread], changes, notices)
        await self._write_or_revert(thread, changes)
        await self.sync(changes)

    async def record(self, threads: Sequence[str], changes: Sequence[Change], notices: Sequence[Event] = ()) -> None:
        """Put changes in the journal, once for each conversation that may have made them."""
        named, overlap = [change for change in changes if is_text(change[0])], len(threads) > 1
        if events := [FileChanged(*change, overlap, thread=thread) for thread in threads for change in named]:
            await self._record([*events, *notices])

    async def sync(self, changes: Sequence[Change]) -> None:
        if changes:
            await run_sync(self._tree.sync, [path for path, _, _ in changes])

    async def finish(self, thread: str, changes: list[Change]) -> None:
        """Write those of the recorded changes that are not on disk yet."""
        await self._write_or_revert(thread, await run_sync(self._unwritten, changes))
        await self.sync(changes)

    async def recover(self, state: State) -> None:
        """Finish the change that was cut off. If its task has been cancelled since, take its record back instead."""

        def expected(paths: Iterable[str]) -> list[Change]:
            changes = [change for change in self._tracker.expected(paths) if state.files[change[0]].latest == change[2]]
            return sorted(changes, key=lambda change: change[2] is None)  # as a move is recorded

        if paths := _being_changed(state):
            changes = await run_sync(expected, paths)
            thread = paths[changes[0][0]] if changes else ""  # only one change is made at a time
            with suppress(CommandError):  # that is recorded, for the command to find
                await self.finish(thread, changes)
        if dropped := {path for task in state.tasks.values() if task.status == "cancelled" for path in task.originals}:
            await self.record([""], _reversed(await run_sync(lambda: self._unwritten(expected(sorted(dropped))))))

    def _unwritten(self, changes: list[Change]) -> list[Change]:
        """The changes that are not on disk yet. Half of a move is never returned."""
        now = {}
        for path, _, _ in changes:
            self._tree.sweep(posixpath.dirname(path))
            try:
                now[path] = self._tree.version(path)
            except OSError:
                now[path] = "unknown"
        unwritten = [(path, before, after) for path, before, after in changes if now[path] == before]
        return [] if _is_move(changes) and unwritten != changes else unwritten

    async def _write_or_revert(self, thread: str, changes: list[Change]) -> None:
        left = list(changes)
        try:
            await run_sync(self._write, left)
        except OSError as error:
            await self.record([thread], _reversed(left))
            if is_full(error):  # no agent can mend that
                raise
            raise CommandError(f"Could not change {left[0][0]}: {error.strerror}. It is as it was.") from error
        finally:
            for change in changes:
                self._tracker.confirm(change[0], change[1] if change in left else change[2])

    def _write(self, changes: list[Change]) -> None:
        """Takes each change off the list once it is made."""
        if _is_move(changes):
            self._tree.rename(changes[1][0], changes[0][0])
            changes.clear()
        while changes:
            path, _, after = changes[0]
            if content := after and self._versions.get(after):
                self._tree.write(path, content)
            elif after is None:
                self._tree.remove(path)
            del changes[0]


def _being_changed(state: State) -> dict[str, str]:
    """The files that unfinished work may have been writing, each with the conversation that recorded the change."""
    failed = (task for task in state.tasks.values() if task.status == "running" and state.threads[task.thread].outcome)
    commands = {event.path: thread.id for thread in state.threads.values() for event in thread.did(FileChanged)}
    return {path: "" for task in failed for path in task.originals} | commands


def _is_move(changes: Sequence[Change]) -> bool:
    """Whether the changes create one file and delete another with the same contents."""
    return len(changes) == 2 and changes[0][1:] == (None, changes[1][1]) and changes[1][2] is None


def _reversed(changes: Iterable[Change]) -> list[Change]:
    return [(path, after, before) for path, before, after in changes]
