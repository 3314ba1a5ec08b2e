"""`crew inspect`: where a run's money and time went, and what one call asked and got."""

import json
from contextlib import closing
from typing import Annotated

from typer import Option, echo

from crew.cli.options import Json, LatestRun, flag


def inspect(
    run: LatestRun = None,
    call: Annotated[int | None, Option(metavar="N", help="Show this call's request and reply.")] = None,
    every: Annotated[bool, flag("--all", "List every call, agent and task, however many there are.")] = False,
    as_json: Json = False,
) -> None:
    """Show where a run's money and time went, or one call as the model saw it."""
    from crew.memory.journal.runs import find_run

    folder = find_run(run)
    if call is not None:
        from crew.runtime.inspection.request import call_text, seen_call

        seen = seen_call(folder, call)
        echo(json.dumps(seen.as_json()) if as_json else call_text(seen))
        return

    from crew.cli.call_tables import costs_json, costs_text
    from crew.memory.journal.runs import STATUS_EVENTS
    from crew.protocols.calls import fold_calls

    live = folder.state(only=STATUS_EVENTS).status == "running"
    with closing(folder.journal()) as journal:
        state, calls = fold_calls(journal.read())
    if not live:
        state.mark_dead()
        calls.abandon()
    echo(json.dumps(costs_json(folder.id, calls)) if as_json else costs_text(folder.id, state, calls, every))
