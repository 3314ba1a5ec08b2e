"""`crew mcp` and `crew acp`, which another program starts and speaks to on stdin and stdout."""

from collections.abc import Awaitable, Callable
from functools import partial

from crew.cli.console import tell
from crew.cli.options import TeamFile, TeamName


def mcp(file: TeamFile = None) -> None:
    """Offer the teams as tools to an MCP client, on stdio."""
    from crew.roles.extras import require_at_start
    from crew.service.stdio.wire import take_stdio

    require_at_start("mcp", "mcp")
    wire = take_stdio()
    from crew.cli.progress import Progress
    from crew.teamfile.load import load_file

    teams = load_file(file)
    for warning in teams.warnings:
        tell(warning)
    from crew.service.stdio.mcp.server import serve
    from crew.service.stdio.mcp.tools import Tools

    _until_the_end(partial(serve, wire, Tools(file, Progress, tell), teams.setups))


def acp(file: TeamFile = None, team: TeamName = None) -> None:
    """Put a team in an editor, over the Agent Client Protocol on stdio."""
    from crew.roles.extras import require_at_start
    from crew.service.stdio.wire import take_stdio

    require_at_start("acp", "acp")
    wire = take_stdio()
    from crew.teamfile.load import load_setup

    load_team = partial(load_setup, file, team)
    load_team()  # refuses a bad file or name now
    from crew.service.stdio.acp.server import TeamAgent, serve

    _until_the_end(partial(serve, wire, TeamAgent(load_team, tell)))


def _until_the_end(serve: Callable[[], Awaitable[None]]) -> None:
    import anyio

    from crew.cli.foreground import until_signalled

    anyio.run(until_signalled, serve)
