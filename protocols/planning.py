"""Turning a plan as written into tasks with resolved dependencies, or refusing it whole."""

import graphlib
import heapq
import posixpath
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from crew.protocols.errors import CommandError
from crew.protocols.records import ALL, HUMAN, Agent, Task
from crew.protocols.tasks import TaskSpec
from crew.protocols.text import plain_name, suggest
from crew.protocols.threads import TaskState

MAX_TASKS = 20_000
MAX_ID_LENGTH = 80


class PlanRefused(CommandError):
    def __init__(self, reasons: list[tuple[int, str]]) -> None:
        self.reasons = reasons  # each with the index of its task
        lines = "\n".join(f"- {text}" for _, text in reasons)
        super().__init__(f"The plan was refused, and none of it was added. Send all of it again, mended:\n{lines}")


def resolve_plan(
    specs: Sequence[TaskSpec],
    agents: Mapping[str, Agent],
    existing: Mapping[str, TaskState],
    exists: Callable[[str], bool],
    parent: str = "",
) -> tuple[Task, ...]:
    if not 0 < len(specs) <= MAX_TASKS:
        raise PlanRefused([(0, f"A plan takes 1 to {MAX_TASKS:,} tasks, and this one has {len(specs):,}.")])
    plan = _Plan(agents, existing, exists, parent)
    for index, spec in enumerate(specs):
        plan.add(index, spec)
    return plan.resolve()


def in_order(graph: dict[str, set[str]], positions: Mapping[str, tuple[int, ...]]) -> list[str]:
    """Ids by position, but each after those that it waits for in `graph`, whose sets this empties."""
    dependents = defaultdict(list)
    for id, waited in graph.items():
        for other in waited:
            dependents[other].append(id)
    ready = sorted((positions[id], id) for id, waited in graph.items() if not waited)
    order = []
    while ready:
        order.append(id := heapq.heappop(ready)[1])
        for dependent in dependents[id]:
            graph[dependent].remove(id)
            if not graph[dependent]:
                heapq.heappush(ready, (positions[dependent], dependent))
    return order


def idle_schema(spec: TaskSpec) -> str:
    """What to say of a task whose schema has no file to apply to. Empty for any other task."""
    if not spec.json_schema or any(path.strip().lower().endswith(".json") for path in spec.outputs):
        return ""
    return f"Task '{spec.id}' has a 'schema', but no .json file in 'outputs' to fit it. Add one, or drop the schema."


def _duplicate_key(task: Task) -> tuple[object, ...]:
    """What is the same in two tasks when one repeats the other."""
    words = (word.strip(".,;:!'\"`") for word in task.description.casefold().split())
    essence = tuple(word for word in words if word not in ("", "the", "please"))
    return essence, frozenset(task.inputs), frozenset(task.outputs)


