"""One task's copy of the workspace, on a worker. A change counts once the real workspace has accepted it."""

import stat
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from crew.cluster import messages as m
from crew.cluster.content_cache import CachedVersions, ContentCache
from crew.cluster.file_sync import BATCH_BYTES, differences, with_changes
from crew.cluster.task_client import TaskClient
from crew.memory.versions import KEEP_LIMIT, UNKEPT
from crew.protocols.errors import CommandError, Halt
from crew.protocols.events import Event, FileChanged
from crew.workspace.rules import Rules
from crew.workspace.shared import SharedWorkspace
from crew.workspace.tracker import FOLDER, Change, Manifest
from crew.workspace.tree import parents
from crew.workspace.watch import Watch, listed

_TRIES = 50
_BATCH_FILES = 1000
_TOO_LARGE = f"Files of more than {KEEP_LIMIT:,} bytes do not travel between the workspace and this worker"


async def _unrecorded(events: Sequence[Event]) -> None:
    """The run's process records a change once it has accepted it."""


class WorkerCopy(SharedWorkspace):
    """Pulls files from the real workspace and sends changes back. `outputs` are sent even if they are ignored."""

    def __init__(
        self, root: Path, cache: ContentCache, rules: Rules, outputs: Sequence[str], client: TaskClient
    ) -> None:
        super().__init__(root, CachedVersions(cache), rules, _unrecorded)
        self._cache, self._outputs, self._client = cache, outputs, client
        self._held: Manifest = {}  # what `FileSync` believes this copy has
        self._large_remote: set[str] = set()
        self._large_local: set[str] = set()
        self._reported: set[str] = set()
        self._fresh = False  # no program has run since the last refresh

    @property
    def _too_large(self) -> set[str]:
        return self._large_remote | self._large_local

    async def refresh(self) -> None:
        with anyio.CancelScope(shield=True):  # each update is sent only once
            updates = await self._client.call(m.Pull(), dict[str, str | None])
            self._large_remote = (self._large_remote - updates.keys()) | {
                path for path in updates if _is_large(updates[path])
            }
            self._large_local -= updates.keys()
            changes = [(path, self._held.get(path), None if _is_large(now) else now) for path, now in updates.items()]
            await self._fetch_missing([after for _, _, after in changes if after and after != FOLDER])
            await self._apply(changes)
            self._fresh = True

    async def change(self, thread: str, prepare: Callable[[], list[Change]]) -> None:
        """Send a file command's changes. If someone else changed a file first, redo the command on their version."""
        for _ in range(_TRIES):
            changes = [(path, self._held.get(path), after) for path, _, after in await run_sync(prepare)]
            if large := [path for path, _, _ in changes if path in self._too_large]:
                raise CommandError(f"{_TOO_LARGE}, so this cannot be changed here: {listed(large)}.")
            with anyio.CancelScope(shield=True):
                await self._upload(changes)
                if await self._client.call(m.Write(changes), bool):
                    return await self._apply(changes)
            await self.refresh()
        raise CommandError(f"Conflict: others keep changing {changes[0][0]}, so nothing was changed. Try again.")

    async def settle(self, thread: str, recorded: Sequence[FileChanged]) -> None:
        await self._client.call(m.Settle())

    @asynccontextmanager
    async def watching(self, thread: str) -> AsyncIterator[Watch]:
        if not self._fresh:  # a check runs again, after teammates have finished
            await self.refresh()
        self._fresh = False
        try:
            async with super().watching(thread) as watch:
                yield watch
        finally:
            with anyio.CancelScope(shield=True):  # what an interrupted command did counts too
                report = await self._push(thread)
        watch.notes += [line.removeprefix("[").removesuffix("]") for line in report.splitlines() if line]

    def large_files_note(self) -> str:
        """A note for the agent on files that are too large to transfer. Each is named only once."""
        new, self._reported = self._too_large - self._reported, self._reported | self._too_large
        return f"\n[{_TOO_LARGE}: {listed(new)}]" if new else ""

    def undelivered_outputs(self) -> str:
        """Why some outputs could not be sent to the real workspace. Empty if all were."""
        outputs = self.view("", None).files_in(self._outputs) if self._large_local else ()
        large = self._large_local.intersection(outputs)
        return f"{_TOO_LARGE}, so these outputs are not delivered: {listed(large)}." if large else ""

    async def _push(self, thread: str) -> str:
        await run_sync(self._tracker.adopt, self.view(thread, None).files_in(self._outputs))
        changes = differences(self._held, await run_sync(self._tracker.manifest))
        self._large_local = {path for path, _, after in changes if _is_large(after)}
        changes = [change for change in changes if not _is_large(change[2])]
        await self._upload(changes)
        report = await self._client.call(m.Push(changes), str) if changes else ""
        self._held = with_changes(self._held, changes)
        return report

    async def _fetch_missing(self, versions: list[str]) -> None:
        async with self._cache.fetching:
            missing = await run_sync(lambda: [version for version in set(versions) if not self._cache.has(version)])
            while missing:
                contents = await self._client.call(m.Fetch(missing[:_BATCH_FILES]), list[bytes])
                await run_sync(self._store, missing, contents)
                del missing[: len(contents)]

    def _store(self, versions: list[str], contents: list[bytes]) -> None:
        for version, data in zip(versions, contents, strict=False):
            self._cache.put(version, data)

    async def _upload(self, changes: list[Change]) -> None:
        new = {after for _, _, after in changes if after and after != FOLDER and not _is_large(after)}
        waiting = list(new.difference(self._held.values()))

        def batch() -> list[bytes]:
            contents, size = [], 0
            while waiting and size < BATCH_BYTES:
                contents.append(self._cache.data(waiting.pop()))
                size += len(contents[-1])
            return contents

        while waiting:
            await self._client.call(m.Upload(await run_sync(batch)))

    async def _apply(self, changes: list[Change]) -> None:
        if changes:
            try:
                await run_sync(self._write_to_disk, sorted(changes))
            except OSError as error:  # the copy is of no more use
                raise Halt(f"Cannot write to {self.tree.root}: {error.strerror}") from error
            self._held = with_changes(self._held, changes)

    def _write_to_disk(self, changes: list[Change]) -> None:
        """Write changes to disk. Whatever is in the way is removed: it is either out of date or ignored."""
        tree = self.tree
        for folder in sorted({folder for path, _, after in changes if after for folder in ("", *parents(path))}):
            if (status := tree.status(folder)) and not stat.S_ISDIR(status.st_mode):
                tree.remove(folder)
            tree.unlock(folder)
        for path, before, after in reversed(changes):
            status = tree.status(path)
            is_folder = status is not None and stat.S_ISDIR(status.st_mode)
            if before == FOLDER and after is None:
                tree.remove_if_empty(path)
            elif not (is_folder and after == FOLDER):
                tree.clear(path)
        for path, _, after in changes:
            if after == FOLDER:
                tree.make_folder(path)
                self._tracker.confirm_folder(path)
                continue
            if content := after and self.versions.get(after):
                tree.write(path, content, durable=False)
            self._tracker.confirm(path, after)


def _is_large(version: str | None) -> bool:
    return version is not None and version.startswith(UNKEPT)
