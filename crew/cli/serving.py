"""`crew serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from crew.cli.console import tell
from crew.cli.options import Engine, Scheduler, TeamFile


def serve(
    file: TeamFile = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port; 0 takes a free one.")] = 8000,
    workspaces: Annotated[Path, Option(help="Each run works in a new folder in this one.")] = Path("crew-work"),
    max_runs: Annotated[int, Option(min=1, help="Runs that execute at once.")] = 16,
    max_queued: Annotated[int, Option(min=0, help="Runs that may wait for their turn.")] = 100,
    engine: Engine = None,
    scheduler: Scheduler = None,
    slack: Annotated[
        list[str] | None, Option(metavar="ID", help="Take goals in Slack from this user, or from all in this channel.")
    ] = None,
) -> None:
    """Take goals over HTTP and from Slack. Clients need the token in $CREW_TOKEN."""
    import anyio

    from crew.cluster import choose_engine
    from crew.roles.extras import require_at_start
    from crew.teamfile.load import load_file

    require_at_start("serve", "fastapi", "uvicorn")
    if slack:
        require_at_start("slack", "slack_bolt")
    from crew.service import server
    from crew.service.service import Settings

    teams = load_file(file)
    for warning in teams.warnings:
        tell(warning)
    settings = Settings(workspaces.expanduser().resolve(), max_runs, max_queued, choose_engine(engine, scheduler))
    anyio.run(server.serve, teams.setups, (host, port), settings, slack or (), tell)
