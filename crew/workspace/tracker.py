"""Finds what commands changed, by comparing the workspace with a stored baseline. Every call here blocks."""

import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec import msgpack

from crew.memory.versions import Entry, Versions
from crew.protocols.errors import CrewError
from crew.protocols.events import Warned
from crew.protocols.folders import CACHES
from crew.workspace.ignores import MARKERS
from crew.workspace.losses import losses
from crew.workspace.notifications import FEW, Notifications
from crew.workspace.protection import Protection
from crew.workspace.scan import NOTHING, Known, Scan
from crew.workspace.taken_back import TakenBack
from crew.workspace.tree import Tree, is_text, parents
from crew.workspace.watch import listed

Change = tuple[str, str | None, str | None]  # a path, and its versions before and after
Manifest = dict[str, str]  # the version at each path
FOLDER = "folder"  # stands for a version in a manifest

LARGE = 5000  # paths; in a workspace with more, only folders and protected files are watched for changes

_MANY = 100  # paths
_IGNORED = Entry(ignored=True)
_RULE_FILES = (".gitignore", *MARKERS)


@dataclass
class Findings:
    """What a scan found that running commands had changed."""

    scan: Scan
    changes: list[Change] = field(default_factory=list)
    restored: set[str] = field(default_factory=set)
    lost: set[str] = field(default_factory=set)  # protected, but too large to have been kept
    kept: dict[str, bool] = field(default_factory=dict)  # whether what a restore took out could be kept
    warnings: list[Warned] = field(default_factory=list)


