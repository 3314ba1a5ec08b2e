"""Scans the workspace, or the parts of it that changed, reading only the files whose status has changed."""

import os
import stat
import time
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from anyio.from_thread import check_cancelled
from msgspec.structs import replace

from crew.memory.versions import KEEP_LIMIT, Content, Entry, Versions
from crew.workspace.ignores import EVERYTHING, MARKERS, Ignores, can_be_rebuilt, read_rules
from crew.workspace.notifications import Notifications
from crew.workspace.protection import Protection
from crew.workspace.tree import ABSENT, TEMPORARY, Tree, is_file, parents, unkept_version

PROTECTED_LIMIT = 250_000_000  # bytes; a protected file is kept up to this size, so that it can be restored
IGNORED_BYTES, IGNORED_FILES = 200_000_000, 5000  # how much of the ignored files is kept
IGNORED_SEEN = 20_000  # after this many ignored files, no further ignored folder is entered

NOTHING = Entry()

_SMALL = 1_000_000  # bytes; ignored files up to this size are kept first
_CLOCK_TICK_NS = 2_000_000_000  # a file as fresh as this can change again with no change in its status


class Place(NamedTuple):
    """What holds inside a folder."""

    ignores: Ignores | None  # None in an ignored folder
    keeping: bool  # false in a folder that is not kept, where only protected files count


@dataclass
class Known:
    """What a scan starts from."""

    baseline: dict[str, Entry]
    places: dict[str, Place] = field(default_factory=dict)  # the folders that scans have entered
    rules: dict[str, bytes] = field(default_factory=dict)  # the ignore rules of each folder that has some
    notifications: Notifications | None = None


