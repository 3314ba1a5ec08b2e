"""The callbacks of the TUI's `Host`. They import lazily, so that the TUI opens quickly."""

import subprocess
import tempfile
import time
from contextlib import closing

from crew.cli.console import CREW
from crew.memory.journal.follow import Follower
from crew.memory.journal.runs import RunFolder
from crew.memory.lessons import Lesson
from crew.protocols.errors import CrewError
from crew.protocols.events import RunResumed
from crew.protocols.state import State

_RELEASE_TIMEOUT = 5  # seconds to wait for an ended run's process to release its lock
_MAX_NOTES = 30


def resume_detached(folder: RunFolder) -> None:
    """Resume a run in a background process that outlives this one, and wait until it has resumed."""
    with closing(Follower(folder, after=folder.last_seq())) as follower, tempfile.TemporaryFile() as output:
        deadline = time.monotonic() + _RELEASE_TIMEOUT
        while folder.live and time.monotonic() < deadline:
            time.sleep(0.05)
        command = [*CREW, "resume", "--no-tui", "--", folder.id]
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
