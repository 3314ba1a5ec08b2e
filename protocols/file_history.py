"""The fold of changes to files: how each has changed, and which tasks changed it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from crew.protocols.events import FileChanged
from crew.protocols.threads import Edit, TaskState, Thread


@dataclass(slots=True)
class FileHistory:
    original: str | None
    latest: str | None
    shared: bool = False  # someone else changed it between two of the run's changes
    edits: list[Edit] = field(default_factory=list)

    @property
    def change(self) -> Literal["added", "modified", "deleted"]:
        return "added" if self.original is None else "deleted" if self.latest is None else "modified"


class FileHistories(dict[str, FileHistory]):
    """By path."""

    def __init__(self) -> None:
        self._writers: dict[str, list[Thread]] = {}  # the conversations of running tasks, by their outputs

    def claim_outputs(self, task: TaskState, thread: Thread) -> None:
        for path in task.task.outputs:
            self._writers.setdefault(path, []).append(thread)

    def release_outputs(self, task: TaskState) -> None:
        for path in task.task.outputs:
            self._writers[path] = [thread for thread in self._writers.get(path, ()) if thread.id != task.thread]

    def belongs_to_another(self, path: str, task_id: str, overlap: bool) -> bool:
        """Whether a change that several commands may have made is another task's, whose output the file is."""
        if not overlap:
            return False
        owners = [thread.task_id for thread in self._writers.get(path, ()) if thread.started]
        return bool(owners) and task_id not in owners

    def apply(self, event: FileChanged, thread: Thread | None, tasks: Iterable[TaskState], clock: int) -> None:
        """`tasks` are the conversation's task and those that it is a part of."""
        history = self.setdefault(event.path, FileHistory(event.before, event.before))
        history.shared |= history.latest not in (event.before, event.after)
        history.latest = event.after
        if not thread or self.belongs_to_another(event.path, thread.task_id, event.overlap):
            return
        _note_seen(thread, event)
        for task in tasks:
            task.originals.setdefault(event.path, event.before)
            task.edited = clock
        if thread.task:
            last = history.edits[-1] if history.edits else None
            if event.overlap and last and (last.before, last.after) == (event.before, event.after):
                last.authors.append(thread.task_id)
            else:
                history.edits.append(Edit(clock, event.before, event.after, [thread.task_id]))


def _note_seen(thread: Thread, event: FileChanged) -> None:
    """What may be a teammate's change does not count as seen, or `write_file` would replace it unread."""
    if event.after is None:
        thread.seen.pop(event.path, None)
    elif thread.seen.get(event.path, event.before) == event.before and not event.overlap:
        if event.before and event.path not in thread.seen:  # changing a file is not reading it
            thread.parts_read[event.path] = [(0, 0)]
        thread.seen[event.path] = event.after
