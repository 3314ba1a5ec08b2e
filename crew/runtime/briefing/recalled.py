"""The lessons and the notes from memory that go into a brief. A store that fails is left out from then on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from crew.memory.lessons import Lessons
from crew.protocols.errors import CrewError
from crew.protocols.threads import TaskState
from crew.runtime.live_journal import LiveJournal

if TYPE_CHECKING:
    from crew.runtime.run_memory import RunMemory


class Recalled:
    def __init__(self, journal: LiveJournal, lessons: Lessons, memory: "RunMemory | None") -> None:
        self._journal, self._memory = journal, memory
        self._lessons: Lessons | None = lessons

    def lessons(self, reader: str, topic: str = "", about: str = "") -> str:
        """Those for the agent `reader`, and for the agent `about` whose work it judges."""
        try:
            query = f"{topic[:2000]}\n{self._journal.state.started.goal[:2000]}"
            return self._lessons.brief(query, reader, about) if self._lessons else ""
        except CrewError as error:
            self._lessons = None
            self._journal.notify(f"The team works without its lessons. {error}")
            return ""

    async def notes(self, query: str, most: int | None, known: Sequence[TaskState] = ()) -> str:
        """Leaves out the summaries of the `known` tasks, which the brief gives anyway."""
        if not self._memory:
            return ""
        sources = {task_source(task.task.id, self._journal.state.started.run) for task in known}
        try:
            notes = (await self._memory.relevant(query, without=sources))[:most]
        except CrewError as error:
            self._memory = None
            self._journal.notify(f"The team works without its memory. {error}")
            return ""
        return "\n".join(["These may be out of date.", *(f"- {note}" for note in notes)]) if notes else ""


def task_source(task: str, run: str) -> str:
    """The source of the note that keeps a task's summary."""
    return f"task {task}, run {run}"
