"""Decides which tasks may start. The cost is linear in tasks and dependencies."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from crew.protocols.events import Event, Planned, Retried, TaskEnded
from crew.protocols.state import State
from crew.protocols.threads import TaskState


@dataclass(order=True, slots=True)
class _Entry:
    rank: tuple[float, tuple[int, ...]]
    task: TaskState = field(compare=False)
    needs: list[str] = field(compare=False)  # those not yet seen done or skipped
    behind: list[str] = field(compare=False)  # those not yet seen ended


class Slots:
    """A limit on how many conversations may run at once."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._holders: set[str] = set()

    @property
    def free(self) -> bool:
        return len(self._holders) < self._count

    def claim(self, holder: str) -> bool:
        if self.free:
            self._holders.add(holder)
        return holder in self._holders

    def release(self, holder: str) -> bool:
        """Whether it held one."""
        held = holder in self._holders
        self._holders.discard(holder)
        return held


class Scheduler:
    def __init__(self, state: State) -> None:
        self._state = state
        self._slots: dict[str, Slots] = {}
        self._parked: defaultdict[str, list[_Entry]] = defaultdict(list)  # by the one task that each waits for next
        self._locked_out: defaultdict[str, list[_Entry]] = defaultdict(list)  # by the output that is being written
        self._writers: defaultdict[str, list[TaskState]] = defaultdict(list)
        self._ready: defaultdict[str, list[_Entry]] = defaultdict(list)  # a heap for each agent
        for task in state.tasks.values():
            if task.status == "pending":
                self._add(task)
            elif task.status == "running":
                self._lock_outputs(task)

    def slots(self, agent: str) -> Slots:
        if agent not in self._slots:
            self._slots[agent] = Slots(self._state.agents[agent].count)
        return self._slots[agent]

    def observe(self, event: Event) -> None:
        if isinstance(event, Planned):
            for task in event.tasks:
                self._add(self._state.tasks[task.id])
        elif isinstance(event, Retried):
            self._add(self._state.tasks[event.task])
        elif isinstance(event, TaskEnded):
            for entry in self._parked.pop(event.task, []):
                self._place(entry)

    def startable(self) -> Iterator[TaskState]:
        """By priority. The caller claims each task's slot before asking for the next, and later retires it."""
        for agent, ready in self._ready.items():
            while ready and self.slots(agent).free:
                entry = heapq.heappop(ready)
                if entry.task.status != "pending":
                    continue
                if path := self._contested_output(entry.task):
                    self._locked_out[path].append(entry)
                else:
                    self._lock_outputs(entry.task)
                    yield entry.task

    def retire(self, task: TaskState) -> None:
        """Unlock a task's outputs once its work has stopped, which for a cancelled task is after its `TaskEnded`."""
        for path in task.task.outputs:
            self._writers[path] = [writer for writer in self._writers[path] if writer is not task]
            for entry in self._locked_out.pop(path, []):
                self._place(entry)

    def _add(self, task: TaskState) -> None:
        self._place(_Entry((-task.task.priority, task.position), task, list(task.task.needs), list(task.task.behind)))

    def _place(self, entry: _Entry) -> None:
        tasks = self._state.tasks
        while entry.needs and tasks[entry.needs[-1]].settled:
            entry.needs.pop()
        passed = {entry.task.task.id}
        while entry.behind and not tasks[entry.behind[-1]].open:
            if (ended := tasks[entry.behind.pop()]).status == "cancelled":  # the writers before it may still be open
                entry.behind += [id for id in ended.task.behind if id not in passed]
                passed.update(ended.task.behind)
        if blockers := entry.needs or entry.behind:
            self._parked[blockers[-1]].append(entry)
        else:
            heapq.heappush(self._ready[entry.task.task.agent], entry)

    def _contested_output(self, task: TaskState) -> str:
        family = {member.task.id for member in self._state.lineage(task.task.parent)}
        writers = ((path, writer) for path in task.task.outputs for writer in self._writers[path])
        return next((path for path, writer in writers if writer.task.id not in family), "")

    def _lock_outputs(self, task: TaskState) -> None:
        for path in task.task.outputs:
            self._writers[path].append(task)
