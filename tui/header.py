"""The run's name, state and goal, and the meters of its budget."""

from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

from crew.protocols.text import one_line
from crew.tui.feed import Feed
from crew.tui.formatting import clock, count, dollars
from crew.tui.painter import painter_of
from crew.tui.theme import TASK_MARKS


class Title(Widget):
    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed

    def render_line(self, y: int) -> Strip:
        state = self._feed.state
        status: str = state.status
        if self._feed.running:
            status = "stopping" if state.stop_asked else "paused" if state.paused else status
        mark, style = TASK_MARKS.get(status, ("‖" if status == "paused" else "■", "warn"))
        name = Text.assemble(("crew ", "accent"), one_line(self._feed.folder.id, 24), style="bold")
        text = Text.assemble(name, (f"  {mark} {status}  ", style), (one_line(state.started.goal, 300), "muted"))
        return painter_of(self.app).line(text, self.size.width).apply_style(self.rich_style)


class Meters(Widget):
    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed

    def render_line(self, y: int) -> Strip:
        spent, budget, seconds = self._feed.state.accounts.total, self._feed.state.budget, self._feed.seconds
        about = "≤" * bool(spent.unconfirmed_usd)
        meters = [
            (f"{about}{dollars(spent.usd)}", f"/${budget.usd:g}", spent.usd, budget.usd),
            (count(spent.tokens), f"/{count(budget.tokens)} tokens", spent.tokens, budget.tokens),
            (clock(seconds), f"/{clock(budget.minutes * 60)}", seconds, budget.minutes * 60),
        ]
        length = max((self.size.width - sum(len(used + limit) for used, limit, *_ in meters) - 9) // 3, 0)
        text = Text("   ").join(
            Text.assemble(now, (f"{limit} ", "muted"), _bar(used / total if total else 0, length))
            for now, limit, used, total in meters
        )
        return painter_of(self.app).line(text, self.size.width).apply_style(self.rich_style)

    async def on_click(self) -> None:
        await self.run_action("screen.budget")


def _bar(share: float, length: int) -> Text:
    filled = min(max(round(share * length), share > 0), length)
    style = "bad" if share >= 0.9 else "warn" if share >= 0.75 else "primary"
    return Text.assemble(("━" * filled, style), ("━" * (length - filled), "faint"))
