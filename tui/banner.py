"""The line above the input that shows what needs the user: a question, a stopped run or an error."""

from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.tui.painter import painter_of


class Banner(Widget):
    _text = _key = _action = ""

    def sync(self, state: State, resuming: bool, error: str) -> None:
        self._text, self._key, self._action = (f"✗ {error}", "", "") if error else _notice(state, resuming)
        self.display = bool(self._text)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        line = painter_of(self.app).line(
            Text(one_line(self._text, 300)), self.size.width, Text(f"  {self._key}", "bold")
        )
        return line.apply_style(self.rich_style)

    async def on_click(self) -> None:
        if self._action:
            await self.run_action(f"screen.{self._action}")


def _notice(state: State, resuming: bool) -> tuple[str, str, str]:
    """The banner's text, its key hint, and the action that a click runs."""
    if resuming:
        return "● Resuming…", "", ""
    if asked := next(iter(state.questions.values()), None):
        wants, verb = ("needs approval", "reviews") if asked.kind == "approval" else ("asks", "answers")
        count = f"(1 of {len(state.questions)}) " * (len(state.questions) > 1)
        return f"? {count}{asked.agent} {wants}: {asked.text[:1000]}", f"Ctrl+G {verb}", "answer"
    if state.status == "stopped":
        keys = "Ctrl+L budget · " * ("Resume with a higher" in state.reason) + "Ctrl+R resumes"
        return f"■ {state.reason}", keys, "resume"
    if state.status != "running" and state.mail.unread_from_person():
        return "◌ The run ended before your message came.", "Ctrl+R resumes", "resume"
    if state.status == "running" and state.paused:
        return "‖ Paused. Calls and commands in flight will finish.", "Ctrl+R resumes", "resume"
    return "", "", ""
