"""The commands that a team file adds: Python functions, MCP tools, media and skills. Each is imported only if used."""

import importlib
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from anyio.to_thread import run_sync

from crew.protocols.errors import CrewError
from crew.protocols.records import Agent
from crew.roles.callables import name_of
from crew.roles.catalog import ROLES, has_usual_commands
from crew.roles.command import Command
from crew.roles.commands.web_client.pages import LIBRARIES
from crew.roles.extras import missing_extra, require_at_start
from crew.roles.user_commands import MEDIA, RESERVED
from crew.teamfile.environment import Environment
from crew.teamfile.schema import McpSpec
from crew.teamfile.setup import X_KEYS, Setup, beside

_SKILL_FOLDERS = (".agents/skills", ".claude/skills")


def preflight(setup: Setup, environment: Environment) -> list[str]:
    """Warnings about what the team's commands lack. Raises `CrewError` for what would make the run pointless."""
    granted, variables = setup.granted(), environment.variables
    _functions(setup)
    _check_hooks(setup)
    _granted_servers(setup, variables)
    if "post_tweet" in granted:
        require_at_start("x", "oauthlib")
        if missing := [name for name in X_KEYS if not variables.get(name, "").strip()]:
            raise CrewError(f"post_tweet needs the keys of an X app that may write. Set {', '.join(missing)}.")
    if granted & {"generate_image", "transcribe_audio"}:
        from crew.tools.media_models import ImageModel, TranscriptionModel

        if "generate_image" in granted:
            ImageModel(setup, variables)
        if "transcribe_audio" in granted:
            TranscriptionModel(setup, variables)
    unused = [
        f"No agent has the tool '{name}'. Add it to an agent's `commands`."
        for name in map(name_of, setup.program.tools)
        if name not in granted
    ]
    return [*unused, *require_extras(setup.agents(), setup.team.web.search_url)]


@asynccontextmanager
async def open_tools(
    setup: Setup,
    environment: Environment,
    workspace: Path,
    run_folder: Path,
    notify: Callable[[str], None],
) -> AsyncIterator[list[Command]]:
    """The team's own commands. Its MCP servers run for as long as the block does, and `notify` hears of odd tools."""
    granted = setup.granted()
    commands = _functions(setup)
    if granted.intersection(MEDIA):
        commands += await run_sync(_media, setup, environment, run_folder)
    usual = [folder for name in _SKILL_FOLDERS if os.path.lexists(folder := workspace / name)]
    if folders := [*usual, *map(Path, setup.team.skills)]:
        from crew.tools.skills.command import skill_commands

        notices: list[str] = []  # `notify` belongs to the event loop
        commands += await run_sync(skill_commands, folders, setup, environment, workspace, notices.append)
        for notice in notices:
            notify(notice)
    async with AsyncExitStack() as stack:
        for folder in {Path(file).parent for file in setup.team.tools}:
            from crew.tools.neighbours import importable

            # Or a module that an agent wrote could be imported, and so run outside the sandbox.
            if not folder.resolve().is_relative_to(workspace):
                stack.enter_context(importable(folder))
        if specs := _granted_servers(setup, environment.variables):
            await run_sync(importlib.import_module, "mcp")  # too slow for the event loop
            from crew.tools.mcp_servers import serve

            named = granted.union(setup.team.approve)
            commands += await stack.enter_async_context(serve(specs, named, setup.folder, environment.secrets, notify))
        yield commands


def _functions(setup: Setup) -> list[Command]:
    names = {name for name in setup.granted() if "__" not in name} - {*RESERVED, *setup.team.mcp}
    if not (names or setup.team.tools):
        return []
    from crew.tools.team_code import function_commands

    return [*function_commands(setup, names)]


def _check_hooks(setup: Setup) -> None:
    if setup.team.tools or setup.program.hooks:
        from crew.tools.team_code import team_hooks

        team_hooks(setup)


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


def _granted_servers(setup: Setup, variables: Mapping[str, str]) -> dict[str, McpSpec]:
    """The servers that some agent can use, with variables expanded and programs found."""
    granted = {name.partition("__")[0] for name in setup.granted()}
    servers = {name: setup.server(name, variables) for name in setup.team.mcp if name in granted}
    if servers:
        require_at_start("mcp", "mcp_types")  # the module came with version 2
    for name, spec in servers.items():
        if not spec.url:
            folder = beside(spec.cwd, setup.folder)
            if not os.path.isdir(folder):  # noqa: PTH112 - pathlib raises for a name that is too long
                raise CrewError(f"{setup.server_label(name)} cannot start: there is no folder {folder}. Fix its `cwd`.")
            spec.command, spec.cwd = _program(setup.server_label(name), spec, folder), str(folder)
    return servers


def _program(label: str, spec: McpSpec, folder: Path) -> str:
    """Find a server's program on the PATH, or else in Crew's own Python environment, which need not be activated."""
    path = os.pathsep.join([spec.env.get("PATH", os.environ.get("PATH", "")), str(Path(sys.executable).parent)])
    if found := shutil.which(str(beside(spec.command, folder)) if "/" in spec.command else spec.command, path=path):
        return str(Path(found).absolute())
    hint = "Put its arguments under `args`." if " " in spec.command else "Install it, or give its full path."
    raise CrewError(f"{label} cannot start: there is no program '{spec.command}' to run. {hint}")


def require_extras(agents: Iterable[Agent], search_url: str = "") -> list[str]:
    """A command that the team file names must work. One that only came with a role gives a warning."""
    needs = {"browse": LIBRARIES, "web_search": () if search_url else ("ddgs",)}
    warnings = []
    for agent in agents:
        faults = {
            name: fault for name in needs if name in agent.commands and (fault := missing_extra("web", *needs[name]))
        }
        if not faults:
            continue
        message = f"'{agent.name}' cannot use {' or '.join(faults)}. {faults.popitem()[1]}"
        if agent.role not in ROLES or not has_usual_commands(agent):
            raise CrewError(message)
        warnings.append(message)
    return warnings
