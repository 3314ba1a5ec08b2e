"""Runs in the run's process: sends files to a task's copy of the workspace, and checks the changes it returns."""

import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from anyio.to_thread import run_sync

from crew.memory.versions import KEEP_LIMIT, Content
from crew.protocols.errors import CommandError
from crew.workspace.shared import SharedWorkspace, View
from crew.workspace.tracker import FOLDER, Change, Manifest
from crew.workspace.tree import parents
from crew.workspace.watch import listed

BATCH_BYTES = 4_000_000

_VERSION = re.compile(r"[0-9a-f]{32}-(100[0-7]{3}|120777)")  # a plain file or a link, and never set-uid
_CONFLICT = (
    "Conflict: someone else changed these files meanwhile, so theirs stand and your changes to them were dropped. "
    "Read them again, then redo your change"
)
_REFUSED = "These may not be changed in that step, so your changes to them were dropped"
_KEPT = "These were not deleted, since their contents could not be moved"


class _Conflict(CommandError):
    """The file has changed since the worker last pulled it."""


def differences(old: Manifest, new: Manifest) -> list[Change]:
    return sorted((path, old.get(path), new.get(path)) for path in {path for path, _ in old.items() ^ new.items()})


def with_changes(manifest: Manifest, changes: Iterable[Change]) -> Manifest:
    merged = manifest | {path: after for path, _, after in changes}
    return {path: version for path, version in merged.items() if version}


class FileSync:
    """Keeps one task's copy in step. `declared` are its inputs and outputs, which are sent even if ignored."""

    def __init__(self, shared: SharedWorkspace, thread: str, declared: Sequence[str]) -> None:
        self._shared, self._thread, self._declared = shared, thread, declared
        self._held: Manifest = {}  # what the copy has

    async def pull(self, named: Sequence[str], alone: bool = False) -> dict[str, str | None]:
        """The versions that the copy lacks, with `named` files even if ignored. With `alone`, only those if safe."""
        held, now = self._held, await self._shared.survey(self._files(named))
        if alone and all(self._is_plain(path, now) for path in named):
            needed = {step for path in named for step in (*parents(path), path)}
            now = with_changes(held, [(path, None, now.get(path)) for path in needed])
        self._held = now
        return {path: version for path, _, version in differences(held, now)}

    async def fetch(self, versions: Sequence[str]) -> list[bytes]:
        """The contents of the first of these versions, up to one batch."""

        def batch() -> list[bytes]:
            contents, size = [], 0
            for version in versions:
                if size > BATCH_BYTES:
                    break
                if not (content := self._shared.versions.get(version)):
                    raise CommandError("A file is missing from the run's store of file versions.")
                contents.append(content.data)
                size += len(content.data)
            return contents

        return await run_sync(batch)

    async def upload(self, contents: Sequence[bytes]) -> None:
        def keep() -> None:
            for data in contents:
                if len(data) <= KEEP_LIMIT:
                    self._shared.versions.keep(Content(data, stat.S_IFREG))

        await run_sync(keep)

    async def write(self, changes: list[Change], writable: Sequence[str] | None) -> bool:
        """Apply all of a file command's changes. If one of the files changed meanwhile, apply none and return False."""
        view = self._shared.view(self._thread, writable)
        try:
            await self._shared.change(self._thread, lambda: [self._validate(view, change) for change in changes])
        except _Conflict:
            return False
        self._held = with_changes(self._held, changes)
        return True

    async def push(self, changes: list[Change]) -> str:
        """Apply those of a shell command's changes that are allowed, and return a report on the rest."""
        self._held = with_changes(self._held, changes)  # so that the next pull reverts what is dropped
        view = self._shared.view(self._thread, None)
        files = [
            (path, _file(before), _file(after)) for path, before, after in changes if _file(before) or _file(after)
        ]
        written = [change for change in files if change[2]]
        dropped: dict[str, str] = {}

        def deletions() -> list[Change]:
            moving = {before for _, before, after in files if not after}
            moved = [change for change in written if change[2] in moving]
            stuck = {after for _, _, after in set(moved) - set(self._accepted(view, moved, {}))}
            dropped.update({path: _KEPT for path, before, after in files if not after and before in stuck})
            return self._accepted(
                view, [change for change in files if not (change[2] or change[0] in dropped)], dropped
            )

        # In this order, a file and a folder can take each other's place.
        if len(written) < len(files):
            await self._shared.change(self._thread, deletions)
        if folders := [change for change in changes if FOLDER in change[1:]]:
            await self._shared.change(self._thread, partial(self._apply_folders, view, folders))
        if written:
            await self._shared.change(self._thread, partial(self._accepted, view, written, dropped))
        notes = {note: [path for path in dropped if dropped[path] == note] for note in dropped.values()}
        return "".join(f"\n[{note}: {listed(paths)}]" for note, paths in notes.items())

    def _files(self, named: Sequence[str]) -> Iterator[str]:
        view = self._shared.view(self._thread, None)
        declared, self._declared = self._declared, ()
        yield from view.files_in(declared)
        for path in named:
            with suppress(CommandError, OSError):
                if (view.root / (path := view.locate(path))).is_file():
                    yield path

    def _is_plain(self, path: str, now: Manifest) -> bool:
        """Whether a path can be sent on its own: it is not a folder, and leads through no link."""
        with suppress(CommandError):
            if self._shared.view(self._thread, None).locate(path) == path and path != ".":
                folders = (now.get(folder, FOLDER) for folder in parents(path))
                return FOLDER not in (now.get(path), self._held.get(path)) and all(each == FOLDER for each in folders)
        return False

    def _validate(self, view: View, change: Change) -> Change:
        path, before, after = change
        view.check_writable(path)
        if after and not (_VERSION.fullmatch(after) and self._shared.versions.get(after)):
            raise CommandError(f"{path} cannot leave this worker: it is too large, or has special permissions.")
        if (present := view.keep_current(path)) != before and (present or after):
            raise _Conflict
        return path, present, after

    def _accepted(self, view: View, changes: Iterable[Change], dropped: dict[str, str]) -> list[Change]:
        accepted = []
        for change in changes:
            try:
                accepted.append(self._validate(view, change))
            except CommandError as error:
                dropped[change[0]] = _CONFLICT if isinstance(error, _Conflict) else _REFUSED
        return accepted

    def _apply_folders(self, view: View, folders: list[Change]) -> list[Change]:
        """Create and remove folders. The journal does not record these."""
        tree, protection = self._shared.tree, self._shared.protection
        removed = [change for change in folders if change[2] != FOLDER]
        for path, _, after in [*reversed(removed), *(change for change in folders if change[2] == FOLDER)]:
            with suppress(CommandError, OSError):
                if view.locate(path) != path or protection.covers_all_in(path):
                    continue
                if after != FOLDER:
                    tree.remove_if_empty(path)
                elif not tree.status(path):
                    tree.make_folder(path)
                    self._shared.versions.note("made", {path: b""})
        return []


def _file(version: str | None) -> str | None:
    return None if version == FOLDER else version
