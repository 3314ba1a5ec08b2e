"""Undoes a run's changes to its workspace: all of them, those of some files, or those of one task."""

import posixpath
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from crew.memory.versions import UNKEPT, Versions
from crew.protocols.folders import CACHES
from crew.protocols.state import State
from crew.protocols.teammates import own_edits, sole_author
from crew.protocols.threads import TaskState
from crew.workspace.history import undo_history
from crew.workspace.history.record import load_records
from crew.workspace.reverting import Entangled, without_edits
from crew.workspace.taken_back import TakenBack
from crew.workspace.tracker import Change
from crew.workspace.tree import Tree, parents

_CLOCK_SLACK = 0.05  # seconds by which a file's time may lag the clock


@dataclass
class Undone:
    restored: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # changed by someone else too, or with no kept version to go back to
    history: list[str] = field(default_factory=list)  # what was restored in git
    changes: list[Change] = field(default_factory=list)  # from the run's last version of each file that is now undone
    partial: bool = False  # some of the run's changes remain
    kept_in: Path | None = None  # the folder with the contents that a partial undo took out


def undo(state: State, versions: Versions) -> Undone:
    """Restore the files that a run changed. Those already as they were are skipped, so a second undo is safe."""
    undone = _put_back(state, versions, _originals(state, state.files), versions.facts("made"), merged=False)
    undone.history, left = undo_history(state, versions)
    undone.left += left
    if _changed_git(versions):
        Tree(Path(state.started.workspace)).sync_all()
    return undone


def undo_part(state: State, versions: Versions, paths: Iterable[str], task: TaskState | None) -> Undone:
    """Restore these files, or take only a task's edits out of them. Git is left alone."""
    wanted, entangled = _without_task(state, versions, paths, task) if task else (_originals(state, paths), [])
    made = versions.facts("made").keys()
    emptied = made & {folder for path in wanted for folder in parents(path)}
    undone = _put_back(state, versions, wanted, emptied, merged=task is not None)
    undone.left = sorted(undone.left + entangled)

    store = TakenBack(versions)
    if [path for path, taken, _ in undone.changes if taken and path in undone.restored and store.keep(path, taken)]:
        undone.kept_in = store.folder
    now = {path: version for path, _, version in undone.changes}
    remaining = (now.get(path, file.latest) != file.original for path, file in state.files.items())
    undone.partial = _changed_git(versions) or any(remaining)
    if not undone.partial:
        _remove_folders(Tree(Path(state.started.workspace)), made)
    return undone


def _changed_git(versions: Versions) -> bool:
    return any(changes.values for record in load_records(versions).values() for changes in record.changes.values())


def _originals(state: State, paths: Iterable[str]) -> dict[str, str | None]:
    files = {path: state.files[path] for path in paths}
    return {path: file.original for path, file in files.items() if file.original != file.latest or file.shared}


def _without_task(
    state: State, versions: Versions, paths: Iterable[str], task: TaskState
) -> tuple[dict[str, str | None], list[str]]:
    """The version of each file without the task's edits, and the files in which those cannot be told from others'."""
    wanted, entangled = {}, []
    for path in dict.fromkeys(paths):
        file = state.files[path]
        if file.latest != file.original and (edits := own_edits(task, file.edits, state.tasks)):
            try:
                if not all(sole_author(task, edit, state.tasks) for edit in edits):
                    raise Entangled
                # After a whole undo, no task's edits are left.
                version = file.original if state.undone else without_edits(versions, file.latest, edits)
                if version != file.latest:
                    wanted[path] = version
            except Entangled:
                entangled.append(path)
    versions.commit()
    return wanted, entangled


def _put_back(
    state: State, versions: Versions, wanted: Mapping[str, str | None], folders: Collection[str], merged: bool
) -> Undone:
    """Give files these versions, and remove the folders if empty. `merged` versions keep what others changed."""
    tree = Tree(Path(state.started.workspace))
    # The versions that the workspace holds once the run is undone.
    staying = {entry.version for path, entry in versions.baseline().items() if path not in state.files}
    staying |= {history.original for history in state.files.values()}
    undone = Undone()

    def restore(path: str, version: str | None) -> None:
        history, status = state.files[path], tree.status(path)
        now = tree.version(path) if status and not stat.S_ISDIR(status.st_mode) else None
        if now != version:
            # A file that is older than the run, or too large to keep, may be the user's only copy under a new name.
            older = status is not None and status.st_mtime < state.started.time - _CLOCK_SLACK
            only_copy = now is not None and (now.startswith(UNKEPT) or (older and now not in staying))
            content = versions.get(version) if version else None
            others_too = now != history.latest or (history.shared and not merged)
            if others_too or (not content and (version or only_copy)):
                undone.left.append(path)
                return
            if content:
                tree.write(path, content)
            else:
                tree.remove(path)
            undone.restored.append(path)
        if version != history.latest:
            undone.changes.append((path, history.latest, version))

    for folder in {posixpath.dirname(path) for path in state.files}:
        tree.sweep(folder)
    # What the run created goes first, since it may stand where an older file belongs.
    for created in (True, False):
        for path, version in wanted.items():
            if (version is None) == created:
                try:
                    restore(path, version)
                except OSError:
                    undone.left.append(path)
        if created:
            _remove_folders(tree, folders)
    tree.sync(wanted)
    undone.restored.sort()
    undone.left.sort()
    return undone


def _remove_folders(tree: Tree, folders: Collection[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            (tree.clear if posixpath.basename(folder) in CACHES else tree.remove_if_empty)(folder)
