"""Actions that the TUI's caller supplies, since they need layers that the TUI may not import."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from crew.memory.journal.runs import RunFolder
from crew.memory.lessons import Lesson
from crew.protocols.state import State

Found = tuple[str, str]  # a note's text, and where it came from


@dataclass(frozen=True)
class Host:
    """Each callback runs in a thread, may block, and raises `CrewError` with a message for the user."""

    resume: Callable[[RunFolder], None]
    search_memory: Callable[[State, str], Sequence[Found]]  # with no query, the newest notes
    rate: Callable[[RunFolder, bool, str | None, str | None], Lesson | None]  # run, good, task, note
