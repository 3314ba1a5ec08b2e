"""Keeps a copy of a repository's objects in the run's folder, and puts back those that are lost.

A hard link to the original would share whatever a command writes into it, so objects are copied. They never change,
so a later run links to an earlier run's copies, and the space is freed with the last run that holds them.
"""

import hashlib
import os
import posixpath
import re
import shutil
import stat
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from crew.workspace.cancelling import check_cancelled
from crew.workspace.history.formats import packed_ids
from crew.workspace.notifications import FEW, Notifications
from crew.workspace.tree import TEMPORARY, Tree

Stamp = tuple[int, ...]

CLOCK_TICK_NS = 2_000_000_000  # a file as fresh as this can change again with no change in its status

_NAME = re.compile(r"([0-9a-f]{2}/)+[0-9a-f]{38,64}|pack/\w+-[0-9a-f]{40,64}\.(pack|idx|promisor)")
_DERIVED = re.compile(r"multi-pack-index.*|commit-graphs?|.*\.(rev|bitmap)")  # git works without these
_COPY_LIMIT = 2_000_000_000  # bytes; what does not fit is linked to, if it can be
_MANY = 2000  # with more files, a folder of loose objects is only read when its list of names changes


def stamp_of(status: os.stat_result) -> Stamp:
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class Objects:
    """One folder of objects. Names are relative to it."""

    def __init__(self, tree: Tree, folder: str, run_folder: Path) -> None:
        self._tree, self._folder, self._runs = tree, folder, run_folder.parent
        self._place = f"git/{hashlib.sha256(os.fsencode(tree.root / folder)).hexdigest()[:16]}"
        self.copies = run_folder / self._place
        start = len(f"{self.copies}/")
        copies = (f"{path}/{name}" for path, _, names in os.walk(self.copies) for name in names)
        kept = (path[start:] for path in copies if os.lstat(path).st_size)  # a power cut can empty a new one
        self._kept: dict[str, Stamp] = dict.fromkeys(filter(_NAME.fullmatch, kept), ())  # as each was last seen
        self._found: dict[str, Stamp] = {}
        self._listings: dict[str, tuple[Stamp, dict[str, Stamp]]] = {}
        self._room = _COPY_LIMIT
        self._notifications: Notifications | None = None
        self._watched: int | None = None  # the folder's inode, if all changes since the last look are reported

    def look(self, thorough: bool = False) -> None:
        if self._is_unchanged() and not thorough:
            return
        if not self._notifications and len(self._found) > FEW:
            self._notifications = Notifications(self._tree.root, complete=True)
        self._watched, inode = None, self._inode()
        if thorough or len(self._found) < _MANY:
            self._listings.clear()
        self._found = {}
        self._list("")
        if self._notifications:
            names = [name for name in self._found if len(self._found) < _MANY or name.startswith("pack/")]
            already = [self._notifications.watch_file(f"{self._folder}/{name}") for name in names]
            self._watched = inode if self._found and all(already) else None

    def lost(self) -> list[str]:
        """The kept files that were overwritten, or that are gone with an object which no other file holds."""
        if self._all_kept():
            return []
        changed = [name for name, stamp in self._kept.items() if self._found.get(name, stamp) != stamp]
        spoilt = {name for name in changed if not self._is_intact(name)}
        if gone := self._kept.keys() - self._found.keys():
            packs = self._packed(self._found.keys() - spoilt)
            for name in gone:
                if any(id not in packs and f"{id[:2]}/{id[2:]}" not in self._found for id in self._ids(name)):
                    spoilt.add(name)
        return sorted(spoilt)

    def missing(self, ids: Iterable[str]) -> set[str]:
        unpacked = {id for id in ids if f"{id[:2]}/{id[2:]}" not in self._found}
        return unpacked and unpacked - self._packed(self._found)

    def put_back(self, names: Iterable[str]) -> None:
        for name in names:
            folder, file = posixpath.split(f"{self._folder}/{name}")
            make_way(self._tree, folder)
            self._tree.sweep(folder)
            self._tree.sync([f"{folder}/{file}"])  # so that after a power cut this is done again, and tidied
            with self._tree.folder(folder) as outer, (self.copies / name).open("rb") as source:
                if self._kept[name][:1] not in ((), (os.fstat(source.fileno()).st_size,)):
                    raise OSError(0, f"{name} was too large to copy, and has been overwritten")
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with os.fdopen(os.open(TEMPORARY, flags, 0o444, dir_fd=outer), "wb") as target:
                    shutil.copyfileobj(source, target)
                    target.flush()
                    os.fsync(target)  # git would trust a file that a power cut has emptied
                self._tree.clear(f"{folder}/{file}")
                os.replace(TEMPORARY, file, src_dir_fd=outer, dst_dir_fd=outer)

    def drop_derived(self) -> None:
        """Remove git's own caches, which may be damaged too."""
        for folder in (f"{self._folder}/pack", f"{self._folder}/info"):
            with suppress(OSError), self._tree.folder(folder) as descriptor:
                for name in filter(_DERIVED.fullmatch, os.listdir(descriptor)):  # noqa: PTH208
                    self._tree.clear(f"{folder}/{name}")

    def drop_unreadable(self) -> None:
        """Remove new objects that are damaged already. Git would trust them, and never write them again."""
        for name in self._found.keys() - self._kept.keys():
            if name.count("/") == 1 and not name.endswith(".promisor"):  # those of Git LFS have no header
                with suppress(OSError, zlib.error), self._open(name) as file:
                    start = file.read(4096)
                    if start.startswith((b"PACK", b"\xfftOc")) or zlib.decompressobj().decompress(start, 1):
                        continue
                self._tree.clear(f"{self._folder}/{name}")
                del self._found[name]

    def keep(self) -> None:
        """Copy the files that are new. A copy is never replaced. After a cancellation, the next call goes on."""
        if self._all_kept():
            self._kept = self._found
            return
        new = self._found.keys() - self._kept.keys()
        self.copies.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in {posixpath.dirname(name) for name in new}:
            (self.copies / folder).mkdir(parents=True, exist_ok=True)
        for name in new:
            check_cancelled()
            try:
                with suppress(FileExistsError):
                    self._copy(name)
                self._kept[name] = self._found[name]
            except FileNotFoundError:  # git has just packed it
                del self._found[name]
        Tree(self.copies).sync(new)
        self._kept = self._found

    def _all_kept(self) -> bool:
        return self._found is self._kept or self._found == self._kept  # they are one until a look finds a change

    def _is_unchanged(self) -> bool:
        if not self._notifications or self._notifications.changed():
            return False
        return self._watched is not None and self._watched == self._inode()  # a folder above it may have been moved

    def _inode(self) -> int | None:
        with suppress(OSError):
            if status := self._tree.status(self._folder):
                return status.st_ino
        return None

    def _list(self, folder: str) -> None:
        path = f"{self._folder}/{folder}".rstrip("/")
        with suppress(OSError), self._tree.folder(path) as descriptor:
            if self._notifications:
                self._notifications.watch(path, descriptor)
            status, files = os.fstat(descriptor), {}
            if (known := self._listings.get(folder)) and known[0] == stamp_of(status):
                self._found |= known[1]
                return
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        self._list(f"{folder}{entry.name}/")
                    elif entry.is_file(follow_symlinks=False) and _NAME.fullmatch(folder + entry.name):
                        with suppress(FileNotFoundError):
                            files[folder + entry.name] = stamp_of(entry.stat(follow_symlinks=False))
            self._found |= files
            if files and folder != "pack/" and status.st_ctime_ns < time.time_ns() - CLOCK_TICK_NS:
                self._listings[folder] = (stamp_of(status), files)

    @contextmanager
    def _open(self, name: str) -> Iterator[BinaryIO]:
        folder, file = posixpath.split(f"{self._folder}/{name}")
        with self._tree.folder(folder) as outer:
            descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=outer)
        with os.fdopen(descriptor, "rb") as source:
            yield source

    def _is_intact(self, name: str) -> bool:
        known = self._kept[name]
        same_size = not known or known[0] == self._found[name][0]
        return same_size and self._equals(name, f"{self.copies}/{name}", trust_time=not known)

    def _equals(self, name: str, copy: str, trust_time: bool) -> bool:
        with suppress(OSError):
            status = os.lstat(copy)
            if trust_time and stamp_of(status)[:2] == self._found[name][:2]:
                return True
            with self._open(name) as one, Path(copy).open("rb") as other:
                while (block := one.read(1 << 20)) == other.read(1 << 20):
                    if not block:
                        return True
        return False

    def _ids(self, name: str) -> set[str]:
        """The objects in a kept file."""
        if not name.startswith("pack/"):
            return {name.replace("/", "")}
        with suppress(FileNotFoundError):
            return packed_ids((self.copies / name).with_suffix(".idx").read_bytes(), _width(name))
        return set()

    def _packed(self, names: Iterable[str]) -> set[str]:
        """The objects in those of the repository's packs that are named along with their index."""
        packs, ids = {name for name in names if name.startswith("pack/")}, set[str]()
        for name in packs:
            if name.endswith(".idx") and f"{name[:-4]}.pack" in packs:
                with suppress(OSError), self._open(name) as index:
                    ids |= packed_ids(index.read(), _width(name))
        return ids

    @cached_property
    def _earlier(self) -> Path | None:
        """The copies that another run made last."""
        with suppress(OSError):
            others = [path for path in self._runs.glob(f"*/{self._place}") if path != self.copies]
            return max(others, key=lambda path: path.stat().st_mtime, default=None)
        return None

    def _copy(self, name: str) -> None:
        target, (size, modified, *_) = f"{self.copies}/{name}", self._found[name]
        with suppress(OSError):
            if self._earlier and self._equals(name, f"{self._earlier}/{name}", trust_time=True):
                os.link(f"{self._earlier}/{name}", target)
                return
            if size > self._room:
                folder, file = posixpath.split(f"{self._folder}/{name}")
                with self._tree.folder(folder) as outer:
                    os.link(file, target, src_dir_fd=outer, follow_symlinks=False)
                return
        partial = self.copies / TEMPORARY
        try:
            with self._open(name) as source, partial.open("wb") as copy:
                while block := source.read(1 << 20):
                    check_cancelled()
                    copy.write(block)
            os.utime(partial, ns=(modified, modified))
            partial.replace(target)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        self._room -= size


def make_way(tree: Tree, folder: str) -> None:
    """Make sure that a folder is there and can be written to, whatever a command left in its place."""
    names = folder.split("/") if folder else []
    for depth in range(len(names) + 1):
        path = "/".join(names[:depth])
        if (status := tree.status(path)) and not stat.S_ISDIR(status.st_mode):
            tree.remove(path)
        tree.unlock(path)
    tree.make_folder(folder)


def _width(pack: str) -> int:
    return len(pack.rpartition("-")[2].partition(".")[0]) // 2
