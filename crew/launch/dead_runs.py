"""Keeps a run that died in a command from taking a later run's work for that command's, and undoing it.

A live run has a marker, which stays only if its process dies. So past runs cost nothing here.
"""

import os
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from crew.launch.locks import enclosing, hold
from crew.memory.home import crew_home
from crew.memory.journal.runs import RunFolder, new_run
from crew.memory.journal.store import row
from crew.memory.versions import Versions
from crew.protocols.errors import CrewError
from crew.protocols.events import Warned


def mark_live(run: RunFolder, root: Path, locks: ExitStack) -> None:
    """Leave a marker until `locks` closes."""
    marker = _markers() / run.id
    with suppress(OSError):  # on a full disk the journal fails next, and says so
        marker.parent.mkdir(exist_ok=True)
        marker.write_bytes(os.fsencode(root))
        locks.callback(_remove, marker)


def _remove(marker: Path) -> None:
    with suppress(OSError):  # one that stays only costs the next run a look
        marker.unlink()


def take_over(run: RunFolder, root: Path) -> None:
    """Have each other run that died in `root`, above it or below it count what it has not recorded as the user's."""
    for marker in _markers().glob("*"):
        with suppress(OSError, CrewError), ExitStack() as locks:
            dead, theirs = new_run(marker.name), Path(os.fsdecode(marker.read_bytes()))
            overlap = theirs == root or theirs in enclosing(root) or root in enclosing(theirs)
            if not dead.path.exists():
                marker.unlink()
            elif overlap and dead.id != run.id and hold(dead.lock_path, locks):
                _forget_commands(dead, run.id)
                marker.unlink()


def _forget_commands(dead: RunFolder, successor: str) -> None:
    with closing(Versions(dead.path)) as versions, closing(dead.journal()) as journal:
        if running := versions.facts("running"):
            text = (
                f"The run died in a command, and run {successor} then worked on the same files. "
                "What that command changed is not in the diff, and undo leaves it."
            )
            journal.append([row(Warned(text, time=dead.touched))])  # the time since must not count against the budget
            versions.note("running", dict.fromkeys(running))
            versions.commit()


def _markers() -> Path:
    return crew_home() / "locks" / "live"
