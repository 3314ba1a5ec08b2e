"""The dialog for rating a run or a task."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Button, Input, Label

from crew.protocols.records import Task
from crew.protocols.text import one_line
from crew.tui.dialogs import Dialog, buttons
from crew.tui.questions import LineInput


class Verdict(NamedTuple):
    good: bool
    note: str


class RatingDialog(Dialog[Verdict]):
    AUTO_FOCUS = "Input"

    def __init__(self, task: Task | None, note: str) -> None:
        super().__init__()
        self._subject = f"the task {one_line(task.id, 40)}" if task else "the run"
        self._learner, self._note = one_line(task.agent, 40) if task else "the whole team", note

    def compose(self) -> ComposeResult:
        with self.frame(f"Rate {self._subject}", "Tab goes on · Esc closes"):
            yield Label(Content(f"A note becomes a lesson for {self._learner}, from now on.\n"))
            yield LineInput(self._note, placeholder="What to keep doing, or do otherwise (optional)", compact=True)
            yield buttons({"good": "Good", "bad": "Bad"})

    def on_input_submitted(self) -> None:
        self.focus_next()

    def on_button_pressed(self, pressed: Button.Pressed) -> None:
        self.dismiss(Verdict(pressed.button.id == "good", self.query_one(Input).value.strip()))
