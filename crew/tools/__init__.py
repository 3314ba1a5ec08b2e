"""The commands that a team file adds: Python functions, MCP tools and media. Each kind is imported only if used."""

import importlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from anyio.to_thread import run_sync

from crew.roles.catalog import NAMEABLE
from crew.roles.command import Command
from crew.roles.user_commands import MEDIA
from crew.teamfile.environment import Environment
from crew.teamfile.setup import Setup
from crew.tools.requirements import granted_servers, require_extras, require_x


def preflight(setup: Setup, environment: Environment) -> list[str]:
    """Warnings about what the team's commands lack. Raises `CrewError` for what would make the run pointless."""
    granted, variables = setup.granted(), environment.variables
    _functions(setup)
    granted_servers(setup, variables)
    if "post_tweet" in granted:
        require_x(variables)
    if granted & {"generate_image", "transcribe_audio"}:
        from crew.tools.media_models import ImageModel, TranscriptionModel

        if "generate_image" in granted:
            ImageModel(setup, variables)
        if "transcribe_audio" in granted:
            TranscriptionModel(setup, variables)
    return require_extras(setup.agents(), setup.team.web.search_url)


@asynccontextmanager
async def open_tools(
    setup: Setup, environment: Environment, workspace: Path, run_folder: Path
) -> AsyncIterator[list[Command]]:
    """The team's own commands. Its MCP servers run for as long as the block does."""
    granted = setup.granted()
    commands = _functions(setup)
    if granted.intersection(MEDIA):
        commands += await run_sync(_media, setup, environment, run_folder)
    async with AsyncExitStack() as stack:
        for folder in {Path(file).parent for file in setup.team.tools}:
            from crew.tools.tool_files import importable

            # Or a module that an agent wrote could be imported, and so run outside the sandbox.
            if not folder.resolve().is_relative_to(workspace):
                stack.enter_context(importable(folder))
        if specs := granted_servers(setup, environment.variables):
            await run_sync(importlib.import_module, "mcp")  # too slow for the event loop
            from crew.tools.mcp_servers import serve

            named = granted.union(setup.team.approve)
            commands += await stack.enter_async_context(serve(specs, named, setup.folder, environment.secrets))
        yield commands


def _functions(setup: Setup) -> list[Command]:
    names = {name for name in setup.granted() if "__" not in name} - {*NAMEABLE, *MEDIA, *setup.team.mcp}
    if not (names or setup.team.tools):
        return []
    from crew.tools.tool_files import function_commands

    return [*function_commands(setup.team.tools, names)]


def _media(setup: Setup, environment: Environment, run_folder: Path) -> list[Command]:
    granted = setup.granted()
    commands: list[Command] = []
    if granted & {"generate_image", "transcribe_audio"}:
        from crew.tools.media import media_commands

        commands += media_commands(setup, environment.variables)
    if "post_tweet" in granted:
        from crew.tools.x_posts import post_command

        commands.append(post_command(environment, run_folder))
    return commands
