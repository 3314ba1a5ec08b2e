"""The Calls view: where the money and the time went, and a list of the model calls to look at or fork from."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from anyio import to_thread
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.message import Message

from crew.protocols.calls import ModelCall
from crew.protocols.errors import CrewError
from crew.protocols.records import Cost
from crew.protocols.text import one_line
from crew.tui.costs import CostReader, Costs
from crew.tui.feed import Feed
from crew.tui.formatting import count
from crew.tui.pager import Pager
from crew.tui.painter import label, literal
from crew.tui.rows import Rows
from crew.tui.theme import hue_of

_REST_SECONDS = 0.5  # between two readings of a live run
_MOST_TOTALS = 50  # rows for each of agents, tasks and models
_AMOUNTS = f"{'IN':>7}{'CACHED':>8}{'OUT':>6}{'USD':>9}{'SECS':>7}"
_ORDERS: dict[str, Callable[[ModelCall], tuple[float, ...]]] = {
    "in order": lambda call: (call.n,),
    "costliest first": lambda call: (call.copied, -call.cost.usd, -call.cost.tokens),
    "slowest first": lambda call: (call.copied, -call.seconds),
}


class CallList(Rows[int]):
    EMPTY = "No model call yet."
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "enter", "Request"),
        Binding("f", "screen.fork", "Fork"),
        Binding("s", "sort", "Sort"),
    ]

    @dataclass
    class Opened(Message):
        call: ModelCall

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[int, ModelCall] = {}
        self._orders = list(_ORDERS)

    @property
    def selected(self) -> ModelCall | None:
        return self._calls.get(self.current or 0)

    def show(self, calls: dict[int, ModelCall]) -> None:
        self._calls = calls
        self.set_items([call.n for call in sorted(calls.values(), key=_ORDERS[self._orders[0]])])
        if self.current not in calls:
            self.action_jump(0)
        self.on_resize()

    def on_resize(self) -> None:
        """The columns' names are the border's title, so that they stay in view."""
        columns = self._columns("N", Text("AGENT"), "TASK", Text("RESULT"))
        width = max(self.scrollable_content_region.width - len(_AMOUNTS) - 2, 0)
        label(self, f"{_cell(columns, width)}{_AMOUNTS}"[1:], f"{len(self.items):,} {self._orders[0]}")

    def describe(self, item: int, line: int) -> tuple[Text, Text]:
        call = self._calls[item]
        agent = Text(one_line(call.agent), hue_of(call.agent))
        left = self._columns(str(item), agent, one_line(call.task), _result(call))
        amounts = Text(_amounts(call.cost, call.seconds, call.estimated), "muted" if call.copied else "")
        return left, Text(f"{'…':>{len(_AMOUNTS)}}", "muted") if call.status == "running" else amounts

    def _columns(self, number: str, agent: Text, task: str, result: Text) -> Text:
        digits = max(len(str(next(reversed(self._calls), 0))), 2)
        name = min(max((self.size.width - len(_AMOUNTS) - digits) // 4, 6), 20)
        cells = [Text(number.rjust(digits), "muted"), _cell(agent, name), _cell(Text(task), name), result]
        return Text(" ").join(cells)

    def action_sort(self) -> None:
        self._orders.append(self._orders.pop(0))
        self.current = None
        self.show(self._calls)

    def action_enter(self) -> None:
        if call := self.selected:
            self.post_message(self.Opened(call))


class CallsView(Container):
    def __init__(self, feed: Feed) -> None:
        super().__init__(id="calls")
        self.list, self._totals = CallList(), Pager()
        self._feed, self._reader = feed, CostReader(feed.folder)
        self._stale = self._reading = False

    def compose(self) -> ComposeResult:
        yield self.list
        yield self._totals

    def sync(self) -> None:
        self._stale = True
        if not self._reading:
            self._reading = True
            self._read()

    @work
    async def _read(self) -> None:
        while self._stale:
            self._stale = False
            try:
                self._show(await to_thread.run_sync(self._reader.read, self._feed.running, abandon_on_cancel=True))
            except CrewError as error:
                self._warn(str(error))
            await asyncio.sleep(_REST_SECONDS)
        self._reading = False

    def _show(self, costs: Costs) -> None:
        self.list.show(costs.calls)
        whole = costs.whole
        label(self._totals, f"{whole.calls:,} call(s), ${whole.cost.usd:.4f}, {whole.seconds:,.1f} s in calls")
        self._totals.show(lambda width: _totals(costs, width))

    def _warn(self, text: str) -> None:
        self._totals.show(lambda _: [literal(text, "warn")])


def _totals(costs: Costs, width: int) -> Iterator[Text]:
    room = max(width - len(_AMOUNTS) - 7, 4)
    for group, totals in costs.groups.items():
        if totals:
            yield from [Text()] * (group != "agent")
            yield Text(f"{group.upper():{room}}{'CALLS':>6}{_AMOUNTS}", "accent")
        for name, each in list(totals.items())[:_MOST_TOTALS]:
            who = Text(one_line(name) or "(none)", hue_of(name) if group == "agent" else "")
            yield Text.assemble(_cell(who, room), f"{each.calls:>6,}{_amounts(each.cost, each.seconds)}")
        if len(totals) > _MOST_TOTALS:
            yield Text(f"and {len(totals) - _MOST_TOTALS:,} more, which `crew inspect --all` lists", "muted")
    if costs.forked_from:
        yield Text()
        yield Text(f"Calls marked ↳ are not counted: run {one_line(costs.forked_from)} paid for them.", "muted")
    if any(call.estimated for call in costs.calls.values()):
        yield Text("~ No usage was reported, so the call counts at what was reserved.", "muted")


def _result(call: ModelCall) -> Text:
    mark = "↳ " * call.copied
    if call.status != "ok":
        return Text(mark + call.status, "primary" if call.status == "running" else "bad")
    names = ", ".join(each.name for each in getattr(call.answer, "calls", ())) or "text"
    return Text(mark + (one_line(names) if call.purpose == "step" else call.purpose), "muted" if call.copied else "")


def _amounts(cost: Cost, seconds: float, estimated: bool = False) -> str:
    tokens = f"{count(cost.input_tokens):>7}{count(cost.cached_tokens):>8}{count(cost.output_tokens):>6}"
    return f"{tokens}{'~' * estimated + f'{cost.usd:.4f}':>9}{seconds:>7.{1 if seconds < 1000 else 0}f}"


def _cell(text: Text, width: int) -> Text:
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return text
