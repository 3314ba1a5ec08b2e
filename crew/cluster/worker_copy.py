"""One task's copy of the workspace, on a worker. The owner's is the real one, and takes each change first."""

import stat
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import anyio
from anyio.to_thread import run_sync

from crew.cluster.content_cache import Shelf, ShelvedVersions
from crew.cluster.file_sync import BATCH_BYTES, advanced, differences
from crew.memory.versions import KEEP_LIMIT, UNKEPT
from crew.protocols.errors import CommandError, Halt
from crew.protocols.events import Event, FileChanged
from crew.protocols.ports import Execution
from crew.workspace.shared import Rules, SharedWorkspace, listed
from crew.workspace.tracker import FOLDER, Change, Manifest
from crew.workspace.tree import parents

_TRIES = 50
_BATCH_FILES = 1000
_TOO_LARGE = f"Files of more than {KEEP_LIMIT:,} bytes do not travel between the workspace and this worker"


class Source(Protocol):
    """The owner's `Exchange`."""

    async def news(self) -> dict[str, str | None]: ...

    async def fetch(self, versions: list[str]) -> list[bytes]: ...

    async def upload(self, contents: list[bytes]) -> None: ...

    async def write(self, changes: list[Change]) -> bool: ...

    async def hand_in(self, changes: list[Change]) -> str: ...

    async def settle(self) -> None: ...


async def _unrecorded(events: Sequence[Event]) -> None:
    """The owner records a change once it has accepted it."""


class Mirror(SharedWorkspace):
    """`outputs` go back even if they are ignored."""

    def __init__(self, root: Path, shelf: Shelf, rules: Rules, outputs: Sequence[str], source: Source) -> None:
        super().__init__(root, ShelvedVersions(shelf), rules, _unrecorded)
        self._shelf, self._outputs, self._source = shelf, outputs, source
        self._held: Manifest = {}  # what the owner takes this copy to have
        self._large_there: set[str] = set()
        self._large_here: set[str] = set()
        self._told: set[str] = set()

    @property
    def _too_large(self) -> set[str]:
        return self._large_there | self._large_here

    async def refresh(self) -> None:
        with anyio.CancelScope(shield=True):  # the owner sends its news only once
            news = await self._source.news()
            self._large_there = (self._large_there - news.keys()) | {path for path in news if _is_large(news[path])}
            self._large_here -= news.keys()
            changes = [(path, self._held.get(path), None if _is_large(now) else now) for path, now in news.items()]
            await self._stock([after for _, _, after in changes if after and after != FOLDER])
            await self._adopt(changes)

    async def change(self, thread: str, prepare: Callable[[], list[Change]]) -> None:
        """If someone else got there first, the command is made again on their version, as it would be at home."""
        for _ in range(_TRIES):
            changes = [(path, self._held.get(path), after) for path, _, after in await run_sync(prepare)]
            if large := [path for path, _, _ in changes if path in self._too_large]:
                raise CommandError(f"{_TOO_LARGE}, so this cannot be changed here: {listed(large)}.")
            with anyio.CancelScope(shield=True):
                await self._upload(changes)
                if await self._source.write(changes):
                    return await self._adopt(changes)
            await self.refresh()
        raise CommandError(f"Conflict: others keep changing {changes[0][0]}, so nothing was changed. Try again.")

    async def settle(self, thread: str, recorded: Sequence[FileChanged]) -> None:
        await self._source.settle()

    async def execute(self, thread: str, command: str, timeout_seconds: float) -> Execution:
        try:
            execution = await super().execute(thread, command, timeout_seconds)
        finally:
            with anyio.CancelScope(shield=True):  # what an interrupted command did counts too
                report = await self._hand_in(thread)
        return Execution(execution.exit_code, execution.output + report)

    def untold(self) -> str:
        """A note on the files that do not travel, once for each."""
        new, self._told = self._too_large - self._told, self._told | self._too_large
        return f"\n[{_TOO_LARGE}: {listed(new)}]" if new else ""

    def stranded(self) -> str:
        """Why the outputs are not all at the owner's, or nothing."""
        outputs = self.view("", None).files_in(self._outputs) if self._large_here else ()
        large = self._large_here.intersection(outputs)
        return f"{_TOO_LARGE}, so these outputs are not delivered: {listed(large)}." if large else ""

    async def _hand_in(self, thread: str) -> str:
        await run_sync(self._tracker.adopt, self.view(thread, None).files_in(self._outputs))
        changes = differences(self._held, await run_sync(self._tracker.manifest))
        self._large_here = {path for path, _, after in changes if _is_large(after)}
        changes = [change for change in changes if not _is_large(change[2])]
        await self._upload(changes)
        report = await self._source.hand_in(changes) if changes else ""
        self._held = advanced(self._held, changes)
        return report

    async def _stock(self, versions: list[str]) -> None:
        async with self._shelf.fetching:
            missing = await run_sync(lambda: [version for version in set(versions) if not self._shelf.has(version)])
            while missing:
                contents = await self._source.fetch(missing[:_BATCH_FILES])
                await run_sync(self._shelve, missing, contents)
                del missing[: len(contents)]

    def _shelve(self, versions: list[str], contents: list[bytes]) -> None:
        for version, data in zip(versions, contents, strict=False):
            self._shelf.put(version, data)

    async def _upload(self, changes: list[Change]) -> None:
        new = {after for _, _, after in changes if after and after != FOLDER and not _is_large(after)}
        waiting = list(new.difference(self._held.values()))

        def batch() -> list[bytes]:
            contents, size = [], 0
            while waiting and size < BATCH_BYTES:
                contents.append(self._shelf.data(waiting.pop()))
                size += len(contents[-1])
            return contents

        while waiting:
            await self._source.upload(await run_sync(batch))

    async def _adopt(self, changes: list[Change]) -> None:
        if changes:
            try:
                await run_sync(self._make, sorted(changes))
            except OSError as error:  # the copy is of no more use
                raise Halt(f"Cannot write to {self.tree.root}: {error.strerror}") from error
            self._held = advanced(self._held, changes)

    def _make(self, changes: list[Change]) -> None:
        """Whatever stands in the way goes: it is either out of date or ignored."""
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
