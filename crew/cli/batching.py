"""`crew batch`."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from crew.cli import collector
from crew.cli.console import INTERRUPTED, STOPPED, tell
from crew.cli.options import Json, ModelName, TeamFile, TeamName, flag
from crew.protocols.text import one_line

if TYPE_CHECKING:
    from crew.learning.batch.engine import Batch, Ended

_SECONDS_BETWEEN_LINES = 5
_MOST_ROWS_NAMED = 10


def batch(
    rows: Annotated[Path, Argument(help="A CSV, TSV, Excel or JSON Lines file. Its columns fill the {placeholders}.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where the results go: a .jsonl or .csv file.")],
    goal: Annotated[str | None, Argument(help="Each row's goal. By default, the team's own goal.")] = None,
    file: TeamFile = None,
    team: TeamName = None,
    model: ModelName = None,
    id: Annotated[str | None, Option("--id", metavar="NAME", help="A name, by which the batch is resumed.")] = None,
    concurrency: Annotated[int | None, Option(help="Rows at once. By default 8, or 1 on an embedded model.")] = None,
    usd: Annotated[float | None, Option(help="The budget in dollars, for all rows and tries together.")] = None,
    usd_each: Annotated[float | None, Option(help="The most that one row may cost.")] = None,
    retry_failed: Annotated[bool, flag("--retry-failed", "Start the rows that failed afresh.")] = False,
    as_json: Json = False,
) -> None:
    """Run a team once for each row of a file."""
    import anyio

    from crew.cli.foreground import until_signalled
    from crew.cli.terminal import redirected
    from crew.learning.batch.engine import Options, open_batch
    from crew.learning.batch.reading import read_rows
    from crew.learning.batch.results import check_target, write_results
    from crew.learning.run_group import fingerprint
    from crew.protocols.result import spend_of
    from crew.teamfile.load import load_setup

    name = f"batch-{fingerprint(str(rows.resolve()), str(out.resolve()))}" if id is None else id
    options = Options(name, concurrency, usd, usd_each, retry_failed)
    setup = load_setup(file, team).override(model=model)
    check_target(out, rows)
    with open_batch(setup, read_rows(rows, tell), goal, options, tell) as job:
        tell(f"Batch {name}: {job.progress}")
        if job.counts["done"]:
            tell("The finished rows are from an earlier try, and are kept. To start again, give a new --id.")
        collector.end_loading(10_000)  # each row leaves its run as garbage
        try:
            with redirected(1, to=2) if as_json else nullcontext(), _progress(job) as ended:
                interrupted = anyio.run(until_signalled, partial(job.run, ended))
        finally:
            write_results(job.sheet, out)
    counts = job.counts
    tell("\n".join(_closing_lines(job, out)))
    if as_json:
        echo(json.dumps({**counts, "spend": asdict(spend_of(job.group.spending.total))}))
    if counts["stopped"]:
        raise Exit(INTERRUPTED if interrupted else STOPPED)
    raise Exit(1 if counts["failed"] else 0)


@contextmanager
def _progress(job: "Batch") -> Iterator["Ended"]:
    """The counts and the cost, as a bar on a terminal and else as a line now and then. Names the first bad rows."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    from crew.memory.journal.batches import Try

    on_terminal, named, last_line = sys.stderr.isatty(), 0, time.monotonic()
    total = sum(job.counts.values())

    def ended(number: int, each: Try, _: object) -> None:
        nonlocal named, last_line
        if each.status != "done" and not job.halted and (named := named + 1) <= _MOST_ROWS_NAMED:
            tell(f"Row {number} {each.status} ({each.run}): {one_line(each.reason, 300)}")
        bar.update(task, completed=total - job.counts["stopped"], description=job.progress)
        if not on_terminal and time.monotonic() > last_line + _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            tell(job.progress)

    columns = BarColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not on_terminal, redirect_stdout=False) as bar:
        task = bar.add_task(job.progress, total=total, completed=total - job.counts["stopped"])
        yield ended


def _closing_lines(job: "Batch", out: Path) -> Iterator[str]:
    if job.halted:
        yield f"No more rows were started. {job.halted}"
    yield f"{job.progress} The results are in {out}."
    if job.counts["stopped"]:
        yield "The same command goes on from here, and pays for no finished row."
    if job.counts["failed"]:
        yield "To try the failed rows again, add --retry-failed."
