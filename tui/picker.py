"""The dialog for opening another run."""

import time
from functools import cache

from rich.text import Text
from textual.app import ComposeResult

from crew.memory.journal.runs import STATUS_EVENTS, RunFolder, all_runs
from crew.protocols.errors import CrewError
from crew.protocols.text import one_line
from crew.tui.dialogs import Dialog
from crew.tui.rows import Rows
from crew.tui.theme import TASK_MARKS


class Runs(Rows[RunFolder]):
    LINES = 2

    def __init__(self, current: RunFolder) -> None:
        super().__init__()
        self.current = current
        self._described = cache(_describe)

    def on_mount(self) -> None:
        self.set_items(all_runs())
        self.call_after_refresh(self.point_at, self.current)

    def describe(self, item: RunFolder, line: int) -> tuple[Text, Text]:
        return self._described(item)[line]

    def action_enter(self) -> None:
        self.screen.dismiss(self.current)


class Picker(Dialog[RunFolder]):
    def __init__(self, current: RunFolder) -> None:
        super().__init__()
        self._current = current

    def compose(self) -> ComposeResult:
        with self.frame("Runs", "Enter opens · Esc closes"):
            yield Runs(self._current)


def _describe(run: RunFolder) -> list[tuple[Text, Text]]:
    try:
        state = run.state(only=STATUS_EVENTS)
    except CrewError as error:
        return [(Text(f"✗ {one_line(run.id)}", "bad"), Text()), (Text(f"  {one_line(str(error))}", "muted"), Text())]
    mark, style = TASK_MARKS[state.status]
    name = Text.assemble((f"{mark} ", style), (one_line(run.id), "bold"), (f" {one_line(state.started.team)}", "muted"))
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(state.started.time))
    return [(name, Text(state.status, style)), (Text(f"  {one_line(state.started.goal, 200)}"), Text(started, "muted"))]
