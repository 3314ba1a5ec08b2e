"""Checks what the web commands, MCP servers and `post_tweet` need, without importing their libraries."""

import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from crew.protocols.errors import CrewError
from crew.protocols.records import Agent
from crew.roles.catalog import ROLES
from crew.roles.commands.web_client.pages import LIBRARIES
from crew.roles.extras import missing_extra, require_at_start
from crew.teamfile.schema import McpSpec
from crew.teamfile.setup import X_KEYS, Setup, beside


def granted_servers(setup: Setup, variables: Mapping[str, str]) -> dict[str, McpSpec]:
    """The servers that some agent can use, with variables expanded and programs found."""
    granted = {name.partition("__")[0] for name in setup.granted()}
    servers = {name: setup.server(name, variables) for name in setup.team.mcp if name in granted}
    if servers:
        require_at_start("mcp", "mcp_types")  # the module came with version 2
    for name, spec in servers.items():
        if not spec.url:
            spec.command = _program(name, spec, setup.folder)
    return servers


def _program(name: str, spec: McpSpec, folder: Path) -> str:
    """Find a server's program on the PATH, or else in Crew's own Python environment, which need not be activated."""
    path = os.pathsep.join([spec.env.get("PATH", os.environ.get("PATH", "")), str(Path(sys.executable).parent)])
    if found := shutil.which(str(beside(spec.command, folder)) if "/" in spec.command else spec.command, path=path):
        return str(Path(found).absolute())
    hint = "Put its arguments under `args`." if " " in spec.command else "Install it, or give its full path."
    raise CrewError(f"The MCP server '{name}' cannot start: there is no program '{spec.command}' to run. {hint}")


def require_x(variables: Mapping[str, str]) -> None:
    require_at_start("x", "oauthlib")
    if missing := [name for name in X_KEYS if not variables.get(name, "").strip()]:
        raise CrewError(f"post_tweet needs the keys of an X app that may write. Set {', '.join(missing)}.")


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
        if agent.role not in ROLES or agent.commands != ROLES[agent.role].commands:
            raise CrewError(message)
        warnings.append(message)
    return warnings
