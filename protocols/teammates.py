"""Which task changed what, and how that bears on the tasks that ran beside it. A task's parts count as the task."""

from collections.abc import Iterator
from posixpath import basename

from crew.protocols.threads import Edit, TaskState, Thread

_MOST_EDITS = 20  # of one file, that a change is compared with


def unread_edits(
    task: TaskState, path: str, edits: list[Edit], tasks: dict[str, TaskState]
) -> Iterator[tuple[Edit, list[str]]]:
    """The latest edits that tasks beside this one made since it last read the file, each with those tasks."""
    for edit in edits[-_MOST_EDITS:]:
        others = [id for id in edit.authors if _beside(task, tasks[id])]
        if others and edit.clock > task.read.get(path, 0):
            yield edit, others


def coauthors(task: TaskState, edits: list[Edit], tasks: dict[str, TaskState]) -> list[str]:
    """The other tasks whose edits of a file cannot be told from this one's in a diff."""
    own = own_edits(task, edits, tasks)
    since = [edit for edit in edits if own and edit.clock >= own[0].clock]
    others = [(edit, id) for edit in since for id in edit.authors if _beside(task, tasks[id])]
    mixed = any(edit.clock <= own[-1].clock for edit, _ in others)
    return list(dict.fromkeys(id for _, id in others)) if mixed else []


def own_edits(task: TaskState, edits: list[Edit], tasks: dict[str, TaskState]) -> list[Edit]:
    return [edit for edit in edits if any(_within(tasks[id], task) for id in edit.authors)]


def sole_author(task: TaskState, edit: Edit, tasks: dict[str, TaskState]) -> bool:
    """Whether no other task's command can have made an edit."""
    return all(_within(tasks[id], task) for id in edit.authors)


def suspect(thread: Thread, output: str, tasks: dict[str, TaskState]) -> None:
    """Note the teammates whose unfinished edits may have failed a task's check, and so are worth waiting for.

    A first failure that names none of their files is most likely the task's own, and must not wait for slow teammates.
    """
    task = tasks[thread.task_id]
    editing = [
        other
        for other in tasks.values()
        if other.originals and _beside(task, other)
        if other.status == "running" or other.edited > thread.started_at
    ]
    thread.unfinished = sorted({path for other in editing if other.open for path in other.originals})[:10]
    thread.suspects = [
        other.task.id
        for other in editing
        if other.task.id not in thread.waited_for
        if thread.setbacks or any(basename(path) in output for path in other.originals)
    ]
    thread.waited_for += thread.suspects


def _within(part: TaskState, whole: TaskState) -> bool:
    return part.position[: len(whole.position)] == whole.position


def _beside(task: TaskState, other: TaskState) -> bool:
    """Whether the other task is no relation of this one, and has been under way since this one began."""
    overlaps = other.status == "running" or other.ended > task.began
    return overlaps and not (_within(task, other) or _within(other, task))
