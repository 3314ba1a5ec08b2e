"""The sidebar's lists of agents and tasks. Choosing one shows its conversation."""

from collections import defaultdict
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.message import Message

from crew.protocols.spending import Spend
from crew.protocols.text import one_line
from crew.protocols.threads import Thread
from crew.tui.activity import activity_label
from crew.tui.feed import TEAM, Feed, Scope
from crew.tui.formatting import count, dollars
from crew.tui.painter import label
from crew.tui.rows import Rows
from crew.tui.theme import TASK_MARKS, hue_of

_MEDIUM, _WIDE = 28, 36  # widths in cells. A narrower list leaves out some words


@dataclass
class Chosen(Message):
    """The user selected an agent or a task. `entered` is set by Enter or a double click."""

    scope: Scope
    entered: bool = False


class ScopeList(Rows[Scope]):
    FOCUS_ON_CLICK = False  # the input keeps the focus, to write to the one clicked

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self.feed = feed

    def moved_to(self, item: Scope) -> None:
        self.post_message(Chosen(item))

    def action_enter(self) -> None:
        if self.current:
            self.post_message(Chosen(self.current, entered=True))


class Agents(ScopeList):
    def __init__(self, feed: Feed) -> None:
        super().__init__(feed)
        self.current = TEAM
        self._threads: dict[str, list[Thread]] = {}

    def sync(self) -> None:
        state = self.feed.state
        self._threads = defaultdict(list)
        for thread in self.feed.active():
            self._threads[thread.agent].append(thread)
        names = state.agents.keys() | state.accounts.by_agent.keys() - {""}
        left = sorted(names - state.agents.keys())
        self.set_items([TEAM, *(Scope("agent", name) for name in (*state.agents, *left))])
        label(self, f"Agents {len(state.agents)}")

    def describe(self, item: Scope, line: int) -> tuple[Text, Text]:
        state = self.feed.state
        if item == TEAM:
            return Text("◆ Whole team"), self._spend(state.accounts.total)
        mark, word, style = "○", "idle" if item.name in state.agents else "left", "muted"
        if threads := self._threads.get(item.name):
            foremost = min(threads, key=lambda thread: (thread.awaits != "person", thread.activity == "waiting"))
            mark, word, style = activity_label(self.feed, foremost)
            word += f" ×{len(threads)}" * (len(threads) > 1 and self.size.width >= _WIDE)
        name = Text.assemble((f"{mark} ", style), (one_line(item.name), hue_of(item.name)))
        spend = self._spend(state.accounts.by_agent.get(item.name, Spend()))
        return name, Text.assemble((word * (self.size.width >= _MEDIUM), style), spend)

    def _spend(self, spend: Spend) -> Text:
        """Dollars, or tokens if the model has no price."""
        total = self.feed.state.accounts.total
        amount = count(spend.tokens) if total.tokens and not total.usd else dollars(spend.usd, total.usd)
        return Text(f"{amount:>{9 if self.size.width >= _WIDE else 7}}", "muted")


class Tasks(ScopeList):
    EMPTY = "No plan yet."
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("x,delete", "screen.cancel_task", "Cancel task"),
        Binding("u", "screen.undo", "Undo task"),
    ]

    def sync(self) -> None:
        tasks = sorted(self.feed.state.tasks.values(), key=lambda task: task.position)
        self.set_items([Scope("task", task.task.id) for task in tasks])
        label(self, f"Tasks {sum(task.status == 'done' for task in tasks)}/{len(tasks)}")

    def describe(self, item: Scope, line: int) -> tuple[Text, Text]:
        tasks = self.feed.state.tasks
        task = tasks[item.name]
        mark, style = TASK_MARKS[self.feed.status_of(task)]
        awaited = ", ".join(id for id in task.task.needs if tasks[id].status != "done") * (task.status == "pending")
        name = Text.assemble("  " * (len(task.position) - 1), (f"{mark} ", style), one_line(item.name))
        name.append(f" ← {one_line(awaited)}" * bool(awaited), "muted")
        return name, Text(one_line(task.task.agent, 12) * (self.size.width >= (_WIDE if awaited else _MEDIUM)), "muted")
