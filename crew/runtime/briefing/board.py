"""What a task is told of the tasks beside it: the plan, who is changing which files, and the decisions noted."""

from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.protocols.threads import TaskState

_MOST_TASKS = 16  # in a larger plan, a line for each would cost more than it helps
_MOST_FILES, _MOST_DECISIONS = 8, 20


class Board:
    """One conversation's view. It gives only what is new, which is added at the end, so prompt caches still hit."""

    def __init__(self, state: State, task_id: str) -> None:
        self._state, self._id = state, task_id
        self._told: dict[str, str] = {}  # how each task stood
        self._decisions = 0
        self._summarised = 0

    def news(self, summarised: int) -> str:
        """`summarised` is how many steps a compaction has replaced. After one, everything is told again."""
        if summarised != self._summarised:
            self._told, self._decisions, self._summarised = {}, 0, summarised
        tasks, decided = self._tasks(), self._decided()
        if not (tasks or decided):
            return ""
        parts = {"The other tasks, which are not yours to do:": tasks, "Decisions to keep to:": decided}
        return "\n".join(line for heading, lines in parts.items() if lines for line in (heading, *lines))

    def _tasks(self) -> list[str]:
        tasks = self._state.tasks
        if len(tasks) > _MOST_TASKS:
            first, self._told[self._id] = self._id not in self._told, ""
            return [f"- There are {len(tasks):,} in the plan, too many to list."] if first else []
        own, lines = tasks[self._id].task, []
        for id, other in tasks.items():
            # The brief has the summaries of those that it waited for.
            if id not in (own.id, *own.needs, *own.behind) and (standing := _standing(other)) != self._told.get(id):
                about = "" if id in self._told else f" {one_line(other.task.description, 120)}"
                lines.append(f"- {id} ({other.task.agent}), {standing}.{about}")
                self._told[id] = standing
        return lines

    def _decided(self) -> list[str]:
        """Its own come back only after a compaction."""
        new = self._state.decisions[self._decisions :]
        self._decisions += len(new)
        due = [
            each for each in new if each.task != self._id or self._summarised or self._state.tasks[self._id].failures
        ]
        return [f"- {each.task or 'The manager'}: {each.text}" for each in due[-_MOST_DECISIONS:]]


def _standing(task: TaskState) -> str:
    paths = list(dict.fromkeys([*task.task.outputs, *task.originals] if task.open else task.originals))
    files = one_line(", ".join(paths[:_MOST_FILES]), 400) + (" and more" if len(paths) > _MOST_FILES else "")
    status, verb = ("open", "changes") if task.open else (task.status, "changed")
    return f"{status}; it {verb} {files}" if paths else status