class Tracker:
    """Holds the baseline: the last known version of every tracked path."""

    def __init__(self, tree: Tree, protection: Protection, versions: Versions) -> None:
        self._tree, self._protection, self._versions = tree, protection, versions
        self._taken_back = TakenBack(versions)
        self._changed = {""}  # what the next scan must look at
        self._new_rules: set[str] = set()  # folders whose ignore rules count once no command runs
        self._unwatched: set[str] = set()  # paths that every scan looks at
        self._protected: set[str] = set()
        self._read_only: tuple[Path, ...] | None = None  # None once a scan has met a protected path

    @cached_property
    def _known(self) -> Known:
        return Known(self._versions.baseline(), rules=self._versions.facts("ignores"))

    @property
    def _baseline(self) -> dict[str, Entry]:
        return self._known.baseline

    def find_changes(self, busy: bool, last: bool) -> Findings:
        """Scan for changes and restore protected files.

        Unless a command was running (`busy`), changes are the user's. `last` means that none is running any more.
        """
        findings = Findings(self._scan(busy))
        if busy:
            if ".git" in findings.scan.covered and self._restore_git(findings.scan.entries):
                findings = Findings(self._scan(busy), restored={".git"})
            findings.warnings += losses(self._baseline, findings.scan)
            for path, before, after in self._differences(findings.scan.entries):
                try:
                    if not (self._protection.covers(path) and self._restore(path, before, after, findings)):
                        findings.changes.append((path, before, after))
                except OSError as error:
                    if last:  # no check may run on what is there now
                        cause = f"The protected file {path!r} could not be put back: {error.strerror}"
                        raise CrewError(f"{cause}. Check the free space and permissions, then resume.") from error
                    findings.scan.entries[path] = Entry(before)  # a running command got in the way: try next time
                    findings.scan.unfinished.add(path)
            self._remove_protected_folders(findings.scan)
            findings.warnings += self._restore_warnings(findings)
        self._versions.commit()
        return findings

    def accept(self, scan: Scan, busy: bool, running: Iterable[str]) -> None:
        """Make a scan the baseline, once its changes are in the journal."""
        known, old, new = self._known, self._baseline, scan.entries
        gone = [path for path in scan.covered - new.keys() if path in old]
        updated = new if scan.first else {path: entry for path, entry in new.items() if old.get(path) != entry}
        rules = {folder: text for folder, text in known.rules.items() if folder not in scan.covered} | scan.rules
        if busy:
            made = [path for path, entry in updated.items() if entry.folder and not old.get(path, NOTHING).folder]
            self._versions.note("made", dict.fromkeys(made, b""))
        if scan.first:
            self._versions.save_snapshot(self._tree.root, new)
        else:
            self._versions.note("baseline", dict.fromkeys(gone, b""))
            self._versions.note("baseline", {path: msgpack.encode(entry) for path, entry in updated.items()})
        self._versions.note("ignores", _updates(known.rules, rules))
        self._versions.note("running", _updates(self._versions.facts("running"), dict.fromkeys(running, b"")))
        self._versions.commit()
        for path in gone:
            del old[path]
        old.update(updated)
        known.rules = rules
        for path in scan.covered:
            known.places.pop(path, None)
        known.places |= scan.places
        self._plan_next_scan(scan, busy)

    def manifest(self) -> Manifest:
        """What a copy of the workspace holds: the tracked files, and the folders that are not ignored."""
        return {
            path: entry.version or FOLDER
            for path, entry in self._baseline.items()
            if (entry.version or entry.folder) and not entry.ignored
            if is_text(path) and ".git" not in path.split("/")
        }

    def adopt(self, files: Iterable[str]) -> None:
        """Track files that were ignored so far."""
        for path in files:
            known = self._baseline.get(path, _IGNORED)
            with suppress(OSError):
                if known.ignored and known.is_kept:  # what a running command did to it must still be found
                    self._set(path, Entry(known.version))
                elif known.ignored and (found := self._tree.load(path)):
                    self._set(path, Entry(found if isinstance(found, str) else self._versions.keep(found)))
        self._versions.commit()

    def unseen(self, path: str, version: str | None) -> list[Change]:
        """What running commands did to a file that a file command is about to change."""
        if known := self._baseline.get(path):
            return [(path, known.version, version)] if known.version != version and not known.only_noted else []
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

    def expected(self, paths: Iterable[str]) -> list[Change]:
        """The changes to these files that were noted by `expect`, and that no scan has seen since."""
        entries = ((path, self._baseline.get(path, NOTHING)) for path in paths)
        return [(path, entry.version, after) for path, entry in entries for after in entry.coming]

    def confirm(self, path: str, version: str | None) -> None:
        self._baseline[path] = Entry(version)
        self._changed.add(path)

    def confirm_folder(self, path: str) -> None:
        self._baseline[path] = Entry(folder=(self._tree.root / path).lstat().st_ino)
        self._changed.add(path)

    def read_only(self) -> tuple[Path, ...]:
        """The protected files and folders that exist, with none that lies in another."""
        if self._read_only is None:
            outermost = sorted(path for path in self._protected if self._protected.isdisjoint(parents(path)))
            paths = [self._tree.root / path for path in outermost]
            self._read_only = tuple(path for path in paths if not path.is_symlink())
        return self._read_only

    def _set(self, path: str, entry: Entry) -> None:
        self._baseline[path] = entry
        self._changed.add(path)
        self._versions.note("baseline", {path: msgpack.encode(entry)})

    def _scan(self, busy: bool) -> Scan:
        known = self._known
        first = not (busy or self._versions.facts("snapshot"))
        earlier = self._versions.earlier_snapshot(self._tree.root) if first else None
        size = len(earlier or known.baseline)
        if known.notifications and not (known.notifications.complete and size > LARGE):
            self._add_changed(known.notifications.changed())
        else:
            self._changed = {""}
            if size > FEW:
                known.notifications = Notifications(self._tree.root, complete=size <= LARGE)
        if not busy:
            self._changed |= self._new_rules
        if len(self._changed) > _MANY + size // 3:  # a walk costs less than finding each of them
            self._changed = {""}
        return Scan(self._tree, self._protection, self._versions, known, self._changed, busy, earlier)

    def _add_changed(self, paths: Iterable[str]) -> None:
        for path in paths:
            folder, _, name = path.rpartition("/")
            if name in _RULE_FILES or path == ".git":  # the user's global rules hold only in a repository
                self._new_rules.add(folder)
            self._changed.add(path if self._baseline.get(folder, NOTHING).names is None else folder)

    def _plan_next_scan(self, scan: Scan, busy: bool) -> None:
        protected = {path for path, entry in scan.entries.items() if self._is_protected(path, entry)}
        if protected or not self._protected.isdisjoint(scan.covered):
            self._protected, self._read_only = (self._protected - scan.covered) | protected, None
        self._unwatched -= scan.covered
        for path, entry in scan.entries.items():
            if not self._watch(path, entry):
                self._unwatched.add(path)
            if busy and path.endswith(_RULE_FILES) and "" not in scan.covered:  # it may have come with a new folder
                self._new_rules.add(path.rpartition("/")[0])
        if not busy:
            self._new_rules = set()
        elif "" in scan.covered:  # notifications may have been missed
            self._new_rules = {""}
        self._changed = self._unwatched | scan.unfinished

    def _is_protected(self, path: str, entry: Entry) -> bool:
        if entry.folder:
            return self._protection.covers_all_in(path)
        return bool(entry.version) and not entry.ignored and self._protection.covers(path)

    def _watch(self, path: str, entry: Entry) -> bool:
        """Have changes to a path reported. Returns whether all since the scan will be."""
        notifications = self._known.notifications
        if notifications and entry.folder:  # the scan has done so, but another machine may add to a protected one
            return notifications.local or path not in self._protected
        if not notifications or path.rpartition("/")[0] not in self._known.places:
            return False
        if entry.version and (notifications.complete or self._protection.covers(path)):
            return notifications.watch_file(path)
        return True

    def _differences(self, entries: Mapping[str, Entry]) -> list[Change]:
        changes = []
        for path, entry in entries.items():
            known = self._baseline.get(path, NOTHING)
            if entry.version != known.version and entry.version not in known.coming and not known.only_noted:
                changes.append((path, known.version, entry.version))
        return sorted(changes)

    def _restore_warnings(self, findings: Findings) -> list[Warned]:
        """The change may have been a person's, since theirs cannot be told from a running command's."""
        new = {path for path in findings.restored if path != ".git" and not self._baseline.get(path, NOTHING).version}
        outcomes = {"put back": findings.restored - new, "removed, as they were new": new}
        warnings = []
        for outcome, paths in outcomes.items():
            kept, unkept = ([path for path in paths if findings.kept.get(path) is wanted] for wanted in (True, False))
            if paths:
                text = f"Protected files changed while a command ran, and were {outcome}: {listed(paths)}."
                warnings.append(Warned(text + self._taken_back.whereabouts(kept, unkept)))
        if findings.lost:
            warnings.append(Warned(f"Protected files changed, and are too large to put back: {listed(findings.lost)}."))
        return warnings

    def _restore(self, path: str, version: str | None, found: str | None, findings: Findings) -> bool:
        content = self._versions.get(version) if version else None
        if version and not content:
            findings.lost.add(path)
            return False
        if found and CACHES.isdisjoint(path.split("/")):
            findings.kept[path] = self._taken_back.keep(path, found) or self._taken_back.move(self._tree, path)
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

    def _remove_protected_folders(self, scan: Scan) -> None:
        """Remove the protected folders that a command created."""
        for path in sorted((path for path in scan.entries if path not in self._baseline), reverse=True):
            if scan.entries[path].folder and self._protection.covers_all_in(path):
                self._tree.remove_if_empty(path)
                del scan.entries[path]
                scan.unfinished.add(path)  # a running command may have put something in it

    def _restore_git(self, entries: Mapping[str, Entry]) -> bool:
        """Move `.git` back if a command moved it. It is too large to keep, so it is known by its inode."""
        inode = self._baseline.get(".git", NOTHING).folder
        if inode is None or entries.get(".git", NOTHING).folder == inode:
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
