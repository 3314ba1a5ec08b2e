"""Reads an MCP server's list of tools, so that an odd tool or page costs none of the others."""

import json
from typing import Any

import anyio
from mcp import Client, types
from mcp.client import MCPMessage, SendNext

from crew.protocols.conversation import Tool
from crew.protocols.text import clip, one_line
from crew.roles.schemas import MAX_DEPTH, plain_schema
from crew.tools.calling import describe

# In characters. Every request of an agent carries all of its tools.
MAX_DESCRIPTION = 4_000
MAX_SCHEMA = 20_000
_MAX_PAGES = 500
_PAGE_SECONDS = 10


class Listing:
    """A server's tools under their own names, ready to be offered, and what a person should know of them."""

    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        self.warnings: list[str] = []

    async def read(self, client: Client) -> None:
        """Raises only if the first page cannot be had."""
        page = await client.list_tools()
        self._add(page.tools)
        seen: set[str] = set()
        try:
            while (cursor := page.next_cursor) and cursor not in seen:
                seen.add(cursor)
                if len(seen) >= _MAX_PAGES:
                    self.warnings.append(f"Only the first {_MAX_PAGES} pages of its list of tools were read.")
                    return
                with anyio.fail_after(_PAGE_SECONDS):
                    page = await client.list_tools(cursor=cursor)
                self._add(page.tools)
        except Exception as error:  # noqa: BLE001 - a server can make the SDK raise almost anything
            self.warnings.append(f"Its list of tools broke off, so some may be missing ({describe(error)}).")

    async def repair(self, message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
        """Middleware that mends a page before the SDK, which refuses all of it for one faulty tool."""
        result = await send(message)
        if message.method != "tools/list" or not isinstance(listed := result.get("tools"), list):
            return result
        named = [tool for tool in listed if isinstance(tool, dict) and _string(tool.get("name"))]
        if len(named) < len(listed):
            self.warnings.append("A tool with no name is left out.")
        cursor = result.get("nextCursor")
        return result | {"tools": [*map(_repaired, named)], "nextCursor": None if cursor is None else str(cursor)}

    def _add(self, tools: list[types.Tool]) -> None:
        for tool in tools:
            name, description = one_line(tool.name), tool.description or ""
            if tool.name in self.tools:
                self.warnings.append(f"It lists '{name}' twice, and the first is used.")
            elif (schema := self._schema(name, tool.input_schema)) is not None:
                if len(description) > MAX_DESCRIPTION:
                    self.warnings.append(f"The description of '{name}' is cut to {MAX_DESCRIPTION:,} characters.")
                self.tools[tool.name] = Tool(tool.name, clip(description, MAX_DESCRIPTION), schema)

    def _schema(self, name: str, given: dict[str, Any]) -> dict[str, Any] | None:
        too_long = f"The schema of '{name}' is longer than {MAX_SCHEMA:,} characters, so"
        for depth in (MAX_DEPTH, 6, 4, 3, 2, 1):
            schema = plain_schema(given, keep_null=True, depth=depth)
            if len(json.dumps(schema, ensure_ascii=False)) <= MAX_SCHEMA:
                if depth < MAX_DEPTH:
                    self.warnings.append(f"{too_long} agents see only its outer levels.")
                return schema
        self.warnings.append(f"{too_long} the tool is left out.")
        return None


def _repaired(tool: dict[str, Any]) -> dict[str, Any]:
    """Only the fields that Crew uses, in the forms that the protocol demands."""
    given = tool.get("inputSchema")
    schema = {key: value for key, value in given.items() if key != "$schema"} if isinstance(given, dict) else {}
    properties, required = schema.pop("properties", None), schema.pop("required", None)
    if isinstance(properties, dict):
        schema["properties"] = {
            name: v if isinstance(v, dict) else {} for name, v in properties.items() if v is not False
        }
    if isinstance(required, list):
        schema["required"] = [name for name in required if isinstance(name, str)]
    description = _string(tool.get("description")) or _string(tool.get("title"))
    return {"name": tool["name"], "description": description, "inputSchema": schema | {"type": "object"}}


def _string(value: Any) -> str:
    return value if isinstance(value, str) else ""
