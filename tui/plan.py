"""The Plan view: the task graph, and the selected task's details."""

from collections.abc import Iterator

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from crew.protocols.text import one_line
from crew.protocols.threads import TaskState
from crew.tui.feed import Feed, Scope
from crew.tui.graph import NODE, Drawn, draw
from crew.tui.pager import Pager
from crew.tui.painter import label, literal
from crew.tui.sidebar import Tasks
from crew.tui.theme import TASK_MARKS, hue_of


class Graph(Tasks):
    LINES = 2

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed)
        self._needs: dict[str, tuple[str, ...]] = {}
        self._drawn: dict[str, Drawn] = {}
        self._lanes_width = 0

    def sync(self) -> None:
        tasks = [task.task for task in sorted(self.feed.state.tasks.values(), key=lambda task: task.position)]
        needs = {task.id: tuple(filter(None, (task.parent, *task.needs))) for task in tasks}
        if needs != self._needs:
            self._needs, self._drawn = needs, draw(needs)
            self._lanes_width = max(len(line) for drawn in self._drawn.values() for line in drawn) + 2
        self.set_items([Scope("task", id) for id in self._drawn])
        label(self, "Task graph")

    def describe(self, item: Scope, line: int) -> tuple[Text, Text]:
        task, lanes = self.feed.state.tasks[item.name], self._drawn[item.name][line].ljust(self._lanes_width)
        if line:
            return Text(lanes + one_line(task.task.description, 200), "muted"), Text()
        mark, style = TASK_MARKS[status := self.feed.status_of(task)]
        before, after = lanes.split(NODE)
        left = Text.assemble((before, "muted"), (mark, style), (after, "muted"), (one_line(item.name), "bold"))
        left.append(f" {one_line(task.task.agent)}", hue_of(task.task.agent))
        return left, Text(status, style)


class Plan(Container):
    def __init__(self, feed: Feed) -> None:
        super().__init__(id="plan")
        self.graph, self._details = Graph(feed), Pager()

    def compose(self) -> ComposeResult:
        yield self.graph
        yield self._details

    def sync(self) -> None:
        self.graph.sync()
        if self.graph.items and not self.graph.current:
            self.graph.point_at(self.graph.items[0])
        if current := self.graph.current:
            label(self._details, one_line(current.name))
            task = self.graph.feed.state.tasks[current.name]
            self._details.show(lambda _: _facts(task, self.graph.feed.status_of(task)))

    def on_chosen(self) -> None:
        self._details.scroll_home(animate=False)
        self.sync()


def _facts(state: TaskState, status: str) -> Iterator[Text]:
    task = state.task
    facts = {
        "Part of": task.parent,
        "After": ", ".join((*task.needs, *task.behind)),
        "Inputs": ", ".join(task.inputs),
        "Outputs": ", ".join(task.outputs),
        "Check": task.check and task.check + " (passed)" * state.check_passed,
        "Review": "approved" * state.approved,
        "Changed": ", ".join(state.originals),
    }
    mark, style = TASK_MARKS[status]
    yield Text.assemble((f"{mark} {status}  ", style), (one_line(task.agent), hue_of(task.agent)))
    yield from (Text(), literal(task.description), Text())
    yield from (Text.assemble((f"{name:9}", "muted"), literal(fact)) for name, fact in facts.items() if fact)
    if state.summary:
        yield from (Text(), Text("Outcome", "muted"), literal(state.summary))
