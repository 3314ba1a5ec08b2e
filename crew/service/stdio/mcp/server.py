"""Serves the tools on the wire, until the client goes away."""

from collections.abc import Awaitable, Callable, Sequence
from importlib import metadata
from typing import cast

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from crew.protocols.errors import CommandError, CrewError, first_cause
from crew.protocols.text import one_line, suggest
from crew.roles.command import Signature
from crew.service.stdio.mcp.team_call import Request
from crew.service.stdio.mcp.tools import Invocation, Tools
from crew.service.stdio.wire import Wire
from crew.teamfile.setup import Setup

Reply = types.CallToolResult | types.InputRequiredResult


def make_server(tools: Tools, teams: Sequence[Setup]) -> Server:
    offered: list[Callable[..., Awaitable[Reply]]] = [tools.run_team, tools.show_run, tools.say, tools.stop_run]
    by_name = {function.__name__: (function, Signature(function, skip=1)) for function in offered}
    roster = "; ".join(f"{team.name} ({', '.join(agent.name for agent in team.agents())})" for team in teams)
    listed = [
        types.Tool(
            name=name,
            description=signature.tool.description + f" The teams and their agents: {roster}." * (name == "run_team"),
            input_schema=signature.tool.parameters,
            annotations=types.ToolAnnotations(read_only_hint=name == "show_run"),
        )
        for name, (_, signature) in by_name.items()
    ]

    async def list_tools(request: Request, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(request: Request, params: types.CallToolRequestParams) -> Reply:
        if params.name not in by_name:
            unknown = f"There is no tool '{one_line(params.name)}'. {suggest(params.name, by_name)}"
            raise MCPError(types.INVALID_PARAMS, unknown)
        function, signature = by_name[params.name]
        try:
            return await function(Invocation(request, params), **signature.check(params.arguments or {}))
        except Exception as error:
            if not isinstance(cause := first_cause(error), CrewError | CommandError):
                raise
            return types.CallToolResult(content=[types.TextContent(text=str(cause))], is_error=True)

    return Server("crew", version=metadata.version("crew-teams"), on_list_tools=list_tools, on_call_tool=call_tool)


async def serve(wire: Wire, tools: Tools, teams: Sequence[Setup]) -> None:
    server = make_server(tools, teams)
    lines = (line.decode(errors="replace") async for line in wire.reader())
    incoming = cast(anyio.AsyncFile[str], lines)  # the SDK only iterates over it
    outgoing = await anyio.open_file(wire.outgoing, "w", encoding="utf-8")
    try:
        async with stdio_server(incoming, outgoing) as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())
    except* ConnectionError:
        pass  # the client has gone
    finally:
        await tools.close()
