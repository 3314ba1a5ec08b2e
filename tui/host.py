"""What the TUI needs done by the layers above it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from crew.memory.journal.runs import RunFolder
from crew.memory.lessons import Lesson
from crew.protocols.state import State

Found = tuple[str, str]  # a note's text, and where it came from


@dataclass(frozen=True)
class Host:
    """Each is called in a thread, may take its time, and raises `CrewError` with words for the person."""

    resume: Callable[[RunFolder], None]
    recall: Callable[[State, str], Sequence[Found]]  # with no query, the newest notes
    rate: Callable[[RunFolder, bool, str | None, str | None], Lesson | None]  # whether good, the task, a note
