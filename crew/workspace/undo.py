"""Undoes a run's changes to its workspace."""

import posixpath
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from crew.memory.versions import UNKEPT, Versions
from crew.protocols.folders import CACHES
from crew.protocols.state import FileHistory, State
from crew.workspace.history import undo_history
from crew.workspace.tree import Tree

_CLOCK_SLACK = 0.05  # seconds by which a file's time may lag the clock


@dataclass
class Undone:
    restored: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # changed by someone else too, or with no kept version to go back to
    history: list[str] = field(default_factory=list)  # what was restored in git


def undo(state: State, versions: Versions) -> Undone:
    """Restore the files that a run changed. Those already as they were are skipped, so a second undo is safe."""
    tree = Tree(Path(state.started.workspace))
    # The versions that the workspace holds once the run is undone.
    staying = {entry.version for path, entry in versions.baseline().items() if path not in state.files}
    staying |= {history.original for history in state.files.values()}
    undone = Undone()

    def restore(path: str, history: FileHistory) -> None:
        status = tree.status(path)
        now = tree.version(path) if status and not stat.S_ISDIR(status.st_mode) else None
        if now == history.original or (history.original == history.latest and not history.shared):
            return
        # A file that is older than the run, or too large to keep, may be the user's only copy under a new name.
        older = status is not None and status.st_mtime < state.started.time - _CLOCK_SLACK
        only_copy = now is not None and (now.startswith(UNKEPT) or (older and now not in staying))
        original = versions.get(history.original) if history.original else None
        if history.shared or now != history.latest or (not original and (history.original or only_copy)):
            undone.left.append(path)
            return
        if original:
            tree.write(path, original)
        else:
            tree.remove(path)
        undone.restored.append(path)

    # What the run created goes first, since it may stand where an older file belongs.
    for created in (True, False):
        for path, history in state.files.items():
            if (history.original is None) == created:
                tree.sweep(posixpath.dirname(path))
                try:
                    restore(path, history)
                except OSError:
                    undone.left.append(path)
        for folder in sorted(versions.facts("made"), reverse=True) if created else ():
            with suppress(OSError):
                (tree.clear if posixpath.basename(folder) in CACHES else tree.remove_if_empty)(folder)
    restored, left = undo_history(state, versions)
    return Undone(sorted(undone.restored), sorted(undone.left) + left, restored)
