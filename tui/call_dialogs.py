"""Dialogs about one model call: its request and reply, and forking from before it."""

from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

from anyio import to_thread
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input, Label

from crew.protocols.calls import ModelCall
from crew.protocols.errors import CrewError
from crew.protocols.text import one_line, printable
from crew.tui.dialogs import Dialog, LineInput, buttons
from crew.tui.pager import Pager
from crew.tui.painter import literal, paragraphs


class RequestDialog(Dialog[bool]):
    """Shows the text that `read` returns. Its result is whether the user wants to fork from the call."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f", "dismiss(True)"),
        Binding("q", "dismiss"),
        Binding("c", "copy"),
        Binding("n", "section(1)"),
        Binding("p", "section(-1)"),
    ]

    def __init__(self, call: ModelCall, read: Callable[[], str]) -> None:
        super().__init__()
        self._call, self._read, self._text = call, read, ""
        self._pager = Pager(lambda _: [Text("Reading the journal…", "muted")])

    def compose(self) -> ComposeResult:
        with self.frame(
            f"Call {self._call.n}", "n p next, previous part · End reply · c copies · f forks · Esc closes"
        ):
            yield self._pager

    @work
    async def on_mount(self) -> None:
        try:
            self._text = await to_thread.run_sync(self._read, abandon_on_cancel=True)
        except CrewError as error:
            self._text = str(error)
        self._pager.show(lambda width: _lines(self._text))

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(printable(self._text))
        self.notify("Copied.")

    def action_section(self, step: int) -> None:
        lines, top = self._pager.lines, self._pager.scroll_offset.y
        ahead = range(top + step, len(lines) if step > 0 else -1, step)
        end = len(lines) if step > 0 else 0
        self._pager.scroll_to(y=next((y for y in ahead if lines[y].style == "accent"), end), animate=False)


def _lines(text: str) -> Iterator[Text]:
    """`call_text` indents all that a model or a file wrote, so none of that can pass for a heading."""
    for line in text.split("\n"):
        if line.startswith("  "):
            yield from map(literal, paragraphs(line[2:]))
        else:
            yield literal(line, "accent" if line.startswith("──") else "primary")


class ForkChoices(NamedTuple):
    """Each may be empty, for the default."""

    note: str = ""
    model: str = ""
    workspace: str = ""


class ForkDialog(Dialog[ForkChoices]):
    AUTO_FOCUS = "Input"

    def __init__(self, call: ModelCall, choices: ForkChoices, problem: str) -> None:
        super().__init__()
        self._call, self._choices, self._problem = call, choices, problem

    def compose(self) -> ComposeResult:
        hints = (
            f"A message for {one_line(self._call.agent, 20) or 'the team'} (optional)",
            "Another name or entry (optional)",
            "As with -w; by default a new folder in ./crew-work",
        )
        with self.frame(f"Fork from before call {self._call.n}", "Enter forks · Tab goes on · Esc closes"):
            yield Label(
                "A new run goes on in the background from the conversations and files as they were then. "
                "It has the whole budget anew, and this run stays as it is."
            )
            if self._problem:
                yield Label(Content.styled(f"\n{one_line(self._problem, 400)}", "$error"))
            for name, value, hint in zip(ForkChoices._fields, self._choices, hints, strict=True):
                field = LineInput(value, placeholder=hint, compact=True, select_on_focus=False)
                yield Horizontal(Label(name.capitalize(), classes="name"), field, classes="field")
            yield buttons({"fork": "Fork"})

    def on_input_submitted(self) -> None:
        self.on_button_pressed()

    def on_button_pressed(self) -> None:
        self.dismiss(ForkChoices(*(field.value.strip() for field in self.query(Input))))
