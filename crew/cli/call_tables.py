"""A run's calls and their totals, as JSON and as tables for 80 columns."""

import textwrap
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from rich.cells import cell_len, set_cell_size

from crew.protocols.calls import Calls, ModelCall, Total, total, totals_by
from crew.protocols.records import Cost
from crew.protocols.state import State
from crew.protocols.text import one_line

_WIDTH = 80
_MOST_CALLS = 40  # of more, only the costliest and the slowest are listed
_TOP = 10
_AMOUNTS = ["IN", "CACHED", "OUT", "USD", "SECS"]
_GROUPS = ("agent", "task", "model")


def costs_json(run: str, calls: Calls) -> dict[str, Any]:
    own, origin = calls.sent(), calls.forked
    groups = {
        f"by_{group}": {name: each.as_json() for name, each in totals_by(own, attrgetter(group)).items()}
        for group in _GROUPS
    }
    copied = [call.as_json() for call in calls.sent(copied=True)]
    return {
        "run": run,
        "calls": [call.as_json() for call in own],
        "total": total(own).as_json(),
        **groups,
        "forked_from": origin and {"run": origin.run, "call": origin.call, "calls": copied},
    }


def costs_text(run: str, state: State, calls: Calls, every: bool) -> str:
    own = calls.sent()
    whole = total(own)
    lines = _wrap(
        f"Run {run} ({state.status}): {whole.calls:,} call(s), ${whole.cost.usd:.4f}, "
        f"{whole.seconds:,.1f} s in calls, {state.seconds():,.1f} s on the clock"
    )
    if origin := calls.forked:
        copied = total(calls.sent(copied=True))
        lines += _wrap(
            f"It is a fork of {origin.run}, which paid for the {copied.calls:,} call(s) before call {origin.call} "
            f"(${copied.cost.usd:.4f}). They are left out here; --call shows them."
        )
    if not own:
        return "\n".join(lines)
    for group in _GROUPS:
        if len(totals := totals_by(own, attrgetter(group))) > 1 or group != "model":
            lines += ["", *_totals(group, totals, len(totals) if every else _TOP)]
    if every or len(own) <= _MOST_CALLS:
        lines += ["", *_calls(own)]
    else:
        costliest = sorted(own, key=lambda call: (-call.cost.usd, -call.cost.tokens))
        slowest = sorted(own, key=lambda call: -call.seconds)
        lines += ["", "The costliest calls:", *_calls(costliest[:_TOP])]
        lines += ["", "The slowest calls:", *_calls(slowest[:_TOP]), "", f"For all {len(own):,}, add --all."]
    lines.append("")
    if estimated := sum(call.estimated for call in own):
        lines += _wrap(f"~ No usage was reported for {estimated:,} call(s), which count at what was reserved.")
    return "\n".join([*lines, f"For a request and its reply: crew inspect {run} --call N"])


def _totals(group: str, totals: dict[str, Total], most: int) -> Iterator[str]:
    rows = [
        [name or "(none)", f"{each.calls:,}", *_amounts(each.cost, each.seconds)]
        for name, each in list(totals.items())[:most]
    ]
    yield from _table([[group.upper(), "CALLS", *_AMOUNTS], *rows], text=(0,))
    if rest := list(totals.values())[most:]:
        yield f"and {len(rest):,} more, ${sum(each.cost.usd for each in rest):.4f} together (--all lists them)"


def _calls(calls: list[ModelCall]) -> Iterator[str]:
    rows = [
        [str(call.n), call.agent, call.task, _outcome(call), *_amounts(call.cost, call.seconds, call.estimated)]
        for call in calls
    ]
    return _table([["N", "AGENT", "TASK", "RESULT", *_AMOUNTS], *rows], text=(1, 2, 3))


def _outcome(call: ModelCall) -> str:
    if call.status != "ok":
        return call.status
    if call.purpose != "step":
        return call.purpose
    return ", ".join(each.name for each in getattr(call.answer, "calls", ())) or "text"


def _amounts(cost: Cost, seconds: float, estimated: bool = False) -> list[str]:
    tokens = (f"{count:,}" for count in (cost.input_tokens, cost.cached_tokens, cost.output_tokens))
    return [*tokens, f"{'~' * estimated}{cost.usd:.4f}", f"{seconds:,.1f}"]


def _table(rows: list[list[str]], text: tuple[int, ...]) -> Iterator[str]:
    """Columns of numbers are shown whole. Those of `text` give way, the widest first."""
    rows = [[one_line(cell, _WIDTH) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - _WIDTH):
        widths[max(text, key=widths.__getitem__)] -= 1
    for row in rows:
        cells = enumerate(zip(row, widths, strict=True))
        yield "  ".join(_fit(cell, width) if index in text else cell.rjust(width) for index, (cell, width) in cells)


def _fit(cell: str, width: int) -> str:
    return set_cell_size(cell, width) if cell_len(cell) <= width else set_cell_size(cell, width - 1) + "…"


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH)
