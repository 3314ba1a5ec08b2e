"""What MCP servers and posting need of this machine, found without loading their libraries."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from crew.protocols.errors import CrewError
from crew.roles.extras import require_at_start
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
    """After the PATH comes Crew's own environment, which need not be activated."""
    path = os.pathsep.join([spec.env.get("PATH", os.environ.get("PATH", "")), str(Path(sys.executable).parent)])
    if found := shutil.which(str(beside(spec.command, folder)) if "/" in spec.command else spec.command, path=path):
        return str(Path(found).absolute())
    way_out = "Put its arguments under `args`." if " " in spec.command else "Install it, or give its full path."
    raise CrewError(f"The MCP server '{name}' cannot start: there is no program '{spec.command}' to run. {way_out}")


def require_x(variables: Mapping[str, str]) -> None:
    require_at_start("x", "oauthlib")
    if missing := [name for name in X_KEYS if not variables.get(name, "").strip()]:
        raise CrewError(f"post_tweet needs the keys of an X app that may write. Set {', '.join(missing)}.")
