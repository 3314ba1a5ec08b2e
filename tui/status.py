"""The one-line widgets: the run's title, the meters of its budget, and the banner of what needs the user."""

from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.tui.feed import Feed
from crew.tui.formatting import clock, count, dollars
from crew.tui.painter import painter_of
from crew.tui.theme import TASK_MARKS


class StatusLine(Widget):
    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed

    def draw(self, text: Text, right: Text | None = None) -> Strip:
        return painter_of(self.app).line(text, self.size.width, right).apply_style(self.rich_style)


class Title(StatusLine):
    def render_line(self, y: int) -> Strip:
        state = self._feed.state
        status: str = state.status
        if self._feed.running:
            status = "stopping" if state.stop_asked else "paused" if state.paused else status
        mark, style = TASK_MARKS.get(status, ("‖" if status == "paused" else "■", "warn"))
        status += ", undone" * bool(state.undone)
        name = Text.assemble(("crew ", "accent"), one_line(self._feed.folder.id, 24), style="bold")
        origin = f"fork of {one_line(self._feed.forked_from, 24)} · " * bool(self._feed.forked_from)
        about = origin + one_line(state.started.goal, 300)
        text = Text.assemble(name, (f"  {mark} {status}  ", style), (about, "muted"))
        return self.draw(text)


class Meters(StatusLine):
    def render_line(self, y: int) -> Strip:
        spent, budget, seconds = self._feed.state.accounts.total, self._feed.state.budget, self._feed.seconds
        about = "≤" * bool(spent.unconfirmed_usd)
        meters = [
            (f"{about}{dollars(spent.usd)}", f"/${budget.usd:g}", spent.usd, budget.usd),
            (count(spent.budget_tokens), f"/{count(budget.tokens)} tokens", spent.budget_tokens, budget.tokens),
            (clock(seconds), f"/{clock(budget.minutes * 60)}", seconds, budget.minutes * 60),
        ]
        length = max((self.size.width - sum(len(used + limit) for used, limit, *_ in meters) - 9) // 3, 0)
        text = Text("   ").join(
            Text.assemble(now, (f"{limit} ", "muted"), _bar(used / total if total else 0, length))
            for now, limit, used, total in meters
        )
        return self.draw(text)

    async def on_click(self) -> None:
        await self.run_action("screen.budget")


def _bar(share: float, length: int) -> Text:
    filled = min(max(round(share * length), share > 0), length)
    style = "bad" if share >= 0.9 else "warn" if share >= 0.75 else "primary"
    return Text.assemble(("━" * filled, style), ("━" * (length - filled), "faint"))


class Banner(StatusLine):
    _text = _key = _action = ""

    def sync(self, busy: str, error: str) -> None:
        self._text, self._key, self._action = (f"✗ {error}", "", "") if error else _notice(self._feed.state, busy)
        self.display = bool(self._text)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        return self.draw(Text(one_line(self._text, 300)), Text(f"  {self._key}", "bold"))

    async def on_click(self) -> None:
        if self._action:
            await self.run_action(f"screen.{self._action}")


def _notice(state: State, busy: str) -> tuple[str, str, str]:
    """The banner's text, its key hint, and the action that a click runs."""
    if busy:
        return f"● {busy}", "", ""
    if asked := next(iter(state.questions.values()), None):
        wants, verb = ("needs approval", "reviews") if asked.kind == "approval" else ("asks", "answers")
        place = f"(1 of {len(state.questions)}) " * (len(state.questions) > 1)
        return f"? {place}{asked.agent} {wants}: {asked.text[:1000]}", f"Ctrl+G {verb}", "answer"
    if state.status == "stopped":
        keys = "Ctrl+L budget · " * bool(state.limit) + "Ctrl+R resumes"
        return f"■ {state.reason}", keys, "resume"
    if state.status != "running" and state.mail.unread_from_person():
        return "◌ The run ended before your message came.", "Ctrl+R resumes", "resume"
    if state.status == "running" and state.paused:
        return "‖ Paused. Calls and commands in flight will finish.", "Ctrl+R resumes", "resume"
    if state.status != "running" and state.warnings and not state.undone:
        first, *rest = state.warnings.values()
        return f"▲ {first}", f"and {len(rest)} more" if rest else "", ""
    return "", "", ""
