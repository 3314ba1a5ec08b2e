"""Batches: one unattended run for each of many rows, for `crew batch` and `team.map`."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from anyio.to_thread import run_sync

from crew.launch.readiness import Say
from crew.learning.batch.engine import Batch, NoRows, Options, open_batch
from crew.learning.batch.rows import rows_of
from crew.learning.batch.sheet import Line
from crew.memory.journal.batches import Try
from crew.memory.journal.runs import new_run
from crew.protocols.errors import CrewError
from crew.protocols.result import Result, result_of, spend_of
from crew.teamfile.setup import Setup

_log = logging.getLogger("crew")


async def map_rows(
    setup: Setup,
    rows: Iterable[object],
    goal: str | None,
    *,
    id: str | None = None,
    concurrency: int | None = None,
    usd: float | None = None,
    usd_each: float | None = None,
    say: Say = _log.warning,
) -> list[Result]:
    """A result for each row, in order. With the same `id`, it goes on where it stopped. Progress is logged as INFO."""
    options = Options(f"map-{new_run(None).id}" if id is None else id, concurrency, usd, usd_each)
    given = list(rows_of(rows))  # here, since a database's cursor may be bound to this thread
    results: dict[int, Result | None] = {}

    def ended(number: int, each: Try, result: Result | None) -> None:
        results[number] = result
        _log.info("Row %d is %s. %s", number, each.status, batch.progress)

    with suppress(NoRows), ExitStack() as stack:
        batch = await run_sync(stack.enter_context, open_batch(setup, given, goal, options, say))
        await batch.run(ended)
        if batch.halted:
            say(f"No more rows were started. {batch.halted} To go on, call `map` again with id='{options.id}'.")
        return await run_sync(
            lambda: [results.get(line.number) or _earlier(batch, line) for line in batch.sheet.lines()]
        )
    return []


def _earlier(batch: Batch, line: Line) -> Result:
    """The result of a row that did not run this time: from its journal, or else from what the index has of it."""
    each = line.latest or Try("", line.key, 0)
    with suppress(CrewError):
        if line.latest and (state := batch.group.stored(each.run)):
            return result_of(state)
    reason = line.reason if line.latest else f"{line.reason} {batch.halted}".strip()
    return Result(each.run, each.status, reason, each.summary, "", spend_of(each.spent), [], [], output=each.output)
