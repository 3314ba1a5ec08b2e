"""Decides which conversation gives the run its `output`: the manager's, or else that of the last task that runs."""

import itertools
from collections.abc import Iterator
from typing import Any

from crew.protocols.errors import CrewError
from crew.protocols.planning import in_order
from crew.protocols.records import OwedOutput, Task
from crew.protocols.state import State
from crew.protocols.threads import TaskState

_ONLY_OUTPUT = "The planned work has ended. Do none of it again: only hand in the run's `output`, from its results."


class OutputOwner:
    def __init__(self, state: State, schema: dict[str, Any] | None) -> None:
        self._state, self._schema = state, schema
        self._order: tuple[int, list[str]] = 0, []  # with the number of tasks that it was made for

    def require_usable_schema(self) -> None:
        if self._schema is not None:
            from crew.roles.verification.json_schema import schema_fault

            if fault := schema_fault(self._schema):
                raise CrewError(f"The schema of the run's output cannot be used. {fault}")

    def of_manager(self) -> OwedOutput | None:
        return None if self._schema is None else OwedOutput(self._schema, required=True)

    def of_task(self, task: TaskState) -> OwedOutput | None:
        """While all the tasks after this one may yet be skipped, it can give an output, but need not."""
        if self._schema is None or self._state.agent_in("manager"):
            return None
        certain = True
        for other in self._last_first():
            if other is task:
                return OwedOutput(self._schema, required=certain)
            if not (other.task.when and other.status == "pending" and not other.failures):
                break
            certain = False
        return None

    def output(self) -> Any:
        """That of a plan whose tasks are all done or skipped."""
        return next((task.output for task in self._last_first()), None) if self._schema is not None else None

    def task_for_missing_output(self) -> Task | None:
        """One more task, if the plan is done, and its last task left the output to others that were then skipped."""
        state = self._state
        if self._schema is None or state.lead or any(task.status != "done" for task in self._last_first()):
            return None
        ran = list(self._last_first())
        if ran and (ran[0].output is not None or ((owed := state.threads[ran[0].thread].owes) and owed.required)):
            return None
        id = next(id for n in itertools.count(1) if (id := f"output-{n}") not in state.tasks)
        agent = (ran or list(state.tasks.values()))[0].task.agent
        return Task(id, agent, _ONLY_OUTPUT, needs=tuple(task.task.id for task in reversed(ran[:20])))

    def _last_first(self) -> Iterator[TaskState]:
        """The plan's tasks that are not skipped. One that waits for another counts as later, wherever it is written."""
        tasks = self._state.tasks
        if self._order[0] != len(tasks):
            graph = {id: {*t.task.needs, *t.task.behind} for id, t in tasks.items() if not t.task.parent}
            graph = {id: waited & graph.keys() for id, waited in graph.items()}
            self._order = len(tasks), in_order(graph, {id: tasks[id].position for id in graph})[::-1]
        return (tasks[id] for id in self._order[1] if not tasks[id].skipped)
