"""Modal dialogs. They open only on request, so they never catch a key that was meant for something else."""

import math
from collections.abc import Mapping
from typing import ClassVar, TypeVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.events import Paste
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Label

from crew.protocols.records import Budget, Task
from crew.protocols.state import State
from crew.protocols.text import one_line, printable
from crew.tui.formatting import dollars

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Close"),
        Binding("left", "app.focus_previous"),
        Binding("right", "app.focus_next"),
    ]

    def frame(self, title: str, hint: str = "Esc closes") -> Vertical:
        frame = Vertical(classes="dialog")
        frame.border_title, frame.border_subtitle = Content(one_line(title)), hint
        return frame


def buttons(labels: Mapping[str, str]) -> Horizontal:
    return Horizontal(*(Button(label, id=id, compact=True) for id, label in labels.items()), classes="buttons")


class LineInput(Input):
    def _on_paste(self, event: Paste) -> None:
        """Textual would keep only the first line."""
        event.text = " ".join(printable(event.text.replace("\r", "\n")).splitlines())


class Choice(Dialog[str]):
    """A question with buttons. Its result is the id of the one that was pressed."""

    HINT = "Esc closes"

    def __init__(self, title: str, text: str, labels: Mapping[str, str]) -> None:
        super().__init__()
        self._heading, self._text, self._labels = title, text, labels

    def compose(self) -> ComposeResult:
        with self.frame(self._heading, self.HINT):
            yield Label(Content(self._text))
            yield buttons(self._labels)

    def on_button_pressed(self, pressed: Button.Pressed) -> None:
        self.dismiss(pressed.button.id)


class Confirmation(Choice):
    HINT = "y confirms · n or Esc goes back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y,Y", "dismiss('confirm')"), Binding("n,N", "dismiss")]

    def __init__(self, title: str, text: str, label: str) -> None:
        super().__init__(title, text, {"back": "Go back", "confirm": label})


class BudgetDialog(Dialog[Budget]):
    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state

    def compose(self) -> ComposeResult:
        budget, spent = self._state.budget, self._state.accounts.total
        fields = {
            "usd": ("Dollars", f"{budget.usd:.10g}", dollars(spent.usd)),
            "tokens": ("Tokens", str(budget.tokens), f"{spent.budget_tokens:,}"),
            "minutes": ("Minutes", f"{budget.minutes:.10g}", f"{self._state.seconds() / 60:.1f}"),
        }
        with self.frame("Budget"):
            yield Label("Totals for the whole run, with what is spent.", id="note")
            for id, (name, value, used) in fields.items():
                field = Input(value, id=id, compact=True, max_length=18)
                yield Horizontal(Label(name, classes="name"), field, Label(f"{used} spent"), classes="field")
            yield buttons({"set": "Set the budget"})

    def on_input_submitted(self) -> None:
        self.on_button_pressed()

    def on_button_pressed(self) -> None:
        usd, tokens, minutes = (_number(field.value) for field in self.query(Input))
        if usd >= 0 and 1 <= tokens < 1e18 and 0 < minutes < 1e18:
            self.dismiss(replace(self._state.budget, usd=usd, tokens=int(tokens), minutes=minutes))
        else:
            problem = "Write plain numbers, such as 2.5. Only dollars may be 0."
            self.query_one("#note", Label).update(Content.styled(problem, "$error"))


def _number(text: str) -> float:
    """A finite number, or else NaN, which fails every comparison. Commas are ambiguous, and so are refused."""
    try:
        number = float(text.strip().removeprefix("$"))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


class RatingDialog(Dialog[tuple[bool, str]]):
    """Its result is whether the work was good, and the note."""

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
        self.dismiss((pressed.button.id == "good", self.query_one(Input).value.strip()))