class _Plan:
    """Checks new tasks against the existing ones, and collects every reason to refuse them."""

    def __init__(
        self, agents: Mapping[str, Agent], existing: Mapping[str, TaskState], exists: Callable[[str], bool], parent: str
    ) -> None:
        self.workers = {
            plain_name(agent.name): agent.name
            for agent in agents.values()
            if agent.role not in ("manager", "reflector") and not agent.starter
        }
        self.existing, self.exists, self.parent = existing, exists, parent
        self.kept = {id: t.task for id, t in existing.items() if t.open or t.status == "done"}
        self.by_key = {_duplicate_key(task): id for id, task in self.kept.items()}
        self.ids = {plain_name(id): id for id in existing}
        self.positions = {id: t.position for id, t in existing.items()}
        self.new: dict[str, Task] = {}
        self.indexes: dict[str, int] = {}
        self.reasons: list[tuple[int, str]] = []

    def refuse(self, id: str, reason: str) -> None:
        self.reasons.append((self.indexes[id], f"Task '{id}' {reason}"))

    def add(self, index: int, spec: TaskSpec) -> None:
        id = self.ids.setdefault(plain_name(spec.id), spec.id.strip())
        self.indexes[id] = index
        if plain_name(id) in ("", HUMAN, ALL) or len(id) > MAX_ID_LENGTH or not id.isprintable():
            self.refuse(id, f"needs another id: up to {MAX_ID_LENGTH} characters, and not '{HUMAN}' or '{ALL}'.")
        elif id in self.new:
            self.refuse(id, "is in the plan twice. Give each task its own id.")
        elif (old := self.existing.get(id)) and (id in self.kept or self.parent not in ("", old.task.parent)):
            self.refuse(id, f"exists already and is {old.status}. Leave it out, or give new work a new id.")
        if not (agent := self.workers.get(plain_name(spec.agent), "")):
            hint = suggest(plain_name(spec.agent), self.workers.values())
            self.refuse(id, f"is for '{spec.agent}', who takes no tasks in this team. {hint}")
        task = Task(
            id,
            agent,
            spec.description,
            needs=tuple(spec.after),
            inputs=self.paths(id, spec.inputs),
            outputs=self.paths(id, spec.outputs),
            check=spec.check.strip(),
            template=spec.template.strip(),
            schema=spec.json_schema,
            priority=min(spec.value / spec.effort, sys.float_info.max),
            parent=self.parent,
        )
        if not spec.description.strip():
            self.refuse(id, "has no description.")
        elif (twin := self.by_key.setdefault(_duplicate_key(task), id)) != id:
            self.refuse(id, f"repeats task '{twin}'. Leave it out, or say what is different about it.")
        self.new[id] = task
        above = self.existing[self.parent].position if self.parent else ()
        self.positions.setdefault(id, (*above, len(self.positions)))

    def paths(self, id: str, given: list[str]) -> tuple[str, ...]:
        paths = tuple(dict.fromkeys(posixpath.normpath(path.strip().replace("\\", "/")) for path in given))
        for path in paths:
            if path.startswith(("/", "../")) or path == ".." or "*" in path:
                self.refuse(id, f"names '{path}'. Give a file or a folder inside the workspace, by its relative path.")
        return paths

    def resolve(self) -> tuple[Task, ...]:
        ancestors = set(self.ancestors())
        others = {id: task for id, task in (self.kept | self.new).items() if id not in ancestors}
        writers = _Writers(others.values(), self.positions)
        needs = {id: self.named_needs(task) for id, task in self.new.items()}
        for id, task in self.new.items():
            self.add_providers(task, needs[id], writers)
        if self.new.keys() - set(order := self.order(needs)):
            self.refuse_cycle(needs)
        if self.reasons:
            raise PlanRefused(sorted(self.reasons))

        last_writer: dict[str, str] = {}
        for id in (id for id in order if id in others):
            outputs = others[id].outputs
            if id in self.new:
                behind = {last_writer[path]: None for path in outputs if path in last_writer}
                self.new[id] = replace(self.new[id], needs=tuple(needs[id]), behind=tuple(behind))
            last_writer.update(dict.fromkeys(outputs, id))
        return tuple(self.new.values())

    def ancestors(self) -> Iterable[str]:
        id = self.parent
        while id:
            yield id
            id = self.existing[id].task.parent

    def named_needs(self, task: Task) -> dict[str, None]:
        needs: dict[str, None] = {}
        for name in task.needs:
            if (id := self.ids.get(plain_name(name))) is None:
                hint = suggest(name, self.positions) if len(self.reasons) < 20 else ""
                self.refuse(task.id, f"is after '{name}', which is no task. {hint}")
            elif id != task.id:
                needs[id] = None
        return needs

    def add_providers(self, task: Task, needs: dict[str, None], writers: "_Writers") -> None:
        """Make a task need those that write its inputs: a later task only if nothing else provides the file."""
        for path in task.inputs:
            earlier, later = writers.around(path, task)
            if earlier or self.exists(path):
                needs.update(dict.fromkeys(earlier))
            elif later:
                needs.update(dict.fromkeys(later))
            elif not any(path in self.new[id].outputs for id in needs if id in self.new):
                self.refuse(task.id, f"reads '{path}', which is not in the workspace, and no other task outputs it.")

    def graph(self, needs: Mapping[str, Iterable[str]]) -> dict[str, set[str]]:
        """For each open task, the open tasks that it waits for."""
        waits = {id: {*t.task.needs, *t.task.behind} for id, t in self.existing.items() if t.status == "pending"}
        waits |= {id: set(t.parts) for id, t in self.existing.items() if t.status == "running"}
        waits |= {id: set(needed) for id, needed in needs.items()}
        if self.parent:
            waits[self.parent] |= self.new.keys()
        return {id: {other for other in waited if other in waits} for id, waited in waits.items()}

    def order(self, needs: Mapping[str, Iterable[str]]) -> list[str]:
        """Open tasks in plan order, as far as their dependencies allow, without those that a cycle holds up."""
        return in_order(self.graph(needs), self.positions)

    def refuse_cycle(self, needs: Mapping[str, Iterable[str]]) -> None:
        try:
            graphlib.TopologicalSorter(self.graph(needs)).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            culprit = next(id for id in cycle if id in self.new)
            self.refuse(culprit, f"is in a cycle, where each waits for the next: {' → '.join(cycle[:30])}.")


class _Writers:
    """Which tasks output a path, a folder that holds it, or something inside it."""

    def __init__(self, tasks: Iterable[Task], positions: Mapping[str, tuple[int, ...]]) -> None:
        self._positions = positions
        self._of: defaultdict[str, list[str]] = defaultdict(list)
        self._inside: defaultdict[str, list[str]] = defaultdict(list)
        for task in sorted(tasks, key=lambda task: positions[task.id]):
            for path in task.outputs:
                self._of[path].append(task.id)
        for path in self._of:
            for folder in PurePosixPath(path).parents:
                self._inside[str(folder)].append(path)

    def around(self, path: str, reader: Task) -> tuple[list[str], list[str]]:
        """The last writer before the reader for each output that has one, and the first after it for the others."""
        earlier, later = [], []
        for output in (path, *map(str, PurePosixPath(path).parents), *self._inside.get(path, ())):
            writers = self._of.get(output, [])
            if index := bisect_left(writers, self._positions[reader.id], key=self._positions.__getitem__):
                earlier.append(writers[index - 1])
            elif writers and reader.id != writers[0] and path not in reader.outputs:
                later.append(writers[0])
        return earlier, later
