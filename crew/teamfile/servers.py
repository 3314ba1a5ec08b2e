"""Checks a team's MCP servers, whether the team file lists them or names a `.mcp.json` that does."""

import re
from pathlib import Path

from crew.protocols.errors import CrewError
from crew.protocols.text import one_line, plain_name
from crew.teamfile.document import Document, Where
from crew.teamfile.mcp_json import is_disabled, project_folder, read_servers, server_spec
from crew.teamfile.models import check_url, refuse_secrets
from crew.teamfile.reader import Reader
from crew.teamfile.schema import McpSpec
from crew.teamfile.setup import Setup, locate
from crew.teamfile.variables import map_text, with_defaults


def check_server(name: str, server: McpSpec, folder: Path, where: Where, reader: Reader) -> None:
    server.command, server.url = server.command.strip(), server.url.strip()
    if "/" in server.command and not server.cwd:
        server.command = locate(server.command, folder)
    if "__" in f"{name}_" or not re.fullmatch(r"[\w-]{1,40}", name, re.ASCII):
        reader.fault(where, f"Name the MCP server '{name}' with up to 40 letters, digits, - and inner single _.")
    needs = {"args": "command", "env": "command", "cwd": "command", "headers": "url", "transport": "url"}
    for key, needed in needs.items():
        if getattr(server, key) and not getattr(server, needed):
            reader.fault((*where, key), f"'{key}' is only for an MCP server with a '{needed}'.")
    if bool(server.command) == bool(server.url):
        reader.fault(where, f"The MCP server '{name}' needs either 'command' or 'url', and not both.")
    check_url(server.url, (*where, "url"), reader)
    refuse_secrets(server, where, reader)


def take_servers(setup: Setup, file: Path, where: Where, reader: Reader) -> dict[str, str] | None:
    """Give the team those servers of the file that it names. A fault in any other is only a warning.

    Returns each server's name in Crew by its name in the file, or None if the file cannot be read.
    """
    setup.mcp_file = file
    try:
        servers = read_servers(file)
    except CrewError as error:
        reader.fault(where, str(error))
        return None
    words = [word for text in (*setup.granted(), *setup.team.approve) for word in text.split(",")]
    named = {plain_name(word).partition("__")[0] for word in words}
    names = {own: re.sub(r"[^A-Za-z0-9-]+", "_", own)[:40].strip("_") for own in servers}
    for own, name in names.items():
        place = f"{file}, server '{one_line(own, 60)}':"
        try:
            spec, fault = _checked(name, servers[own], file), ""
        except CrewError as error:
            spec, fault = McpSpec(), str(error)
        if named.isdisjoint(map(plain_name, (own, name))):
            if not is_disabled(servers[own]):
                reader.document.warnings.append((where, f"{place} No agent has it among its 'commands'. {fault}"))
            continue
        if name in setup.team.mcp:
            fault = f"Another server is called '{name}' in Crew too. Rename one."
        if fault:
            reader.fault(where, f"{place} {fault}")
        setup.team.mcp[name] = spec
    return names


def _checked(name: str, settings: object, file: Path) -> McpSpec:
    spec, reader = server_spec(settings, project_folder(file)), Reader(Document(file))
    # Checked as it is with no variable set, since a default may be a secret too.
    bare = McpSpec.model_validate(map_text(spec.model_dump(), lambda text: with_defaults(text, {}, keep_empty=True)))
    check_server(name, bare, file.parent, (), reader)
    if reader.document.faults:
        raise CrewError(" ".join(dict.fromkeys(text for _, text in reader.document.faults)))
    return spec
