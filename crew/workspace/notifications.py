"""Asks Linux which paths have changed, so that a large workspace need not be scanned whole around each command."""

import os
import posixpath
import struct
import sys
import weakref
from contextlib import suppress

# From inotify(7): modify, attrib, close_write, moved_from, moved_to, create, delete, delete_self and move_self.
_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
_OVERFLOW = 0x4000
_EVENT = struct.Struct("iIII")  # the watch, the mask, a cookie, and the length of the name that follows


class Notifications:
    """Where the system cannot tell, it names the root, "", which means that anything may have changed."""

    def __init__(self) -> None:
        self._folders: dict[int, str] = {}
        self._working = sys.platform == "linux"
        if self._working:
            import ctypes

            self._libc = ctypes.CDLL(None)
            self._queue: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            self._working = self._queue >= 0
        if self._working:
            self._close = weakref.finalize(self, os.close, self._queue)

    def watch(self, folder: str, descriptor: int) -> None:
        """Report changes to what is directly in an open folder."""
        if self._working:
            watch = self._libc.inotify_add_watch(self._queue, b"/proc/self/fd/%d" % descriptor, _CHANGES)
            self._folders[watch] = folder
            if watch < 0:  # the user's watches are used up, so give them back to their other programs
                self._working = False
                self._close()

    def changed(self) -> set[str]:
        """The paths that changed since the last call."""
        if not self._working:
            return {""}
        paths = set()
        with suppress(BlockingIOError):
            while events := os.read(self._queue, 1 << 16):
                start = 0
                while start < len(events):
                    watch, mask, _, length = _EVENT.unpack_from(events, start)
                    start += _EVENT.size + length
                    name = os.fsdecode(events[start - length : start].rstrip(b"\0"))
                    folder = "" if mask & _OVERFLOW else self._folders.get(watch, "")
                    paths.add(posixpath.join(folder, name) if name else folder)
        return paths
