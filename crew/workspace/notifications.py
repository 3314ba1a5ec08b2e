"""Asks Linux which paths have changed, so that a workspace need not be scanned whole around each command."""

import errno
import os
import posixpath
import struct
import sys
import weakref
from contextlib import suppress
from pathlib import Path

FEW = 200  # paths; it costs little to look at so many, and a user has only so many queues of notifications

# From inotify(7): modify, attrib, close_write, moved_from, moved_to, create, delete, delete_self and move_self.
_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
_OVERFLOW, _ENDED, _DONT_FOLLOW, _MASK_ADD = 0x4000, 0x8000, 0x2000000, 0x20000000
_EVENT = struct.Struct("iIII")  # the watch, the mask, a cookie, and the length of the name that follows
# From statfs(2), those that no other machine writes to: ext4, XFS, Btrfs, tmpfs, overlay, ZFS, F2FS and bcachefs.
_LOCAL = {0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010, 0xCA451A4E}


class Notifications:
    """Where the system cannot tell, it names the root, "", which means that anything may have changed.

    If it must be `complete`, it does so on any file system that another machine may write to.
    """

    def __init__(self, root: Path, complete: bool) -> None:
        self._root, self.complete = os.fsencode(root), complete
        self._folders: dict[int, str] = {}
        self._files: dict[int, set[str]] = {}  # hard links share a watch
        self._watched: set[str] = set()  # all of those
        self._most_files = _most_watches() // 4  # the rest are for folders and for the user's other programs
        self._working, self.local = sys.platform == "linux", True
        if self._working:
            import ctypes

            self._libc, self._errno = ctypes.CDLL(None, use_errno=True), ctypes.get_errno
            self._statfs = (ctypes.c_ulong * 32)()  # its first field is the kind of file system
            self._queue: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            self._working = self._queue >= 0
        if self._working:
            self._close = weakref.finalize(self, os.close, self._queue)

    def watch(self, folder: str, descriptor: int) -> None:
        """Report changes to what is directly in an open folder, unless they are made through a hard link elsewhere."""
        if self._working:
            watch = self._libc.inotify_add_watch(self._queue, b"/proc/self/fd/%d" % descriptor, _CHANGES | _MASK_ADD)
            self._folders[watch] = folder
            self.local &= self._libc.fstatfs(descriptor, self._statfs) == 0 and self._statfs[0] in _LOCAL
            if watch < 0 or (self.complete and not self.local):
                self._give_up()

    def watch_file(self, path: str) -> bool:
        """Report changes to a file through any of its hard links, if that can be done.

        Returns whether that was so already. If not, the file may have changed unreported since it was last seen.
        """
        if not (self._working and self.local and (path in self._watched or len(self._watched) < self._most_files)):
            return False
        full = self._root + b"/" + os.fsencode(path)
        watch = self._libc.inotify_add_watch(self._queue, full, _CHANGES | _MASK_ADD | _DONT_FOLLOW)
        if watch < 0:
            if self._errno() == errno.ENOSPC:
                self._give_up()
            return False
        already = path in self._files.setdefault(watch, set())
        self._files[watch].add(path)
        self._watched.add(path)
        return already

    def changed(self) -> set[str]:
        """The paths that changed since the last call."""
        if not self._working:
            return {""}
        paths: set[str] = set()
        with suppress(BlockingIOError):
            while events := os.read(self._queue, 1 << 16):
                start = 0
                while start < len(events):
                    watch, mask, _, length = _EVENT.unpack_from(events, start)
                    start += _EVENT.size + length
                    name = os.fsdecode(events[start - length : start].rstrip(b"\0"))
                    paths |= self._files.get(watch, set())
                    if watch in self._folders or watch not in self._files:
                        folder = "" if mask & _OVERFLOW else self._folders.get(watch, "")
                        paths.add(posixpath.join(folder, name) if name else folder)
                    if mask & _ENDED:
                        self._watched -= self._files.pop(watch, set())
        return paths

    def _give_up(self) -> None:
        """Also gives the watches back to the user's other programs, which matters when they are used up."""
        self._working = False
        self._close()


def _most_watches() -> int:
    with suppress(OSError, ValueError):
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes())
    return 0
