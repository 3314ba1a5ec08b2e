"""File locks: one process for a run, and one live run for a workspace with all that is in it."""

import hashlib
import os
from contextlib import ExitStack
from pathlib import Path

from crew.launch.empty_workspace import make_folder
from crew.memory.home import crew_home
from crew.memory.locks import try_lock
from crew.protocols.errors import CrewError


def hold(path: Path, locks: ExitStack, shared: bool = False) -> bool:
    """Take a lock until `locks` closes. False if it is taken already."""
    if lock := try_lock(path, shared):
        locks.callback(lock.close)
    return lock is not None


def enclosing(root: Path) -> list[Path]:
    """The folders in which a run would take the files of `root` for its own. No run looks into a `crew-work`."""
    names = [folder.name for folder in (root, *root.parents)]
    return list(root.parents)[: names.index("crew-work") if "crew-work" in names else None]


def lock_workspace(root: Path, locks: ExitStack, private: bool = False) -> None:
    """Lock a folder, and share the locks of those above it, unless it is the `private` copy of a `--branch` run."""
    if root.is_relative_to(home := crew_home()):
        raise CrewError(f"The workspace cannot be inside Crew's own folder, {home}. Choose another with -w.")
    advice = "Stop it (see `crew runs`), or choose another folder with -w."
    for folder in () if private else enclosing(root):
        if not hold(_lock_of(folder, home), locks, shared=True):
            raise CrewError(f"Another run is live in {folder}, which holds {root}. {advice}")
    if not hold(_lock_of(root, home), locks):
        raise CrewError(f"Another run is live in {root}, or in a folder inside it. {advice}")
    try:
        make_folder(root)
    except OSError as error:
        raise CrewError(f"Cannot use {root} as a workspace: {error.strerror}. Name a folder with -w.") from error


def _lock_of(folder: Path, home: Path) -> Path:
    return home / "locks" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
