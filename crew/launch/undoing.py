"""Takes back a run's changes, or some of them, and records that in its journal."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from crew.launch.recovery import recovered_state
from crew.memory.journal.runs import RunFolder
from crew.memory.journal.store import row
from crew.memory.versions import Versions
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.state import State
from crew.protocols.text import one_line, plain_name, suggest
from crew.protocols.threads import TaskState
from crew.workspace.undo import Undone, undo, undo_part

_OUTDATED = "Some of the run's changes have been undone since its checks ran, so those may no longer pass."


def undo_run(folder: RunFolder, paths: Sequence[str] = (), task: str | None = None) -> tuple[Undone, State]:
    """Undo the whole run, or only these files and folders, or a task's changes. Also returns the state afterwards."""
    try:
        return _undo(folder, paths, task)
    except OSError as error:
        raise CrewError(f"The undo could not be finished: {error.strerror}. Mend that, and undo again.") from error


def _undo(folder: RunFolder, paths: Sequence[str], task: str | None) -> tuple[Undone, State]:
    with recovered_state(folder, alone=True) as state, closing(Versions(folder.path)) as versions:
        events: list[ev.Event]
        if paths or task is not None:
            files = [file for path in paths for file in _files_at(path, state)] if paths else state.files
            undone = undo_part(state, versions, files, None if task is None else _task(task, state))
            # `Undone` goes first: it stops the clock of a run that died.
            events = [ev.Undone(tuple(undone.left), undone.partial), *(ev.FileChanged(*it) for it in undone.changes)]
            if state.undone:  # `files` goes on showing what the whole undo took out
                events = [ev.Undone(tuple(path for path in state.undone.left if path not in undone.restored))]
        else:
            undone = undo(state, versions)
            events = [ev.Undone(tuple(undone.left))]
        if undone.partial and undone.changes and state.checks and not state.undone:
            events.append(ev.Warned(_OUTDATED, "undone"))
        elif not undone.partial and "undone" in state.warnings:
            events.append(ev.Warned("", "undone"))
        with closing(folder.journal()) as journal:
            journal.append([row(event) for event in events])
        for event in events:
            state.apply(event)
    return undone, state


def _task(id: str, state: State) -> TaskState:
    if not (task := state.tasks.get(id) or state.tasks.get(plain_name(id))):
        raise CrewError(f"Run '{state.started.run}' has no task '{one_line(id)}'. {suggest(id, state.tasks)}")
    return task


def _files_at(given: str, state: State) -> list[str]:
    """The run's files at or under a path, which is taken from the current folder, or else from the workspace."""
    root = Path(state.started.workspace)
    for base in (Path.cwd(), root) if given else ():
        full = Path(os.path.normpath(base / given))
        full = full.parent.resolve() / full.name
        files = [path for path in state.files if (root / path).is_relative_to(full)]
        if files and full.is_relative_to(root):
            return files
    raise CrewError(f"Run '{state.started.run}' changed nothing at '{one_line(given)}'. {suggest(given, state.files)}")
