"""`crew mcp`: the teams as tools of an MCP server."""
