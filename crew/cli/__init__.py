"""The `crew` command. Each subcommand imports what it needs when it runs, so that the small ones start quickly."""

import copy
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from crew.cli import (
    batching,
    calls,
    changes,
    collector,
    forking,
    inspecting,
    lessons,
    measuring,
    notes,
    running,
    serving,
    stdio_servers,
    steering,
    teams,
    trying,
)
from crew.cli.console import STOPPED, tell
from crew.cli.options import flag
from crew.protocols.errors import CrewError, first_cause
from crew.roles.printing import reserve_stdout

app = typer.Typer(
    help="Run a team of LLM agents on a goal.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Run": (running.run, running.resume, forking.fork, batching.batch, inspecting.watch, trying.try_, trying.demo),
    "Serve": (serving.serve, stdio_servers.mcp, stdio_servers.acp),
    "Steer": (steering.say, steering.answer, steering.stop),
    "Look": (
        inspecting.runs,
        inspecting.show,
        inspecting.log,
        calls.inspect,
        changes.diff,
        inspecting.report,
        changes.undo,
        inspecting.audit,
    ),
    "Learn": (lessons.rate, measuring.eval_, measuring.improve, lessons.export),
    "Set up": (teams.init, teams.validate, teams.schema, teams.import_, teams.doctor),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)
app.add_typer(lessons.app, name="lessons", rich_help_panel="Learn")
app.add_typer(notes.app, name="memory", rich_help_panel="Set up")


@app.callback(invoke_without_command=True)
def _before_any_command(version: Annotated[bool, flag("--version", "Show the version.")] = False) -> None:
    if version:
        from importlib import metadata

        typer.echo(f"crew {metadata.version('crew-teams')}")
        raise typer.Exit


def _app_for(name: str) -> typer.Typer:
    """The app with only this subcommand, if it is one: Typer builds the options of all before it runs any."""
    narrow = copy.copy(app)
    if named := [command for command in app.registered_commands if command.name == name]:
        narrow.registered_commands, narrow.registered_groups = named, []
    return narrow


def main() -> None:
    if (name := "".join(sys.argv[1:2])) in ("run", "resume", "fork", "batch"):
        collector.begin_loading()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    reserve_stdout()
    try:
        _app_for(name)()
    except CrewError as error:
        tell(str(error))
        sys.exit(2)
    except Exception as error:
        if os.environ.get("CREW_DEBUG"):
            raise
        cause = first_cause(error)
        advice = "A run that it stopped can be resumed. To report it, set CREW_DEBUG=1 for the details."
        tell(f"Crew met a fault of its own: {type(cause).__name__}: {cause}\n{advice}")
        sys.exit(STOPPED)
