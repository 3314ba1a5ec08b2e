"""Crew as a child process of an MCP client or an editor, which speaks to it on stdin and stdout."""
