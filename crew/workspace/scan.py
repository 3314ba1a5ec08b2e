"""Scans the whole workspace, reading only the files whose status has changed."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from crew.memory.versions import KEEP_LIMIT, Content, Versions
from crew.workspace.ignores import EVERYTHING, Ignores, read_rules
from crew.workspace.protection import Protection
from crew.workspace.tree import ABSENT, TEMPORARY, Tree, is_file

PROTECTED_LIMIT = 250_000_000  # bytes; a protected file is kept up to this size, so that it can be restored

_CLOCK_TICK_NS = 2_000_000_000  # a file as fresh as this can change again with no change in its status


class Entry(Struct, frozen=True, array_like=True):
    """What was last seen at a path."""

    version: str | None = None  # None for a folder, or for a tracked file that is gone
    stamp: tuple[int, ...] = ()  # while the file's status equals this, the version is still right
    folder: int | None = None  # its inode
    coming: tuple[str | None, ...] = ()  # the version that a file command is about to write


class Scan:
    """One scan, made on construction. `pinned` is the ignore rules from before the running commands, if any run."""

    def __init__(
        self,
        tree: Tree,
        protection: Protection,
        versions: Versions,
        baseline: Mapping[str, Entry],
        pinned: Mapping[str, bytes] | None,
    ) -> None:
        self._tree, self._protection, self._versions = tree, protection, versions
        self._baseline, self._pinned = baseline, pinned
        self._settled = time.time_ns() - _CLOCK_TICK_NS
        self.entries: dict[str, Entry] = {}
        self.rules: dict[str, bytes] = {}
        self.ignored: set[str] = set()  # folders
        self._waiting: list[tuple[str, Ignores | None]] = [("", Ignores())]
        while self._waiting:
            self._visit(*self._waiting.pop())
        for path in baseline.keys() - self.entries.keys():  # a tracked file stays tracked, whatever is ignored now
            if baseline[path].folder is None and not protection.hides(path):
                self._look_up(path)

    def _visit(self, folder: str, ignores: Ignores | None) -> None:
        """Scan one folder. `ignores` is None in an ignored folder, where only protected files count."""
        if self._pinned is not None and (folder in self._baseline or self._protection.covers(folder)):
            with suppress(OSError):
                self._reopen(folder)
        with suppress(OSError), self._tree.folder(folder) as descriptor, os.scandir(descriptor) as listing:
            found = {entry.name: entry for entry in listing if entry.name != TEMPORARY or entry.is_dir()}
            if ignores:
                ignores = ignores.inside(folder, self._rules_of(folder, found))
            if not ignores or self.rules.get(folder) == EVERYTHING:
                self.ignored.add(folder)
            for name, entry in found.items():
                with suppress(OSError):
                    self._consider(f"{folder}/{name}" if folder else name, entry, ignores)

    def _reopen(self, folder: str) -> None:
        """A command must not hide its changes by making a folder unreadable."""
        if not os.access(self._tree.root / folder, os.R_OK | os.X_OK):
            self._tree.unlock(folder)

    def _rules_of(self, folder: str, names: Mapping[str, object]) -> bytes:
        if self._pinned is None:
            rules = read_rules(self._tree, folder, names.get)
        elif folder and folder not in self._baseline:  # a new virtual environment is not copied either
            rules = read_rules(self._tree, folder, lambda name: name != ".gitignore" and name in names)
        else:
            rules = self._pinned.get(folder, b"")
        if rules:
            self.rules[folder] = rules
        return rules

    def _consider(self, path: str, entry: os.DirEntry[str], ignores: Ignores | None) -> None:
        protection = self._protection
        if protection.hides(path):
            return
        if entry.is_dir(follow_symlinks=False):
            self.entries[path] = Entry(folder=entry.inode())
            if ignores and not ignores.hide(path, is_folder=True):
                self._waiting.append((path, ignores))
            elif protection.reaches(path):
                self._waiting.append((path, None))
            else:
                self.ignored.add(path)
        elif path in self._baseline or (ignores and not ignores.hide(path, False)) or protection.covers(path):
            self._note(path, entry.stat(follow_symlinks=False))

    def _look_up(self, path: str) -> None:
        self.entries[path] = Entry()
        try:
            if status := self._tree.status(path):
                self._note(path, status)
        except ABSENT:
            pass
        except OSError:  # what cannot be seen has not been deleted
            self.entries[path] = self._baseline[path]

    def _note(self, path: str, status: os.stat_result) -> None:
        stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino, status.st_mode)
        if (known := self._baseline.get(path)) and known.stamp == stamp:
            self.entries[path] = known
        elif is_file(status):
            found = self._tree.load(path, PROTECTED_LIMIT if self._protection.covers(path) else KEEP_LIMIT)
            version = self._versions.keep(found) if isinstance(found, Content) else found
            self.entries[path] = Entry(version, stamp if status.st_ctime_ns < self._settled else ())
