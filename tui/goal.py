"""The screen that asks for a goal, before there is a run."""

from collections.abc import Mapping
from typing import ClassVar

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid, Vertical
from textual.content import Content
from textual.widgets import Label, TextArea

from crew.protocols.text import one_line, printable
from crew.tui.painter import label
from crew.tui.theme import apply_themes


class GoalInput(TextArea):
    async def _on_key(self, event: events.Key) -> None:
        """Not bindings, because a binding could run before letters that were typed just ahead of it."""
        if event.key in ("ctrl+j", "shift+enter"):
            self.insert("\n")
        elif event.key != "enter":
            return
        elif goal := self.text.strip():
            self.app.exit(goal)
        event.stop().prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        event.text = printable(event.text.replace("\r\n", "\n").replace("\r", "\n"))


class GoalApp(App[str]):
    """Shows `facts` about the run to come. Its result is the goal, or None if the user leaves."""

    TITLE = "Crew"
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = "GoalInput"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c,ctrl+q", "quit", priority=True)]

    def __init__(self, facts: Mapping[str, str]) -> None:
        super().__init__()
        self._facts = facts
        apply_themes(self)

    def compose(self) -> ComposeResult:
        rows = [(Label(name, classes="name"), Label(Content(one_line(it, 200)))) for name, it in self._facts.items()]
        facts = Grid(*(cell for row in rows for cell in row), id="facts")
        goal = GoalInput(placeholder="What should the team achieve?", highlight_cursor_line=False)
        label(facts, "A new run")
        label(goal, "Goal", "Enter starts · Ctrl+J new line · Esc leaves")
        yield Vertical(facts, goal, id="new-run")
