"""Fills a fork's workspace with the files of the first run as they were at the call.

A file that has not been touched since is copied from the first workspace. Any other comes from the run's kept versions.
"""

import errno
import os
import posixpath
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from crew.launch.branches.ignored_files import IgnoredFiles
from crew.launch.empty_workspace import was_removed
from crew.launch.forks.cut import Cut
from crew.memory.journal.runs import RunFolder
from crew.memory.versions import Entry, Kind, Versions
from crew.protocols import events as ev
from crew.protocols.folders import TOOL_FOLDERS
from crew.protocols.full_disk import is_full
from crew.workspace.tree import ABSENT, TEMPORARY, Tree, is_file, parents, unkept_version
from crew.workspace.watch import listed

_ENVIRONMENTS = (".venv", "node_modules")


class _FirstSeen(Versions):
    """Its `baseline` is the workspace at the run's first scan."""

    def facts(self, kind: Kind) -> dict[str, bytes]:
        return {} if kind == "baseline" else super().facts(kind)


class _Environments(IgnoredFiles):
    def copy(self, path: Path, to: Path) -> None:
        self._copy_environment(path, to)


class PastFiles:
    """`hidden` are the files that hold Crew's keys, and Crew's home."""

    def __init__(
        self, events: Sequence[ev.Event], cut: Cut, source: Path, versions: Versions, hidden: Collection[Path]
    ) -> None:
        self._source, self._versions, self._hidden, self._commands = source, versions, hidden, cut.commands
        # The files of a run that is a fork itself were written when it was made.
        self.time = max([events[cut.at].time, *(event.time for event in events if isinstance(event, ev.Forked))])
        self._last = versions.baseline()
        with closing(_FirstSeen(versions.run_folder)) as first_seen:
            self._first = first_seen.baseline() or self._last  # the first released format has only the last
        self._scanned = bool(versions.facts("snapshot")) or any(e.stamp or e.folder for e in self._last.values())
        self._made = set(versions.facts("made"))
        self._earlier = {event.path for place in cut.kept if isinstance(event := events[place], ev.FileChanged)}
        self._worked_in = {folder for path in self._earlier for folder in parents(path)}
        self._later = {event.path for event in events[cut.at :] if isinstance(event, ev.FileChanged)}
        self._recorded = self._recorded_versions(events, cut)

        self._on_disk: list[str] = []  # the files to copy
        self._folders: set[str] = set()
        self._written_folders: set[str] = set()
        self._environments: list[str] = []
        self.repositories: list[str] = []  # each `.git`
        self.readable: set[Path] = set()  # environments whose large files the fork links to
        self._lost: list[str] = []
        self._newer: list[str] = []
        self._keys: list[str] = []
        self._visit("")

    def write(self, root: Path) -> list[str]:
        """Returns those of the folders that the first run had made."""
        tree, copied = Tree(root), set(self._on_disk)
        for path, version in self._recorded.items():
            elsewhere = path in copied or ".git" in path.split("/")  # a repository is copied as a whole
            if version and not elsewhere and self._source / path not in self._hidden:
                with self._or_lost(path):
                    if not (content := self._versions.get(version)):
                        raise FileNotFoundError
                    tree.write(path, content, durable=False)
        for path in self._on_disk:
            with self._or_lost(path):
                self._copy(path, tree)
        for folder in sorted(self._folders | set(filter(self._existed, {*self._first, *self._made}))):
            with self._or_lost(folder):
                tree.make_folder(folder)
        environments = _Environments(self._source, root, self._source, self._hidden)
        for folder in self._environments:
            with self._or_lost(folder):
                tree.make_folder(posixpath.dirname(folder))
                environments.copy(self._source / folder, root / folder)
        self.readable = environments.readable
        return [folder for folder in self._made if tree.status(folder)]

    def warnings(self) -> list[str]:
        newer = "These files were made or changed after the call, and the run kept no earlier version, so they are " + (
            "left out of the fork" if self._scanned else "in the fork as they are now"
        )
        found = {
            "These files could not be restored for the fork, since no copy of them was kept": self._lost,
            newer: self._newer,
            "These files hold Crew's keys, and are left out of the fork": self._keys,
            "These folders are in the fork as they are now, and may have changed since the call": self._environments,
        }
        gone = not self._source.is_dir() and not was_removed(RunFolder(self._versions.run_folder))
        lacking = [f"The first workspace is gone from {self._source}, so the fork has only the files that were kept."]
        return [f"{text}: {listed(paths)}." for text, paths in found.items() if paths] + lacking * gone

    def _recorded_versions(self, events: Sequence[ev.Event], cut: Cut) -> dict[str, str | None]:
        """What the run's records say was at each path. None is no file."""
        found = {path: entry.version for path, entry in self._first.items() if entry.version}
        for path, entry in self._last.items():
            if entry.version and entry.stamp and entry.stamp[1] / 1e9 <= self.time:  # a person's edit before the call
                found[path] = entry.version
        versions: dict[str, str | None] = dict(found)
        for event in reversed(events[cut.at :]):
            if isinstance(event, ev.FileChanged):
                versions[event.path] = event.before
        originals: dict[str, str | None] = {}
        for place in cut.kept:
            match event := events[place]:
                case ev.FileChanged():
                    originals.setdefault(event.path, event.before)
                    versions[event.path] = event.after
                case ev.Undone(partial=False):
                    versions |= {path: version for path, version in originals.items() if path not in event.left}
                case ev.CommandFinished() | ev.ThreadOpened():
                    versions |= {path: version for path, version in event.seen.items() if path not in versions}
        return versions

    def _visit(self, folder: str) -> None:
        names: list[str] = []
        try:
            names = sorted(entry.name for entry in (self._source / folder).iterdir())
        except PermissionError:
            self._lost.append(folder)
        except ABSENT:
            pass
        for name in names:
            with suppress(*ABSENT):  # the first run may be live
                self._consider(posixpath.join(folder, name), name)

    def _consider(self, path: str, name: str) -> None:
        status = (full := self._source / path).lstat()
        untouched, is_folder = status.st_ctime <= self.time, stat.S_ISDIR(status.st_mode)
        if full in self._hidden:
            self._keys += [] if is_folder else [path]
        elif name == ".git":
            self.repositories.append(path)
        elif is_folder and (name in _ENVIRONMENTS or os.path.lexists(full / "pyvenv.cfg")):
            self._environments.append(path)
        elif is_folder and name not in TOOL_FOLDERS and not os.path.lexists(full / "CACHEDIR.TAG"):
            if untouched:
                self._folders.add(path)
            # Renaming a folder does not touch its files, which would thus seem to have been there.
            if untouched or not self._is_unknown(path):
                self._visit(path)
        elif is_file(status) and name != TEMPORARY:
            if (untouched and path not in self._later) or self._recorded.get(path) == unkept_version(status):
                self._on_disk.append(path)
            elif path not in self._recorded:
                self._newer.append(path)
                self._on_disk += [] if self._scanned else [path]
            elif not (self._scanned or path in self._earlier or path in self._later or self._is_kept(path)):
                self._newer.append(path)  # an agent only read it
                self._on_disk.append(path)

    def _is_kept(self, path: str) -> bool:
        return self._versions.get(self._recorded[path] or "") is not None

    def _is_unknown(self, folder: str) -> bool:
        """Whether a scan would have found a folder, and none did."""
        known = folder in self._first or folder in self._last or folder in self._made
        return self._scanned and not known and not any(self._last.get(up, Entry()).ignored for up in parents(folder))

    def _existed(self, path: str) -> bool:
        """Whether a folder that the run knows of was there at the call. The journal tells only of files."""
        entry = self._first.get(path) or self._last.get(path) or Entry()
        if entry.version or entry.names is not None or not TOOL_FOLDERS.isdisjoint(path.split("/")):
            return False
        if path in self._environments or not (entry.folder or path in self._made):
            return False
        stays = path in self._last or (self._source / path).is_dir()
        if stays and path not in self._made:
            return True
        if path in self._worked_in:
            return stays
        name = posixpath.basename(path)
        return path not in self._made or any({"mkdir", name} <= words for words in self._commands)

    def _copy(self, path: str, tree: Tree) -> None:
        source, to = self._source / path, tree.root / path
        if (folder := posixpath.dirname(path)) not in self._written_folders:
            tree.make_folder(folder)
            self._written_folders.add(folder)
        if os.path.lexists(to):
            raise FileExistsError
        if path not in self._earlier and source.is_symlink() and source.readlink().is_relative_to(self._source):
            to.symlink_to(tree.root / source.readlink().relative_to(self._source))
        else:
            # Build tools go by a file's time. But undo takes a file that is older than the run for the user's.
            (shutil.copy if path in self._earlier else shutil.copy2)(source, to, follow_symlinks=False)

    @contextmanager
    def _or_lost(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if is_full(error) or error.errno == errno.EROFS:
                raise
            self._lost.append(path)
