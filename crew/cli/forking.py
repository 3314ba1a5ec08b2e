"""`crew fork`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from crew.cli.console import tell
from crew.cli.options import Json, ModelName, NoTui, RunId, Unattended
from crew.cli.running import Minutes, Tokens, Usd


def fork(
    run: RunId,
    call: Annotated[int, Option(metavar="N", help="Go back to just before this call. `crew inspect` lists them.")],
    id: Annotated[str | None, Option("--id", metavar="RUN", help="A name for the new run.")] = None,
    workspace: Annotated[
        Path | None, Option("--workspace", "-w", help="A new or empty folder to work in. By default ./crew-work/RUN.")
    ] = None,
    model: ModelName = None,
    say: Annotated[str | None, Option(metavar="TEXT", help="A message for the agent that made the call.")] = None,
    usd: Usd = None,
    tokens: Tokens = None,
    minutes: Minutes = None,
    unattended: Unattended = False,
    no_tui: NoTui = False,
    json: Json = False,
) -> None:
    """Start a new run from the conversations and files that a run had just before one of its model calls."""
    from crew.cli import demo
    from crew.cli.foreground import run_in_foreground
    from crew.launch import launcher
    from crew.launch.forks.fork import fork
    from crew.memory.journal.runs import RunFolder, find_run

    def resume(folder: RunFolder) -> launcher.Launch | None:
        return demo.resume(folder, lambda: launcher.resume(folder, tell, usd, tokens, minutes, model=model))

    launch = fork(find_run(run), call, resume, tell, id, workspace, say)
    tell(f"Run {launch.folder.id} goes on from before call {call} of {run}, in {launch.root}.")
    run_in_foreground(launch, json, no_tui, unattended)
