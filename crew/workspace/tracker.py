"""Finds what commands changed, by comparing the workspace with a stored baseline. Every call here blocks."""

import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec import msgpack

from crew.memory.versions import Versions
from crew.protocols.errors import CrewError
from crew.protocols.events import Warned
from crew.workspace.ignores import CACHES
from crew.workspace.protection import Protection
from crew.workspace.scan import Entry, Scan
from crew.workspace.tree import Tree, is_text, parents

Change = tuple[str, str | None, str | None]  # a path, and its versions before and after
Manifest = dict[str, str]  # the version at each path
FOLDER = "folder"  # stands for a version in a manifest

_NOTHING = Entry()


@dataclass
class Findings:
    """What a scan found that running commands had changed."""

    scan: Scan
    changes: list[Change] = field(default_factory=list)
    restored: set[str] = field(default_factory=set)
    lost: set[str] = field(default_factory=set)  # protected, but too large to have been kept
    warnings: list[Warned] = field(default_factory=list)


def load_baseline(versions: Versions) -> dict[str, Entry]:
    return {path: msgpack.decode(entry, type=Entry) for path, entry in versions.facts("baseline").items()}


class Tracker:
    """Holds the baseline: the last known version of every tracked path."""

    def __init__(self, tree: Tree, protection: Protection, versions: Versions) -> None:
        self._tree, self._protection, self._versions = tree, protection, versions
        self._ignored: set[str] = set()

    @cached_property
    def _baseline(self) -> dict[str, Entry]:
        return load_baseline(self._versions)

    def find_changes(self, busy: bool, last: bool) -> Findings:
        """Scan for changes and restore protected files.

        Unless a command was running (`busy`), changes are the user's. `last` means that none is running any more.
        """
        findings = Findings(self._scan(busy))
        if busy:
            if self._restore_git(findings.scan.entries):
                findings = Findings(self._scan(busy), restored={".git"})
            for path, before, after in self._differences(findings.scan.entries):
                try:
                    if not (self._protection.covers(path) and self._restore(path, before, findings)):
                        findings.changes.append((path, before, after))
                except OSError as error:
                    if last:  # no check may run on what is there now
                        cause = f"The protected file {path!r} could not be put back: {error.strerror}"
                        raise CrewError(f"{cause}. Check the free space and permissions, then resume.") from error
                    findings.scan.entries[path] = Entry(before)  # a running command got in the way: try next time
            self._remove_protected_folders(findings.scan.entries)
        self._versions.commit()
        return findings

    def accept(self, scan: Scan, busy: bool, running: Iterable[str]) -> None:
        """Make a scan the baseline, once its changes are in the journal."""
        old, new = self._baseline, scan.entries
        if busy:
            made = [path for path, entry in new.items() if entry.folder and not old.get(path, _NOTHING).folder]
            self._versions.note("made", dict.fromkeys(made, b""))
        self._versions.note("baseline", dict.fromkeys(old.keys() - new.keys()))
        self._versions.note("baseline", {p: msgpack.encode(entry) for p, entry in new.items() if old.get(p) != entry})
        self._versions.note("ignores", _updates(self._versions.facts("ignores"), scan.rules))
        self._versions.note("running", _updates(self._versions.facts("running"), dict.fromkeys(running, b"")))
        self._versions.commit()
        self._baseline, self._ignored = new, scan.ignored

    def manifest(self) -> Manifest:
        """What a copy of the workspace holds: the tracked files, and the folders that are not ignored."""
        return {
            path: entry.version or FOLDER
            for path, entry in self._baseline.items()
            if entry.version or (entry.folder and path not in self._ignored)
            if is_text(path) and ".git" not in path.split("/")
        }

    def adopt(self, files: Iterable[str]) -> None:
        """Track files that were ignored so far."""
        for path in files:
            with suppress(OSError):
                if path not in self._baseline and (found := self._tree.load(path)):
                    self._set(path, Entry(found if isinstance(found, str) else self._versions.keep(found)))
        self._versions.commit()

    def unseen(self, path: str, version: str | None) -> list[Change]:
        """What running commands did to a file that a file command is about to change."""
        if known := self._baseline.get(path):
            return [(path, known.version, version)] if known.version != version else []
        if version is None:
            return []
        # Either a command made it, or it is ignored. Only a scan can tell.
        return [(path, None, version)] if path in self._scan(busy=True).entries else []

    def expect(self, changes: Iterable[Change]) -> None:
        """Note changes before a file command writes them, so that after a crash they are not blamed on a shell."""
        for path, before, after in changes:
            made = [folder for folder in parents(path) if after and not self._tree.status(folder)]
            self._versions.note("made", dict.fromkeys(made, b""))
            self._set(path, Entry(before, coming=(after,)))
        self._versions.commit()

    def confirm(self, path: str, version: str | None) -> None:
        self._baseline[path] = Entry(version)

    def confirm_folder(self, path: str) -> None:
        self._baseline[path] = Entry(folder=(self._tree.root / path).lstat().st_ino)

    def read_only(self) -> tuple[Path, ...]:
        """The protected files and folders that exist, with none that lies in another."""
        found: dict[str, None] = {}
        for path, entry in self._baseline.items():  # a folder comes before what is in it
            covers = self._protection.covers_all_in if entry.folder else self._protection.covers
            if (entry.folder or entry.version) and covers(path) and found.keys().isdisjoint(parents(path)):
                found[path] = None
        paths = [self._tree.root / path for path in found]
        return tuple(path for path in paths if not path.is_symlink())

    def _set(self, path: str, entry: Entry) -> None:
        self._baseline[path] = entry
        self._versions.note("baseline", {path: msgpack.encode(entry)})

    def _scan(self, busy: bool) -> Scan:
        pinned = self._versions.facts("ignores") if busy else None
        return Scan(self._tree, self._protection, self._versions, self._baseline, pinned)

    def _differences(self, entries: Mapping[str, Entry]) -> list[Change]:
        changes = []
        for path, entry in entries.items():
            known = self._baseline.get(path, _NOTHING)
            if entry.version != known.version and entry.version not in known.coming:
                changes.append((path, known.version, entry.version))
        return sorted(changes)

    def _restore(self, path: str, version: str | None, findings: Findings) -> bool:
        content = self._versions.get(version) if version else None
        if version and not content:
            findings.lost.add(path)
            return False
        for folder in ["", *parents(path)]:
            self._tree.unlock(folder)
            status = self._tree.status(folder)
            if content and status and not stat.S_ISDIR(status.st_mode):
                self._tree.remove(folder)
                findings.scan.entries.pop(folder, None)
                findings.changes = [change for change in findings.changes if change[0] != folder]
        if not content or findings.scan.entries[path].folder:
            self._tree.clear(path)
        if content:
            self._tree.write(path, content)
        findings.scan.entries[path] = Entry(version)
        for folder in parents(path) if content else ():
            if status := self._tree.status(folder):
                findings.scan.entries[folder] = Entry(folder=status.st_ino)
        if CACHES.isdisjoint(path.split("/")):
            findings.restored.add(path)
        return True

    def _remove_protected_folders(self, entries: dict[str, Entry]) -> None:
        """Remove the protected folders that a command created."""
        for path in sorted(entries.keys() - self._baseline.keys(), reverse=True):
            if entries[path].folder and self._protection.covers_all_in(path):
                self._tree.remove_if_empty(path)
                del entries[path]

    def _restore_git(self, entries: Mapping[str, Entry]) -> bool:
        """Move `.git` back if a command moved it. It is too large to keep, so it is known by its inode."""
        inode = self._baseline.get(".git", _NOTHING).folder
        if inode is None or entries.get(".git", _NOTHING).folder == inode:
            return False
        for path, entry in entries.items():
            with suppress(OSError):
                if entry.folder == inode and not path.startswith(".git/") and self._tree.status(f"{path}/HEAD"):
                    self._tree.clear(".git")
                    self._tree.rename(path, ".git")
                    return True
        return False


def _updates(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> dict[str, bytes | None]:
    return {name: new.get(name) for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
