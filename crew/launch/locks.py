"""File locks: one process for a run, and one live run for a workspace."""

import hashlib
import os
from contextlib import ExitStack
from pathlib import Path

from crew.memory.home import crew_home
from crew.memory.locks import try_lock
from crew.protocols.errors import CrewError


def hold(path: Path, locks: ExitStack) -> bool:
    """Take a lock until `locks` closes. False if it is taken already."""
    if lock := try_lock(path):
        locks.callback(lock.close)
    return lock is not None


def lock_workspace(root: Path, locks: ExitStack) -> None:
    if root.is_relative_to(crew_home()):
        raise CrewError(f"The workspace cannot be inside Crew's own folder, {crew_home()}. Choose another with -w.")
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    if not hold(crew_home() / "locks" / name, locks):
        raise CrewError(f"Another run is live in {root}. Stop it (see `crew runs`), or choose another folder with -w.")
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CrewError(f"Cannot use {root} as a workspace: {error.strerror}. Name a folder with -w.") from error
