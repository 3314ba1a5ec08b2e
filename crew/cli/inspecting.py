"""`crew runs`, `show`, `watch`, `log` and `audit`."""

import gc
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from crew.cli.console import can_show_tui
from crew.cli.options import Json, LatestRun, flag
from crew.protocols.errors import CrewError
from crew.protocols.text import one_line, printable, suggest

if TYPE_CHECKING:
    from crew.memory.journal.runs import RunFolder


def runs(
    delete: Annotated[list[str] | None, Option(metavar="RUN", help="Delete this run's or batch's record.")] = None,
    delete_older_than: Annotated[
        float | None, Option(metavar="DAYS", min=0, help="Delete the records of runs idle for longer than this.")
    ] = None,
    batch: Annotated[str | None, Option(metavar="NAME", help="List the runs of this batch's rows.")] = None,
) -> None:
    """List the runs and batches, or delete old ones. Workspaces are never deleted."""
    from crew.memory.journal.batches import all_batches
    from crew.memory.journal.runs import all_runs

    if delete or delete_older_than is not None:
        _delete_runs(delete or [], delete_older_than)
        return
    if batch is not None:
        _list_rows(batch)
        return
    batches = all_batches()
    if found := all_runs():
        _list_runs(found)
    elif not batches:
        echo("There are no runs yet. Start one with `crew run`.", err=True)
    for each in batches:
        try:
            count, usd = each.totals()
            echo(f"Batch {each.id}{' (live)' * each.live}: {count:,} runs, ${usd:.4f}: crew runs --batch {each.id}")
        except CrewError as error:
            echo(f"Batch {each.id}: {error}")


def _list_rows(id: str) -> None:
    from crew.memory.journal.batches import all_batches
    from crew.memory.journal.runs import RunFolder

    batches = {batch.id: batch for batch in all_batches()}
    if id not in batches:
        raise CrewError(f"There is no batch '{one_line(id)}'. {suggest(id, batches) if batches else ''}".strip())
    tries = list(batches[id].tries())
    width = max([3, *(len(each.run) for each in tries)])
    echo(f"{'RUN':<{width}}  {'STATUS':<7}  {'USD':>8}  SUMMARY")
    for each in tries:
        live = each.status == "stopped" and RunFolder(batches[id].path / "runs" / each.run).live
        status = "running" if live else each.status
        _echo_row(f"{each.run:<{width}}  {status:<7}  {each.spent.usd:8.4f}  ", each.summary or each.reason)


def _list_runs(found: list["RunFolder"]) -> None:
    from crew.memory.journal.runs import SPENDING_EVENTS

    width = max(3, *(len(run.id) for run in found))
    echo(f"{'RUN':<{width}}  {'STARTED':<16}  {'STATUS':<7}  {'USD':>8}  GOAL")
    for run in found:
        try:
            state = run.state(only=SPENDING_EVENTS)
        except CrewError as error:
            echo(f"{run.id:<{width}}  {error}")
            continue
        started = time.strftime("%Y-%m-%d %H:%M", time.localtime(state.started.time))
        usd = state.accounts.total.usd
        _echo_row(f"{run.id:<{width}}  {started}  {state.status:<7}  {usd:8.4f}  ", state.started.goal)


def _echo_row(columns: str, text: str) -> None:
    """The text is cut to fit the terminal, if there is one."""
    room = shutil.get_terminal_size((sys.maxsize, 0)).columns - len(columns)
    echo(columns + one_line(text, min(max(room, 12), 60)))


def _delete_runs(ids: list[str], idle_days: float | None) -> None:
    from crew.memory.journal.batches import all_batches
    from crew.memory.journal.runs import all_runs, delete_runs, find_run, new_run

    # A run that has the same name as a batch goes first.
    batches = [batch for batch in all_batches() if batch.id in ids and not new_run(batch.id).journal_path.exists()]
    chosen = [find_run(id) for id in ids if id not in {batch.id for batch in batches}]
    if idle_days is not None:
        before = time.time() - idle_days * 86400
        chosen += [run for run in all_runs() if run.touched < before and not run.live]
        batches += [batch for batch in all_batches() if batch.touched < before and not batch.live]
    delete_runs(dict.fromkeys(chosen))
    for batch in set(batches):
        batch.delete()
    also = f" and {len(set(batches))} batch(es)" if batches else ""
    echo(f"Deleted {len(set(chosen))} run(s){also}.", err=True)


def show(run: LatestRun = None, as_json: Json = False) -> None:
    """Show a run's status, tasks, changes and spend."""
    from crew.cli.summary import print_json, summarise
    from crew.memory.journal.runs import find_run

    state = find_run(run).state()
    if as_json:
        print_json(state)
    else:
        echo(summarise(state))


def report(run: LatestRun = None) -> None:
    """Print Markdown for a pull request: the goal, the changes, the checks, the warnings and the cost."""
    from crew.cli.report import markdown
    from crew.launch.recovery import recovered_state
    from crew.memory.journal.runs import find_run

    folder = find_run(run)
    live = folder.live
    with recovered_state(folder) as state:
        if not live:
            state.mark_dead()
        echo(markdown(state))


def watch(run: LatestRun = None, owned: Annotated[bool, Option("--owned", hidden=True)] = False) -> None:
    """Watch a live or past run, and message its agents."""
    from crew.memory.journal.runs import find_run

    folder = find_run(run)
    if not can_show_tui():
        raise CrewError(f"`crew watch` needs a terminal. For plain lines: crew log {folder.id} --follow")
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # where Textual draws
    gc.disable()  # all that loads now is kept, so collecting would only slow the start
    from crew.cli.tui_host import run_tui

    run_tui(folder, owned)
    if not owned and folder.live:
        echo(f"Run {folder.id} goes on. To stop it: crew stop {folder.id}")


def log(
    run: LatestRun = None,
    as_json: Json = False,
    follow: Annotated[bool, flag("--follow", "Keep printing until the run's process ends.")] = False,
) -> None:
    """Print what happened in a run, one event per line."""
    import msgspec

    from crew.cli.progress import Progress
    from crew.memory.journal.follow import follow_blocking
    from crew.memory.journal.runs import find_run
    from crew.protocols.state import State

    state, progress = State(), Progress(lambda text: echo(printable(text)))
    for seq, event in follow_blocking(find_run(run), wait=follow):
        if as_json:
            echo(json.dumps({"seq": seq, **msgspec.to_builtins(event)}))
        else:
            state.apply(event)
            progress(event, state)


def audit(traces: Annotated[Path, Argument(help="JSON Lines, each with an id, a goal and steps.")]) -> None:
    """Run the loop guard on recorded traces."""
    from crew.cli.audit import audit

    for row in audit(traces):
        echo(json.dumps(row))