class Scan:
    """One scan, made on construction, of the `changed` paths and all below them. The root is "".

    While commands run (`busy`), the ignore rules from before them hold. `earlier` is given for a run's first scan,
    which chooses the ignored files to keep: it is what an earlier run saw, and spares reading files again.
    Make it in a worker thread: it blocks, and ends early when its task is cancelled.
    """

    def __init__(
        self,
        tree: Tree,
        protection: Protection,
        versions: Versions,
        known: Known,
        changed: Collection[str],
        busy: bool,
        earlier: Mapping[str, Entry] | None,
    ) -> None:
        self._tree, self._protection, self._versions = tree, protection, versions
        self._known, self._baseline, self._busy = known, known.baseline, busy
        self.first, self._earlier = earlier is not None, earlier or {}
        self._settled = time.time_ns() - _CLOCK_TICK_NS
        self.entries: dict[str, Entry] = {}
        self.rules: dict[str, bytes] = {}
        self.places: dict[str, Place] = {}
        self.unfinished: set[str] = set()  # paths for the next scan to look at, even if they do not change
        self._ignored_files: list[tuple[str, os.stat_result]] = []
        self._waiting: deque[tuple[str, Place]] = deque()
        self.covered = self._start(changed)  # the known paths that `entries` replaces
        while self._waiting:
            self._visit(*self._waiting.popleft())
        self._keep_ignored()
        for path in self.covered - self.entries.keys():  # a tracked file stays tracked, whatever is ignored now
            if (entry := self._baseline.get(path)) and entry.folder is None:
                self._look_up(path, entry)

    def _start(self, changed: Collection[str]) -> set[str]:
        if "" in changed:
            self._waiting.append(("", Place(Ignores(), keeping=True)))
            return {"", *self._baseline}
        tops = {path for path in changed if not any(folder in changed for folder in parents(path))}
        for path in tops:
            with suppress(OSError):
                place = self._known.places.get(path.rpartition("/")[0])
                if place and (status := self._tree.status(path)):
                    self._consider(path, status, place)
        folders = tuple(f"{path}/" for path in tops if self._baseline.get(path, NOTHING).folder)
        below = [path for path in self._baseline if path.startswith(folders)] if folders else ()
        return {*changed, *below}

    def _visit(self, folder: str, place: Place) -> None:
        check_cancelled()
        ignores, keeping = place
        if self._busy and (folder in self._baseline or self._protection.covers(folder)):
            with suppress(OSError):
                self._reopen(folder)
        with suppress(OSError), self._tree.folder(folder) as descriptor:
            if self._known.notifications:
                self._known.notifications.watch(folder, descriptor)
            names = os.listdir(descriptor)  # noqa: PTH208
            if folder and keeping and self._is_left_out(folder, names, ignored=not ignores):
                self.entries[folder] = replace(self.entries[folder], names=len(names))
                keeping = False
            if not (ignores or keeping or self._protection.reaches(folder)):
                return
            if ignores:
                ignores = ignores.inside(folder, self._rules_of(folder, names))
            if ignores and folder:
                empty = self.rules.get(folder) == EVERYTHING
                self.entries[folder] = replace(self.entries[folder], stamp=(ignores.checksum,), ignored=empty)
            place = self.places[folder] = Place(ignores, keeping)
            prefix = f"{folder}/" if folder else ""
            as_before = bool(ignores) and self._had_the_same_rules(folder)
            for name in sorted(names):
                try:
                    self._consider(prefix + name, os.lstat(name, dir_fd=descriptor), place, as_before)
                except OSError:
                    continue

    def _had_the_same_rules(self, folder: str) -> bool:
        """Whether the earlier run's verdicts on what is ignored in a folder still hold."""
        return bool(folder) and self._earlier.get(folder, NOTHING).stamp == self.entries[folder].stamp

    def _is_left_out(self, folder: str, names: Collection[str], ignored: bool) -> bool:
        """Whether a folder is one of those whose files are not kept."""
        if not self.first:
            return self._baseline.get(folder, NOTHING).names is not None
        too_many = len(self._ignored_files) >= IGNORED_SEEN
        return any(marker in names for marker in MARKERS) or (ignored and (too_many or can_be_rebuilt(folder)))

    def _reopen(self, folder: str) -> None:
        """A command must not hide its changes by making a folder unreadable."""
        if not os.access(self._tree.root / folder, os.R_OK | os.X_OK):
            self._tree.unlock(folder)

    def _rules_of(self, folder: str, names: Collection[str]) -> bytes:
        if not self._busy:
            rules = read_rules(self._tree, folder, names.__contains__)
        elif folder and folder not in self._baseline:  # a new virtual environment is not copied either
            rules = read_rules(self._tree, folder, lambda name: name != ".gitignore" and name in names)
        else:
            rules = self._known.rules.get(folder, b"")
        if rules:
            self.rules[folder] = rules
        return rules

    def _consider(self, path: str, status: os.stat_result, place: Place, as_before: bool = False) -> None:
        known, ignores = self._baseline.get(path), place.ignores
        if stat.S_ISDIR(status.st_mode):
            return self._consider_folder(path, status, place)
        if path.rpartition("/")[2] == TEMPORARY:  # left by a crash, since nothing is written during a scan
            return self._tree.sweep(path.rpartition("/")[0])
        if self._protection.hides(path):  # never copied, but its loss is told
            if self.first or known:
                self.entries[path] = Entry(unkept_version(status), ignored=True)
        elif known and not (self.first or known.ignored):
            self._note(path, status, known)
        elif as_before and (seen := self._earlier.get(path)) and not seen.ignored and seen.stamp == _stamp(status):
            self.entries[path] = seen
        elif ignores and not (known and self._busy) and not ignores.hide(path, is_folder=False):
            self._note(path, status, NOTHING)
        elif known and known.ignored:
            self._note(path, status, known)
        elif known or self._protection.covers(path):
            self._note(path, status, NOTHING)
            if self.first and path in self.entries:  # a later run must not take it for a file that is not ignored
                self.entries[path] = replace(self.entries[path], stamp=())
        elif self.first and place.keeping and is_file(status) and path != ".git":
            self._ignored_files.append((path, status))
        return None

    def _consider_folder(self, path: str, status: os.stat_result, place: Place) -> None:
        if self._protection.hides(path):
            return
        known = self._baseline.get(path, NOTHING)
        ignored = not place.ignores or place.ignores.hide(path, is_folder=True)
        keeping = place.keeping and path != ".git" and (self.first or not ignored or known.from_start)
        from_start = keeping and (self.first or known.from_start)
        self.entries[path] = Entry(folder=status.st_ino, ignored=ignored, from_start=from_start)
        if not ignored or keeping or self._protection.reaches(path):
            self._waiting.append((path, Place(None if ignored else place.ignores, keeping)))

    def _keep_ignored(self) -> None:
        """Keep the ignored files that fit the limits, the small and shallow ones first, and note the others."""
        room, count = IGNORED_BYTES, IGNORED_FILES
        self._ignored_files.sort(key=lambda file: (file[1].st_size > _SMALL, file[0].count("/"), file[1].st_size))
        for path, status in self._ignored_files:
            self.entries[path] = Entry(unkept_version(status), ignored=True)
            if count and status.st_size <= min(room, KEEP_LIMIT):
                room, count = room - status.st_size, count - 1
                with suppress(OSError):
                    self._note(path, status, Entry(ignored=True))

    def _look_up(self, path: str, known: Entry) -> None:
        if not known.only_noted:
            self.entries[path] = Entry(ignored=known.ignored)
        try:
            if status := self._tree.status(path):
                self._note(path, status, known)
        except ABSENT:
            pass
        except OSError:  # what cannot be seen has not been deleted
            self.entries[path] = known

    def _note(self, path: str, status: os.stat_result, known: Entry) -> None:
        stamp = _stamp(status)
        if known.stamp == stamp:
            self.entries[path] = known
        elif not is_file(status):
            return
        elif known.only_noted or self._protection.hides(path):
            self.entries[path] = Entry(unkept_version(status), ignored=True)
        elif (seen := self._earlier.get(path)) and seen.stamp == stamp and seen.is_kept:
            self.entries[path] = Entry(seen.version, stamp, ignored=known.ignored)
        else:
            check_cancelled()
            large = status.st_size > KEEP_LIMIT and self._protection.covers(path)
            found = self._tree.load(path, PROTECTED_LIMIT if large else KEEP_LIMIT)
            if isinstance(found, Content):
                trusted = stamp if status.st_ctime_ns < self._settled else ()
                self.entries[path] = Entry(self._versions.keep(found), trusted, ignored=known.ignored)
            else:
                users = known.from_start if found == known.version else not self._busy
                self.entries[path] = Entry(found, ignored=known.ignored, from_start=users)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino, status.st_mode
