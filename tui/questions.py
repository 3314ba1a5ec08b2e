"""Dialogs for answering an agent's question and for approving its command."""

from collections.abc import Iterator
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Button, Input

from crew.protocols.events import Asked
from crew.tui.dialogs import Dialog, LineInput, buttons
from crew.tui.pager import Pager
from crew.tui.painter import fold, literal

# Characters that have no width, or look like a space.
_INVISIBLE = r"((?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])"


def exact_lines(text: str, width: int) -> Iterator[Text]:
    """The text with its invisible characters spelled out, so that the user sees exactly what they approve."""
    import regex

    for line in text.split("\n"):
        shown = Text()
        for index, piece in enumerate(regex.split(_INVISIBLE, line)):
            shown.append(*((f"<U+{ord(piece):04X}>", "found") if index % 2 else (piece, "")))
        shown.highlight_regex(r'^ *"\w+":', "json.key")
        yield from fold(shown, width)


class Question(Dialog[str]):
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "read(-1)"),
        Binding("down", "read(1)"),
        Binding("pageup", "read(-10)"),
        Binding("pagedown", "read(10)"),
    ]

    def __init__(self, asked: Asked) -> None:
        super().__init__()
        self.asked = asked

    def on_mount(self) -> None:
        self.screen_layout_refresh_signal.subscribe(self, lambda _: self._update_scroll_hint())
        self.watch(self.query_one(Pager), "scroll_y", self._update_scroll_hint)

    def _update_scroll_hint(self) -> None:
        pager = self.query_one(Pager)
        below = len(pager.lines) - pager.size.height - pager.scroll_offset.y
        hint = f"↓ {below:,} more lines · " * (below > 0) + "Esc leaves it for later"
        self.query_one(".dialog").border_subtitle = hint

    def compose(self) -> ComposeResult:
        with self.frame(f"{self.asked.agent} asks"):
            yield Pager(lambda _: [literal(self.asked.text)])
            yield LineInput(placeholder="Your answer", compact=True)
            yield buttons({"send": "Answer"})

    def action_read(self, lines: int) -> None:
        self.query_one(Pager).scroll_relative(y=lines, animate=False)

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        if submitted.value.strip():
            self.submit("send")

    def on_button_pressed(self, pressed: Button.Pressed) -> None:
        self.submit(pressed.button.id)

    def submit(self, button: str | None) -> None:
        if text := self.query_one(Input).value.strip():
            self.dismiss(text)


class Approval(Question):
    """Only the Approve button or Ctrl+Y approves. Typed text, even `yes`, is the reason for a refusal."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+y", "approve")]

    def compose(self) -> ComposeResult:
        with self.frame(f"{self.asked.agent} needs your approval"):
            yield Pager(lambda width: exact_lines(self.asked.text, width))
            yield LineInput(placeholder="To refuse, give a reason and press Enter", compact=True)
            yield buttons({"refuse": "Refuse", "approve": "Approve (Ctrl+Y)"})

    def action_approve(self) -> None:
        self.submit("approve")

    def submit(self, button: str | None) -> None:
        self.dismiss("yes" if button == "approve" else f"No. {self.query_one(Input).value}".strip())
