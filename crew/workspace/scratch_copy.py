"""Copies the workspace for a command whose changes are thrown away. What is large is linked to, not copied."""

import os
import posixpath
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from anyio.from_thread import check_cancelled

from crew.memory.versions import KEEP_LIMIT
from crew.protocols.folders import CACHES
from crew.workspace.ignores import Ignores, read_rules
from crew.workspace.tree import ABSENT, Tree

_MAX_ENTRIES = 1000  # in an ignored folder that is copied whole
_SKIPPED = (*ABSENT, PermissionError)  # gone since it was listed, or unreadable to a command too


def copy_workspace(tree: Tree, to: Path, hidden: Callable[[str], bool]) -> None:
    """Call it in a worker thread: it blocks, and ends early when its task is cancelled."""
    _Copier(tree, to, hidden).copy_folder("", Ignores())


def editable_folders(tree: Tree, venv: Path) -> list[str]:
    """The workspace's folders that editable installs put on Python's path. A copy must put its own before them."""
    lines: list[str] = []
    for file in venv.glob("lib/python*/site-packages/*.pth"):
        with suppress(OSError):
            data, _ = tree.read(str(file.relative_to(tree.root)), KEEP_LIMIT)
            lines += os.fsdecode(data or b"").splitlines()
    return [str(Path(line).relative_to(tree.root)) for line in lines if Path(line).is_relative_to(tree.root)]


class _Copier:
    def __init__(self, tree: Tree, to: Path, hidden: Callable[[str], bool]) -> None:
        self._tree, self._to, self._hidden = tree, to, hidden

    def copy_folder(self, folder: str, ignores: Ignores | None, shallow: bool = False) -> None:
        """`ignores` is None inside an ignored folder. A `shallow` copy links to the subfolders."""
        entries = self._list(folder)
        if ignores:
            ignores = ignores.inside(folder, read_rules(self._tree, folder, entries.__contains__))
        (self._to / folder).mkdir(parents=True)
        for name, status in entries.items():
            check_cancelled()
            path = posixpath.join(folder, name)
            if self._hidden(path) or self._to.is_relative_to(self._tree.root / path):
                continue
            with suppress(*_SKIPPED):
                if stat.S_ISLNK(status.st_mode):
                    self._copy_link(path)
                elif stat.S_ISREG(status.st_mode):
                    self._copy_file(path)
                elif stat.S_ISDIR(status.st_mode) and name not in CACHES:
                    self._copy_subfolder(path, ignores, shallow)

    def _copy_subfolder(self, path: str, ignores: Ignores | None, shallow: bool) -> None:
        def has(name: str) -> bool:
            return os.path.lexists(self._tree.root / path / name)

        if shallow:
            # Tools write to such folders as node_modules/.cache.
            if posixpath.basename(path).startswith(".") and self._is_small(path):
                self.copy_folder(path, None)
            else:
                self._link(path)
        elif ignores is None or not (ignores.hide(path, is_folder=True) or has("pyvenv.cfg") or has("CACHEDIR.TAG")):
            self.copy_folder(path, ignores)
        elif (small := self._is_small(path)) or has("pyvenv.cfg") or not has("CACHEDIR.TAG"):
            # A large cache is left out: its tool can make it again, but could not write through links.
            self.copy_folder(path, None, shallow=not small)

    def _is_small(self, folder: str) -> bool:
        waiting, count, size = [folder], 0, 0
        while waiting and count <= _MAX_ENTRIES and size <= KEEP_LIMIT:
            with suppress(*_SKIPPED):
                entries = self._list(folder := waiting.pop())
                count += len(entries)
                size += sum(status.st_size for status in entries.values())
                waiting += [f"{folder}/{name}" for name, status in entries.items() if stat.S_ISDIR(status.st_mode)]
        return count <= _MAX_ENTRIES and size <= KEEP_LIMIT

    def _list(self, folder: str) -> dict[str, os.stat_result]:
        entries = {}
        with self._tree.folder(folder) as descriptor, os.scandir(descriptor) as listing:
            for entry in listing:
                with suppress(*_SKIPPED):
                    entries[entry.name] = entry.stat(follow_symlinks=False)
        return entries

    def _copy_file(self, path: str) -> None:
        data, status = self._tree.read(path, KEEP_LIMIT)
        if data is None:
            self._link(path)
            return
        (target := self._to / path).write_bytes(data)
        target.chmod(status.st_mode & 0o777)
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))  # build tools go by it

    def _copy_link(self, path: str) -> None:
        """A link into the workspace leads into the copy, and any other where it led before."""
        text, inside = (self._tree.root / path).readlink(), self._tree.resolve(path)
        if inside is None and not text.is_absolute():
            self._link(path)
        else:
            (self._to / path).symlink_to(self._to / inside if inside is not None and text.is_absolute() else text)

    def _link(self, path: str) -> None:
        (self._to / path).symlink_to(self._tree.root / path)
