"""What the workspace's `.git` folders hold, apart from their objects."""

import os
import posixpath
import re
import stat
import time
from collections import deque
from contextlib import suppress

from msgspec import Struct

from crew.memory.versions import KEEP_LIMIT, Content, Versions
from crew.protocols.folders import TOOL_FOLDERS
from crew.workspace.history import formats
from crew.workspace.history.objects import CLOCK_TICK_NS, Stamp, make_way, stamp_of
from crew.workspace.tree import TEMPORARY, Tree, is_text

STASH = "stash/"  # with a commit's id, the name of a stash entry
STASH_TIP = "refs/stash"  # follows the newest entry, and outlives one that expires

_MAX_FOLDERS = 20_000  # that are searched for repositories
_INDEX_LIMIT = 500_000_000  # bytes
# A merge, rebase or bisection that is under way, and other state that git commands change.
_STATE = re.compile(
    r"MERGE_\w+|(CHERRY_PICK|REVERT|REBASE)_HEAD|SQUASH_MSG|BISECT_\w+|(rebase-merge|rebase-apply|sequencer)/.+"
    r"|shallow|info/(exclude|attributes|sparse-checkout|grafts)|reftable/tables.list"
)


class File(Struct, frozen=True, array_like=True):
    version: str
    modified: int  # ns; git compares the index's time with those of the files
    stamp: Stamp = ()  # while the file's status equals this, the version is still right


class Snapshot(Struct):
    """One `.git`, which is a folder or a file. Paths are relative to the workspace."""

    files: dict[str, File] = {}
    folders: set[str] = set()
    repositories: set[str] = set()  # itself, and its submodules
    stores: set[str] = set()  # the folders of objects


def find_places(tree: Tree) -> list[str]:
    """Every `.git` in the workspace, outside the folders of tools."""
    places, waiting = [], deque([""])
    for _ in range(_MAX_FOLDERS):
        if not waiting:
            break
        folder = waiting.popleft()
        with suppress(OSError), os.scandir(tree.root / folder) as listing:
            entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listing}
            if folder and ("pyvenv.cfg" in entries or "CACHEDIR.TAG" in entries):
                continue
            if ".git" in entries:
                places.append(posixpath.join(folder, ".git"))
            names = [name for name, is_folder in entries.items() if is_folder and name not in TOOL_FOLDERS]
            waiting += [posixpath.join(folder, name) for name in names if is_text(name)]
    return places


class Files:
    """Takes snapshots, reads them and writes their files back."""

    def __init__(self, tree: Tree, versions: Versions) -> None:
        self._tree, self._versions = tree, versions
        self._digests: dict[str, str] = {}  # of what each version of an index stages

    def take(self, place: str, old: Snapshot) -> Snapshot:
        """Reads only the files whose status has changed."""
        new = Snapshot()
        with suppress(OSError):
            if (status := self._tree.status(place)) and stat.S_ISDIR(status.st_mode):
                new.repositories.add(place)
                self._visit(place, old, new)
            elif status:
                self._note(place, status, old, new)
        return new

    def read(self, snapshot: Snapshot, path: str) -> bytes:
        content = self._versions.get(snapshot.files[path].version) if path in snapshot.files else None
        return content.data if content else b""

    def values(self, snapshot: Snapshot, repository: str) -> dict[str, str]:
        """By name: the refs, `HEAD`, the stash's entries, and the versions of the index and other state."""
        packed = formats.packed_refs(self.read(snapshot, f"{repository}/packed-refs")) or {}
        values = {name: id for name, id in packed.items() if is_text(name)}
        for path, file in snapshot.files.items():
            name = path.removeprefix(f"{repository}/") if path.startswith(f"{repository}/") else ""
            if is_ref(name) and (value := formats.ref_value(self.read(snapshot, path))) and is_text(value):
                values[name] = value
            elif name == "index" or _STATE.fullmatch(name):
                values[name] = file.version
        entries = formats.stash_entries(self.read(snapshot, f"{repository}/logs/refs/stash"))
        return values | {STASH + id: entry for id, entry in entries.items()}

    def same(self, name: str, one: str | None, other: str | None) -> bool:
        """Whether two of `values` mean the same."""
        if name != "index" or one == other or not one or not other:
            return one == other
        for version in {one, other} - self._digests.keys():
            content = self._versions.get(version)
            self._digests[version] = formats.staged(content.data) if content else version
        return self._digests[one] == self._digests[other]

    def write(self, path: str, file: File) -> None:
        if not (content := self._versions.get(file.version)):
            raise OSError(0, f"no copy of {path} was kept")
        folder, name = posixpath.split(path)
        make_way(self._tree, folder)
        if (status := self._tree.status(path)) and stat.S_ISDIR(status.st_mode):
            self._tree.clear(path)
        self._tree.write(path, content)
        with self._tree.folder(folder) as outer:
            os.utime(name, ns=(file.modified, file.modified), dir_fd=outer, follow_symlinks=False)

    def _visit(self, folder: str, old: Snapshot, new: Snapshot) -> None:
        with suppress(OSError), self._tree.folder(folder) as descriptor, os.scandir(descriptor) as listing:
            entries = {entry.name: entry for entry in listing}
            new.folders.add(folder)
            if folder in old.repositories or ("/modules/" in folder and {"HEAD", "objects"} <= entries.keys()):
                new.repositories.add(folder)
            for name, entry in entries.items():
                path = f"{folder}/{name}"
                if name == TEMPORARY or name.endswith(".lock") or not is_text(name):
                    continue
                with suppress(OSError):
                    if not entry.is_dir(follow_symlinks=False):
                        self._note(path, entry.stat(follow_symlinks=False), old, new)
                    elif name == "objects" and (folder in new.repositories or folder.endswith("/lfs")):
                        new.stores.add(path)
                        if status := self._tree.status(f"{path}/info/alternates"):
                            self._note(f"{path}/info/alternates", status, old, new)
                    elif name != "annex" or folder not in new.repositories:
                        self._visit(path, old, new)

    def _note(self, path: str, status: os.stat_result, old: Snapshot, new: Snapshot) -> None:
        stamp, known = stamp_of(status), old.files.get(path)
        if known and known.stamp == stamp:
            new.files[path] = known
            return
        content = self._tree.load(path, _INDEX_LIMIT if path.endswith(("/index", "/packed-refs")) else KEEP_LIMIT)
        if isinstance(content, Content):
            version = known.version if known and known.version == content.version else self._versions.keep(content)
            settled = status.st_ctime_ns < time.time_ns() - CLOCK_TICK_NS
            new.files[path] = File(version, status.st_mtime_ns, stamp if settled else ())


def is_ref(name: str) -> bool:
    return name == "HEAD" or name.startswith("refs/")


def checked_out(values: dict[str, str]) -> tuple[str, str]:
    """The ref that `HEAD` points at, or `HEAD` itself if it is detached, and that one's commit."""
    head = values.get("HEAD", "")
    name = head.removeprefix(formats.POINTS_AT) if head.startswith(formats.POINTS_AT) else "HEAD"
    return name, values.get(name, "")


def differences(old: Snapshot, new: Snapshot) -> set[str]:
    """The paths of the files that were made, changed or removed."""
    both = old.files.keys() & new.files.keys()
    return (old.files.keys() ^ new.files.keys()) | {p for p in both if old.files[p].version != new.files[p].version}
