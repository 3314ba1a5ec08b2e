"""The tools of MCP servers as commands."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup
from mcp import MCPError, types

from crew.protocols.conversation import Tool
from crew.protocols.errors import CommandError, CrewError
from crew.protocols.ports import AgentContext
from crew.protocols.records import Result
from crew.protocols.secrets import Secrets
from crew.protocols.text import clip, suggest
from crew.roles.command import Command, Recovery
from crew.roles.schemas import allows_null
from crew.teamfile.commands import tool_name
from crew.teamfile.schema import McpSpec
from crew.tools.calling import describe
from crew.tools.mcp_connection import Connection
from crew.tools.mcp_results import read_result

_PROBE_SECONDS = 3
_LOST = (types.CONNECTION_CLOSED, types.INVALID_REQUEST)  # the second: an HTTP server has forgotten the session
_UNSURE = "The call may have had its effect, and was not repeated."


class Server:
    """An MCP server, which is restarted when a call finds it dead."""

    def __init__(self, name: str, seconds: float, connect: Callable[[], Connection], group: TaskGroup) -> None:
        self.name, self._seconds, self._connect, self._group = name, seconds, connect, group
        self._restarting = anyio.Lock()
        self._start()

    def _start(self) -> None:
        self.connection = self._connect()
        self._group.start_soon(self.connection.run)

    async def commands(self) -> list["McpCommand"]:
        await self.connection.settled.wait()
        if not self.connection.client:
            raise CrewError(f"The MCP server '{self.name}' could not start. {self.connection.failure}")
        commands: dict[str, McpCommand] = {}
        # Of two tools that would get one name, the one whose name needed no change keeps it.
        tools = self.connection.listing.tools
        for own in sorted(tools, key=lambda own: tool_name(self.name, own) != f"{self.name}__{own}"):
            name = tool_name(self.name, own, tagged=tool_name(self.name, own) in commands)
            commands[name] = McpCommand(name, replace(tools[own], name=name), self, own)
        return list(commands.values())

    async def _live(self) -> Connection:
        async with self._restarting:
            if self.connection.dead:
                self.connection.close()
                await self.connection.ended.wait()  # the old one may hold a port or a lock
                self._start()
            await self.connection.settled.wait()
            return self.connection

    async def call(self, tool: str, args: dict[str, Any]) -> Result:
        connection = await self._live()
        if not (client := connection.client):
            raise CommandError(f"The MCP server '{self.name}' could not start again. {connection.failure}")
        try:
            with anyio.move_on_after(self._seconds):
                return read_result(await client.call_tool(tool, args))
        except Exception as error:  # a server can make the SDK raise almost anything
            if not (connection.dead or (isinstance(error, MCPError) and error.code in _LOST)):
                raise CommandError(f"The MCP server '{self.name}' failed. {describe(error)}") from error
            connection.close()
            await connection.ended.wait()
            news = f"The MCP server '{self.name}' went away, and will be started again for the next call. {_UNSURE}"
            raise CommandError(f"{news}\n{connection.failure}".strip()) from error
        with anyio.move_on_after(_PROBE_SECONDS) as probe, suppress(Exception):  # the next call meets any other fault
            await client.list_tools()
        if probe.cancelled_caught:  # the whole server is stuck, not just this call
            connection.close()
        raise CommandError(f"{tool} timed out after {self._seconds:g} seconds. {_UNSURE}")


@dataclass(frozen=True)
class McpCommand:
    name: str
    tool: Tool
    server: Server
    own_name: str
    recovery: Recovery = "never"
    needs_team = True

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        """Drop a null that can only mean "not given". The server validates the rest."""
        required, properties = self.tool.parameters.get("required", ()), self.tool.parameters["properties"]
        return {
            name: value
            for name, value in args.items()
            if value is not None or name in required or allows_null(properties.get(name, {}))
        }

    async def run(self, ctx: AgentContext, args: dict[str, Any]) -> Result:
        async with ctx.workspace.watching():
            return await self.server.call(self.own_name, args)


@asynccontextmanager
async def serve(
    specs: Mapping[str, McpSpec], named: Collection[str], folder: Path, secrets: Secrets, notify: Callable[[str], None]
) -> AsyncIterator[list[Command]]:
    """Start the servers side by side. Each SERVER__TOOL among `named` must exist."""
    async with anyio.create_task_group() as group:
        servers = [
            Server(name, spec.timeout_seconds, partial(Connection, spec, folder, secrets), group)
            for name, spec in specs.items()
        ]
        try:
            commands: list[Command] = [command for server in servers for command in await server.commands()]
            for started in servers:
                if warnings := [*dict.fromkeys(started.connection.listing.warnings)]:
                    notify(clip(secrets.scrub(f"The MCP server '{started.name}': {' '.join(warnings)}"), 2000))
            offered = [command.name for command in commands]
            for name in sorted(set(named) - set(offered)):
                server, _, tool = name.partition("__")
                if tool and server in specs:
                    hint = f"{suggest(name, offered)} Fix the team file, and start a new run."
                    raise CrewError(f"The MCP server '{server}' has no tool '{tool}'. {hint}")
            yield commands
        finally:
            for started in servers:
                started.connection.close()
