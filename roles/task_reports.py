"""Reports on tasks for the agent that planned them."""

import sys
from collections import Counter
from collections.abc import Sequence

from crew.protocols.state import State
from crew.protocols.text import clip, one_line, some_of
from crew.protocols.threads import TaskState

_USUAL_ROOM = 20_000  # characters
_LEAST_SHARE = 120


def can_progress(state: State, tasks: Sequence[TaskState]) -> bool:
    """Whether any of them is open, and not held up by a task that failed or was cancelled."""
    if any(task.status == "running" for task in tasks):
        return True
    hopeful = {task.task.id: task for task in tasks if task.open}
    lost = {id for id, task in hopeful.items() if _lost_needs(state, task)}
    while lost:
        hopeful = {id: task for id, task in hopeful.items() if id not in lost}
        lost = {id for id, task in hopeful.items() if not lost.isdisjoint(task.task.needs)}
    return bool(hopeful)


def _lost_needs(state: State, task: TaskState) -> list[str]:
    return [id for id in task.task.needs if not (state.tasks[id].open or state.tasks[id].settled)]


def task_lines(state: State, tasks: Sequence[TaskState], room: int = _USUAL_ROOM, with_evidence: bool = False) -> str:
    """Summaries are cut, and then tasks left out, only when they would take more than `room` characters."""
    shown = sorted(tasks, key=lambda task: task.status != "failed")[: max(room // _LEAST_SHARE, 1)]
    share = room if sum(len(task.summary) for task in shown) <= room else room // len(shown)
    lines = []
    for task in shown:
        line = f"- {task.task.id} ({task.task.agent}) {task.status}"
        line += f" at attempt {len(task.failures) + 1}" if task.failures else ""
        if task.status == "pending" and (lost := _lost_needs(state, task)):
            line += f": blocked until {some_of(lost, 10)} is replaced"
        elif task.summary:
            line += f": {clip(task.summary, share)}"
        if with_evidence and task.status == "done":
            changed = state.changed_by(task)
            line += f"\n  [Crew: {task.verified}. Changed: {one_line(', '.join(changed), 200) or 'nothing'}]"
            if task.review and task.review.text:
                line += f"\n  [Critic: {one_line(task.review.text, 500)}]"
        lines.append(line)
    if len(tasks) > len(shown):
        lines.append(f"…and {len(tasks) - len(shown)} more.")
    return "\n".join(lines)


def closing_summary(state: State, tasks: Sequence[TaskState]) -> str:
    """The summary of a run that no manager has summed up. Nothing is cut from it."""
    ran = [task for task in tasks if not task.skipped] or tasks
    return ran[0].summary if len(ran) == 1 else task_lines(state, ran, room=sys.maxsize)


def tally(state: State) -> str:
    counts = Counter(task.status for task in state.tasks.values())
    return ", ".join(f"{count} {status}" for status, count in counts.items()) or "none"


def report(state: State) -> str:
    """What has ended since the manager last heard, and what is still open."""
    ended = [state.tasks[id] for id in dict.fromkeys(state.unreported)]
    still_open = [task for task in state.tasks.values() if task.open and not task.task.parent]
    lines = task_lines(state, [task for task in ended if not task.open] + still_open, with_evidence=True)
    return f"Tasks: {tally(state)}.\n{lines}"
