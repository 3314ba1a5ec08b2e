"""Runs the TUI in this process, with the callbacks of its `Host`. They import lazily, so that it opens quickly."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from crew.cli.console import CREW, STOPPED, tell
from crew.memory.journal.follow import Follower
from crew.memory.journal.runs import RunFolder
from crew.memory.lessons import Lesson
from crew.protocols.errors import CrewError
from crew.protocols.events import RunResumed
from crew.protocols.state import State
from crew.tui.app import CrewApp
from crew.tui.feed import Feed
from crew.tui.steering import Host

if TYPE_CHECKING:
    from crew.workspace.undo import Undone

_RELEASE_TIMEOUT = 5  # seconds to wait for an ended run's process to release its lock
_MAX_NOTES = 30


def run_tui(folder: RunFolder, owned: bool) -> None:
    parent = os.getppid()
    app = CrewApp(Feed(folder), Host(resume_detached, search_memory, rate, request, fork_detached, undo), owned)
    gc.freeze()
    gc.enable()

    async def leave_with_parent() -> None:
        """Quit if the `crew run` that opened the TUI has died, since its shell now has the terminal."""
        while not owned or os.getppid() == parent:
            await asyncio.sleep(0.2)
        app.exit()

    async def run() -> None:
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        watcher = asyncio.create_task(leave_with_parent())
        await app.run_async()
        watcher.cancel()

    asyncio.run(run())
    for fork in app.forks:
        if fork.live:
            tell(f"The fork {fork.id} goes on. To see it: crew watch {fork.id}. To stop it: crew stop {fork.id}")
    if app.return_code:
        sys.exit(STOPPED)


def resume_detached(folder: RunFolder, model: str = "") -> None:
    """Resume a run in a background process that outlives this one, and wait until it has resumed."""
    with closing(Follower(folder, after=folder.last_seq())) as follower, tempfile.TemporaryFile() as output:
        deadline = time.monotonic() + _RELEASE_TIMEOUT
        while folder.live and time.monotonic() < deadline:
            time.sleep(0.05)
        command = [*CREW, "resume", "--no-tui", *([f"--model={model}"] if model else []), "--", folder.id]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        while True:
            ended = process.poll() is not None
            if any(isinstance(event, RunResumed) for _, event in follower.read()):
                return
            if ended:
                output.seek(0)
                raise CrewError(output.read(2000).decode(errors="replace").strip() or "The run could not be resumed.")
            time.sleep(0.05)


def fork_detached(first: RunFolder, call: int, note: str, model: str, workspace: str) -> RunFolder:
    """Fork a run, and go on with the fork in a background process. If that cannot start, nothing is left of it."""
    from crew.launch.forks.fork import new_fork

    with new_fork(first, call, workspace=Path(workspace) if workspace else None, message=note or None) as folder:
        resume_detached(folder, model)
    return folder


def request(folder: RunFolder, call: int) -> str:
    from crew.runtime.inspection.request import call_text, seen_call

    return call_text(seen_call(folder, call))


def undo(folder: RunFolder, paths: Sequence[str], task: str | None) -> "Undone":
    from crew.launch.undoing import undo_run

    return undo_run(folder, paths, task)[0]


def rate(folder: RunFolder, good: bool, task: str | None, note: str | None) -> Lesson | None:
    from crew.learning import feedback

    return feedback.rate(folder, good, task, note)


def search_memory(state: State, query: str) -> list[tuple[str, str]]:
    from crew.runtime.stores import open_memory
    from crew.teamfile.setup import Setup

    with open_memory(Setup.model_validate(state.started.setup), None) as memory:
        notes = memory.search(query, _MAX_NOTES) if query else memory.list(_MAX_NOTES)
    return [
        (note.text, " · ".join(filter(None, [f"{note.date.astimezone():%Y-%m-%d}", note.source]))) for note in notes
    ]
