"""Notices that a workspace has been deleted, renamed or replaced while a run works in it."""

import os
import weakref
from contextlib import suppress
from pathlib import Path

from crew.protocols.errors import Halt


class Presence:
    """Holds the folder open, so that no new folder can be given its inode and pass for it."""

    def __init__(self, root: Path) -> None:
        self._root, self._first = root, None
        self._release: weakref.finalize[[int], Presence] | None = None
        with suppress(OSError):
            descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
            self._first, self._release = os.fstat(descriptor), weakref.finalize(self, os.close, descriptor)

    def require(self) -> None:
        """Stop the run, unless the folder is still at its path."""
        try:
            if self._first and os.path.samestat(self._first, self._root.stat()):
                return
        except OSError:
            pass
        if self._first and self._root.is_dir():
            advice = "Put the first one back and resume, or resume to go on in the new one."
            raise Halt(f"The workspace {self._root} is gone, and another folder is in its place. {advice}")
        raise Halt(f"The workspace {self._root} is gone: it was deleted or moved. Put it back there, then resume.")

    def close(self) -> None:
        if self._release:
            self._release()
