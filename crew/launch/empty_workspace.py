"""Removes a workspace that Crew made and the run left empty, and puts it back when the run needs it again."""

from contextlib import suppress
from pathlib import Path

from crew.memory.journal.runs import RunFolder

_MARKER = "workspace-removed"  # in the run's folder; it tells this from a workspace that was lost
_TRIES = 3


def make_folder(folder: Path) -> None:
    for _ in range(_TRIES):  # a run that ends just now may remove the empty `crew-work` around it
        with suppress(FileNotFoundError):
            return folder.mkdir(parents=True, exist_ok=True)
    return folder.mkdir(parents=True, exist_ok=True)


def remove_empty_folder(folder: Path) -> None:
    """Also removes the `crew-work` around it, if nothing else is there."""
    with suppress(OSError):
        folder.rmdir()
        if folder.parent.name == "crew-work":  # and not where a link of that name leads
            folder.parent.rmdir()


def remove_if_empty(run: RunFolder, root: Path) -> None:
    with suppress(OSError):
        if not any(root.iterdir()):
            (run.path / _MARKER).touch()  # first, so that a crash in between leaves a run that can be resumed
            remove_empty_folder(root)


def was_removed(run: RunFolder) -> bool:
    return (run.path / _MARKER).exists()


def forget_removal(run: RunFolder) -> None:
    (run.path / _MARKER).unlink(missing_ok=True)
