"""Records the file changes of a run whose process died in the middle of a command, for `diff` and `undo`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import anyio
from msgspec.structs import replace

from crew.launch import empty_workspace
from crew.launch.locks import hold, lock_workspace
from crew.memory.journal.runs import RunFolder
from crew.memory.journal.store import row
from crew.memory.versions import Versions
from crew.protocols.errors import CrewError, Halt
from crew.protocols.events import Event, Warned
from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.teamfile.environment import Environment
from crew.teamfile.setup import Setup
from crew.workspace.shared import SharedWorkspace


@contextmanager
def recovered_state(folder: RunFolder, alone: bool = False) -> Iterator[State]:
    """The run's state, with an interrupted command's changes. With `alone`, no run may be live in its workspace."""
    with ExitStack() as locks:
        locked = hold(folder.lock_path, locks)
        if alone and not locked:
            raise CrewError(f"Run '{folder.id}' is live. Stop it first: crew stop {folder.id}")
        state = folder.state()
        root = Path(state.started.workspace)
        if alone:
            if not root.is_dir() and not empty_workspace.was_removed(folder):
                raise CrewError(f"The workspace of run '{folder.id}' is gone from {root}. Put it back there first.")
            lock_workspace(root, locks, private=bool(state.started.branch))
        # A run that died may have been resumed, and stopped again before it had recovered.
        unfinished = state.status == "running" or (alone and state.status == "stopped" and not state.undone)
        if locked and unfinished and root.is_dir() and (alone or _is_free(state, root, locks)):
            anyio.run(_recover, folder, state, root, alone)
        yield state


def _is_free(state: State, root: Path, locks: ExitStack) -> bool:
    """Recovery restores protected files, which it must not do under another run."""
    with suppress(CrewError):
        lock_workspace(root, locks, private=bool(state.started.branch))
        return True
    return False


async def _recover(folder: RunFolder, state: State, root: Path, may_write: bool) -> None:
    died = folder.touched  # the time since then must not count against the budget

    async def record(events: Sequence[Event]) -> None:
        journal.append([row(replace(event, time=died)) for event in events])
        for event in events:
            state.apply(event)
            if isinstance(event, Warned) and event.text:  # such as a protected file put back; no progress shows it
                logging.getLogger("crew").warning(one_line(event.text, 1000))

    rules = Environment(Setup.model_validate(state.started.setup)).rules(root)
    with closing(folder.journal()) as journal, closing(Versions(folder.path)) as versions:
        workspace = SharedWorkspace(root, versions, rules, record, state)
        try:
            if may_write:
                await workspace.finish_changes()
            await workspace.recover(list(state.threads))
        except Halt as halt:
            raise CrewError(str(halt)) from halt
