"""Files under a root, reached one folder at a time and never through a link.

A command may swap a link in at any moment, so a path is resolved first, by `resolve`, and then opened in a way
that fails on any link. Every other method takes such a resolved path, relative to the root, which itself is "".
"""

import errno
import os
import posixpath
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path

from crew.memory.versions import KEEP_LIMIT, UNKEPT, Content
from crew.protocols.full_disk import suppress_unless_full

TEMPORARY = ".crew-write"  # one name, so that whatever a crash leaves can be found
LINK_MODE = stat.S_IFLNK | 0o777
ABSENT = (FileNotFoundError, NotADirectoryError)

_MOST_SYNCED = 100  # paths, one by one; for more, syncing everything is faster
_SPECIAL_NAMES = frozenset({"", ".", ".."})
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


def parents(path: str) -> list[str]:
    """The folders between the root and a path, outermost first."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


def unkept_version(status: os.stat_result) -> str:
    return f"{UNKEPT}-{status.st_size}-{status.st_mtime_ns}"


def is_file(status: os.stat_result) -> bool:
    """Whether it has contents: a regular file or a link."""
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def is_text(path: str) -> bool:
    """Whether a path is valid Unicode, as a journal or a prompt needs. A file's name may be any bytes."""
    return path.isascii() or path.encode(errors="replace").decode() == path


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._prefix = str(self.root).rstrip("/") + "/"

    def resolve(self, path: str, follow: bool = True) -> str | None:
        """The path relative to the root, or None if it leads outside. Without `follow`, a final link is kept."""
        steps = (self._prefix + step for step in (*parents(path), path))
        if _SPECIAL_NAMES.isdisjoint(path.split("/")) and not any(map(os.path.islink, steps)):
            return path  # the usual case, which needs no look at the folders above the root
        folder, name = posixpath.split(path)
        if follow or name in _SPECIAL_NAMES:
            full = os.path.realpath(posixpath.join(self._prefix, path))
        else:
            full = posixpath.join(os.path.realpath(posixpath.join(self._prefix, folder)), name)
        return full[len(self._prefix) :] if f"{full}/".startswith(self._prefix) else None

    def resolve_all(self, paths: Iterable[Path]) -> list[str]:
        """Those of the paths that are inside the root. A link gives both itself and its target."""
        found: set[str] = set()
        real = cache(os.path.realpath)  # many share a folder
        for path in paths:
            folder, name = posixpath.split(posixpath.join(self._prefix, path))
            full = posixpath.join(real(folder), name)
            if name not in _SPECIAL_NAMES:
                found.add(full)
            if name in _SPECIAL_NAMES or os.path.islink(full):  # noqa: PTH114 - it never raises
                found.add(real(full))
        return sorted({full[len(self._prefix) :] for full in found if full.startswith(self._prefix)} - {""})

    @contextmanager
    def folder(self, path: str, create: bool = False) -> Iterator[int]:
        descriptor = os.open(self._prefix, _FOLDER)
        try:
            for name in path.split("/") if path else ():
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                outer, descriptor = descriptor, os.open(name, _FOLDER, dir_fd=descriptor)
                os.close(outer)
            yield descriptor
        finally:
            os.close(descriptor)

    def status(self, path: str) -> os.stat_result | None:
        folder, name = posixpath.split(path)
        with suppress(*ABSENT), self.folder(folder) as descriptor:
            return os.lstat(name or ".", dir_fd=descriptor)
        return None

    def read(self, path: str, limit: int) -> tuple[bytes | None, os.stat_result]:
        """A regular file. Its data is None if there are more than `limit` bytes."""
        folder, _, name = path.rpartition("/")
        if folder:
            with self.folder(folder) as outer:
                descriptor = os.open(name, _FILE, dir_fd=outer)
        else:
            descriptor = os.open(self._prefix + name, _FILE)
        try:
            status = os.fstat(descriptor)
            _require_regular(status)
            return (os.read(descriptor, status.st_size) if status.st_size <= limit else None), status
        finally:
            os.close(descriptor)

    def load(self, path: str, limit: int = KEEP_LIMIT) -> Content | str | None:
        """A file or a link; only its version if it is too large or unreadable; None if nothing is there."""
        status = self.status(path)
        if status is None:
            return None
        if stat.S_ISLNK(status.st_mode):
            folder, name = posixpath.split(path)
            with self.folder(folder) as descriptor:
                return Content(os.fsencode(os.readlink(name, dir_fd=descriptor)), LINK_MODE)
        _require_regular(status)
        with suppress(PermissionError):
            data, status = self.read(path, limit)
            if data is not None:
                return Content(data, status.st_mode)
        return unkept_version(status)

    def version(self, path: str) -> str | None:
        found = self.load(path)
        return found.version if isinstance(found, Content) else found

    def write(self, path: str, content: Content, durable: bool = True) -> None:
        """Replace a file in one step: a crash or a full disk leaves the old one whole."""
        folder, name = posixpath.split(path)
        with self.folder(folder, create=True) as outer:
            self.sweep(folder)
            try:
                if content.is_link:
                    os.symlink(content.data, TEMPORARY, dir_fd=outer)
                else:
                    descriptor = os.open(TEMPORARY, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=outer)
                    with os.fdopen(descriptor, "wb") as file:
                        file.write(content.data)
                        file.flush()
                        os.fchmod(descriptor, stat.S_IMODE(content.mode))
                        if durable:
                            os.fsync(descriptor)
                os.replace(TEMPORARY, name, src_dir_fd=outer, dst_dir_fd=outer)
            except OSError:
                self.sweep(folder)
                raise

    def sync(self, paths: Iterable[str]) -> None:
        """Make what is at these paths, or their absence, survive a power cut. Call it before recording that."""
        if len(paths := list(islice(paths, _MOST_SYNCED + 1))) > _MOST_SYNCED:
            return os.sync()
        for place in dict.fromkeys(each for path in paths for each in (path, *parents(path), "")):
            folder, name = posixpath.split(place)
            with suppress_unless_full(), self.folder(folder) as outer:  # it may be gone, or a link
                descriptor = os.open(name or ".", _FILE, dir_fd=outer)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
        return None

    def sync_all(self) -> None:
        self.sync(str(path.relative_to(self.root)) for path in self.root.rglob("*"))

    def make_folder(self, path: str) -> None:
        with self.folder(path, create=True):
            pass

    def sweep(self, folder: str) -> None:
        """Remove what an unfinished write left in a folder."""
        with suppress_unless_full():
            if self.status(path := posixpath.join(folder, TEMPORARY)):
                self.clear(path)
                self.sync([path])

    def remove(self, path: str) -> None:
        folder, name = posixpath.split(path)
        with self.folder(folder) as descriptor:
            os.unlink(name, dir_fd=descriptor)

    def remove_if_empty(self, path: str) -> None:
        folder, name = posixpath.split(path)
        with suppress(OSError), self.folder(folder) as descriptor:
            os.rmdir(name, dir_fd=descriptor)

    def clear(self, path: str) -> None:
        """Remove whatever is at a path, even a whole folder."""
        status = self.status(path)
        if status and stat.S_ISDIR(status.st_mode):
            folder, name = posixpath.split(path)
            with self.folder(folder) as descriptor:
                shutil.rmtree(name, dir_fd=descriptor)
        elif status:
            self.remove(path)

    def rename(self, path: str, to: str) -> None:
        (old_folder, old_name), (new_folder, new_name) = posixpath.split(path), posixpath.split(to)
        with self.folder(old_folder) as source, self.folder(new_folder, create=True) as target:
            os.rename(old_name, new_name, src_dir_fd=source, dst_dir_fd=target)

    def unlock(self, path: str) -> None:
        """Restore the user's permission to read, write and enter a folder."""
        status = self.status(path)
        if status and stat.S_ISDIR(status.st_mode) and ~status.st_mode & stat.S_IRWXU:
            folder, name = posixpath.split(path)
            with suppress(NotImplementedError, ValueError), self.folder(folder) as outer:  # it became a link
                os.chmod(name or ".", status.st_mode | stat.S_IRWXU, dir_fd=outer, follow_symlinks=False)


def _require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "it is a folder")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
