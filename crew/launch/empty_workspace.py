"""Removes a workspace that Crew made and the run left empty, and puts it back when the run needs it again."""

from contextlib import suppress
from pathlib import Path

from crew.memory.journal.runs import RunFolder

_MARKER = "workspace-removed"  # in the run's folder; it tells this from a workspace that was lost


def remove_if_empty(run: RunFolder, root: Path) -> None:
    """Also removes the `crew-work` around it, if nothing else is there."""
    with suppress(OSError):
        if not any(root.iterdir()):
            (run.path / _MARKER).touch()  # first, so that a crash in between leaves a run that can be resumed
            root.rmdir()
            if root.parent.name == "crew-work":  # and not where a link of that name leads
                root.parent.rmdir()


def was_removed(run: RunFolder) -> bool:
    return (run.path / _MARKER).exists()


def forget_removal(run: RunFolder) -> None:
    (run.path / _MARKER).unlink(missing_ok=True)
