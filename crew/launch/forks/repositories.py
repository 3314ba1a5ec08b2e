"""Gives a fork its own copy of each git repository in the first workspace."""

import os
import posixpath
import shutil
from collections.abc import Collection
from pathlib import Path

from crew.launch.forks.cut import Cut
from crew.memory.versions import Versions
from crew.protocols.state import State
from crew.workspace.history import undo_history
from crew.workspace.history.objects import Objects
from crew.workspace.history.record import Record, load_records, save_record
from crew.workspace.history.repair import put_back
from crew.workspace.history.snapshot import STASH, Files, Snapshot, is_ref
from crew.workspace.tree import Tree


def copy_repositories(
    places: Collection[str], source: Path, first: Versions, cut: Cut, time: float, fork: State, own: Versions
) -> list[str]:
    """Returns warnings. A run knows its refs only as it found them and as it left them, so the fork gets one of those.

    `places` are the `.git`s in the first workspace now, and `time` is the call's.
    """
    tree, records, made = Tree(Path(fork.started.workspace)), load_records(first), first.facts("made")
    used_git, warnings = any("git" in words for words in cut.commands), []
    for place in sorted({*places, *records}):
        origin, record = source / place, records.get(place)
        if place in made and not used_git:
            continue
        if origin.is_symlink() or (origin.is_file() and not _points_inside(origin, source)):
            warnings.append(f"The fork has no {place}: it points to a repository that the first run uses.")
            continue
        tree.make_folder(posixpath.dirname(place))
        if origin.is_dir():
            shutil.copytree(origin, tree.root / place, symlinks=True, ignore=shutil.ignore_patterns("*.lock"))
        elif origin.exists():
            shutil.copy2(origin, tree.root / place)
        if record and record.snapshot.folders:
            _as_last_seen(place, record, Tree(source), first, tree, own)
            if used_git and any(changes.values for changes in record.changes.values()):
                warnings.append(f"The refs and index in {place} are as the first run left them, not as at the call.")
        elif origin.is_dir() and origin.stat().st_ctime > time:
            warnings.append(f"{place} is in the fork as it is now, and may have changed since the call.")
        if origin.is_dir():
            tree.clear(f"{place}/worktrees")  # they belong to the first repository
    if not used_git:
        undo_history(fork, own)
        own.note("history", dict.fromkeys(own.facts("history")))
    return warnings


def _points_inside(pointer: Path, workspace: Path) -> bool:
    """Whether it is a submodule's `.git` file, which leads by a relative path to a place in the workspace."""
    target = pointer.read_text(errors="replace").removeprefix("gitdir:").strip()
    return not target.startswith("/") and (pointer.parent / target).resolve().is_relative_to(workspace)


def _as_last_seen(place: str, record: Record, source: Tree, first: Versions, tree: Tree, own: Versions) -> None:
    """Take back what was done to a repository after the run, and hand the run's record of it to the fork."""
    values = (c.before for changes in record.changes.values() for name, c in changes.values.items() if _is_file(name))
    for version in {*(file.version for file in record.snapshot.files.values()), *values}:
        if version and (content := first.get(version)):
            own.keep(content)
    files = Files(tree, own)
    put_back(tree, files, record.snapshot, files.take(place, Snapshot()))
    for store in record.snapshot.stores:
        if (copies := Objects(source, store, first.run_folder).copies).is_dir():
            shutil.copytree(copies, tree.root / store, copy_function=_copy_if_missing, dirs_exist_ok=True)
    save_record(own, place, record)


def _is_file(name: str) -> bool:
    """Whether a repository's value is a kept file's version, as the index's is, and not a commit."""
    return not (is_ref(name) or name.startswith(STASH))


def _copy_if_missing(source: str, to: str) -> None:
    if not os.path.lexists(to):
        shutil.copy2(source, to)
