"""Makes each commit, file effect and git command a numbered point, at which the process can die or the write can fail.

The files and the SQLite stores are real. The disk changes only at a point, so to die before one is also to die after
the last.
"""

import builtins
import errno
import io
import os
import posixpath
import sqlite3
import subprocess
from contextlib import contextmanager, nullcontext, suppress

from crew.memory import database
from crew.memory.journal.runs import RunFolder
from tests.simulation.clock import CLOCK, EPOCH, Died
from tests.simulation.unsynced import Unsynced

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_REMOVING = ("unlink", "remove", "rmdir")
_GIT_WRITES = {
    "clone",
    "checkout",
    "remote",
    "update-index",
    "write-tree",
    "commit-tree",
    "unpack-objects",
    "update-ref",
}


class Disk:
    def __init__(self):
        self.root, self._watching, self._counting = "", False, False
        self.connections, self.points, self.faults = [], [], {}

    def reset(self, root, faults):
        """`faults` has "kill", "power" or "fail" for some of the points, by number."""
        self.root, self.faults, self.points, self.struck = f"{root}/", faults, [], []
        self.unsynced = Unsynced(tracking="power" in faults.values())
        self.written_at = 0.0

    @contextmanager
    def acting(self, watching=True, counting=True):
        """Only Crew's own writes are counted. A person's are watched, for what is synced, and the checks' are not."""
        before, (self._watching, self._counting) = (self._watching, self._counting), (watching, counting)
        try:
            yield
        finally:
            self._watching, self._counting = before

    def point(self, kind, path, error=None):
        if CLOCK.dead:
            raise Died
        if not self._counting:
            return
        self.points.append((kind, path.removeprefix(self.root)))
        if fault := self.faults.get(len(self.points) - 1):
            self.struck.append(fault)
            CLOCK.dead = fault != "fail"
            raise Died if CLOCK.dead else error or OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def path_of(self, name, folder=None):
        """The whole path, if it is one to watch."""
        if not self._watching:
            return ""
        if isinstance(name, int | io.IOBase):
            path = _path_of(name if isinstance(name, int) else name.fileno())
        else:
            above = self.root if folder is None else _path_of(folder)
            path = posixpath.normpath(posixpath.join(above, os.fsdecode(name)))
        return path if f"{path}/".startswith(self.root) else ""

    def close_connections(self):
        for connection in list(self.connections):
            connection.close()


DISK = Disk()


def _path_of(descriptor):
    return os.readlink(f"/proc/self/fd/{descriptor}")  # noqa: PTH115 - a `Path` costs several times as much


class _Connection(database._Connection):
    def __init__(self, path):
        super().__init__(path)
        DISK.connections.append(self)

    def execute(self, sql, parameters=(), /):
        if not self.in_transaction:
            self._changes_before = self.total_changes
        if self.in_transaction or sql.startswith(("SELECT", "PRAGMA", "BEGIN")):
            return super().execute(sql, parameters)
        with self._committing():
            return super().execute(sql, parameters)

    def commit(self):
        with self._committing() if self.in_transaction and self.total_changes > self._changes_before else nullcontext():
            super().commit()

    def __exit__(self, kind, *_):
        self.rollback() if kind else self.commit()

    def close(self):
        super().close()
        if self in DISK.connections:
            DISK.connections.remove(self)
            if not CLOCK.dead and all(other._path != self._path for other in DISK.connections):
                DISK.unsynced.store_synced(str(self._path))  # the last to close checkpoints

    @contextmanager
    def _committing(self):
        if path := DISK.path_of(self._path):
            try:
                DISK.point("commit", path, sqlite3.OperationalError("database or disk is full"))
            except BaseException:
                self.rollback()
                raise
            DISK.written_at = CLOCK.now
            DISK.unsynced.committing(path, self)
        yield


def _opening(real, writes):
    def opened(name, *args, **keywords):
        mode = args[0] if args else keywords.get("mode", keywords.get("flags", "r"))
        if isinstance(name, int) or not writes(mode) or not (path := DISK.path_of(name, keywords.get("dir_fd"))):
            return real(name, *args, **keywords)
        DISK.point("open", path)
        DISK.unsynced.writing(path)
        file = real(name, *args, **keywords)
        try:
            DISK.point("write", path)
        except BaseException:
            os.close(file) if isinstance(file, int) else file.close()
            raise
        return file

    return opened


def _changing(name, place=0):
    """Wrap a function of `os`. Its argument at `place` is the path that it changes."""
    real = getattr(os, name)

    def change(*args, **keywords):
        path = DISK.path_of(args[place], keywords.get("dir_fd", keywords.get("dst_dir_fd")))
        if path and (name in ("rename", "replace", "fsync") or os.path.lexists(path) == (name in _REMOVING)):
            DISK.point(name, path)
            source = DISK.path_of(args[0], keywords.get("src_dir_fd")) if name in ("rename", "replace") else ""
            DISK.unsynced.changing(name, path, source)
        return real(*args, **keywords)

    setattr(os, name, change)


def install():
    """For good, so only in a process of its own."""
    database._Connection = _Connection
    os.open = _opening(os.open, lambda flags: flags & _WRITING)
    io.open = builtins.open = _opening(io.open, lambda mode: mode.strip("rbt"))
    for name in ("mkdir", "fsync", *_REMOVING):
        _changing(name)
    for name in ("rename", "replace", "link", "symlink"):
        _changing(name, place=1)
    run = subprocess.run

    def run_git(words, *, cwd, **options):
        if command := next((word for word in words if word in _GIT_WRITES), None):
            DISK.point(f"git {command}", str(cwd))
        ran = run(words, cwd=cwd, **options)
        if command == "checkout":
            DISK.unsynced.checked_out(cwd)
        return ran

    def sync():
        with suppress(OSError):  # the real one cannot fail
            DISK.point("sync", "")
        DISK.unsynced.forget()

    subprocess.run, os.sync = run_git, sync
    RunFolder.touched = property(lambda _: EPOCH + DISK.written_at)
