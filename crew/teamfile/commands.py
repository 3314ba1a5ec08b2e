"""The commands that a team can name: built-in ones, the user's functions and the tools of its MCP servers."""

import ast
import hashlib
import re
from pathlib import Path

from crew.protocols.text import plain_name, suggest
from crew.roles.catalog import IN_REVIEWS, NAMEABLE
from crew.roles.user_commands import MEDIA, program_functions
from crew.teamfile.document import Where
from crew.teamfile.models import check_url, refuse_secrets
from crew.teamfile.reader import Reader
from crew.teamfile.schema import McpSpec
from crew.teamfile.setup import Setup, beside, locate


class Commands:
    """Checks a team's `tools` and `mcp`, and makes their paths absolute."""

    def __init__(self, setup: Setup, folder: Path, where: Where, reader: Reader) -> None:
        team, self._reader = setup.team, reader
        self._names = {name: name for name in (*NAMEABLE, *MEDIA)}
        self._servers = {plain_name(name): name for name in team.mcp}
        self._complete = True
        paths = [str(beside(path, folder)) for path in team.tools]
        team.tools = list(dict.fromkeys(paths))
        for path in team.tools:
            self._add_file(Path(path), (*where, "tools", paths.index(path)))
        for name, server in team.mcp.items():
            self._add_server(name, server, folder, (*where, "mcp", name))
        self._names = {plain_name(name): name for name in (*IN_REVIEWS, *program_functions())} | self._names

    def resolve(self, names: list[str], where: Where) -> list[str]:
        """The commands' exact names. One item may hold several, separated by commas."""
        words = [(index, word) for index, text in enumerate(names) for word in text.split(",") if word.strip()]
        return list(dict.fromkeys(name for index, word in words if (name := self._find(word, (*where, index)))))

    def _find(self, word: str, where: Where) -> str | None:
        name = plain_name(word)
        server, _, tool = word.strip().partition("__")
        if name in self._names:
            return self._names[name]
        if tool and plain_name(server) in self._servers:
            return tool_name(self._servers[plain_name(server)], tool)
        if self._complete:
            valid = [*self._names.values(), *(f"{server}__{tool}" for server in self._servers.values() if tool)]
            self._reader.fault(where, f"Unknown command '{word.strip()}'. {suggest(name, valid)}")
        return None

    def _add(self, name: str, where: Where) -> None:
        if plain_name(name) in self._names:
            self._reader.fault(where, f"There is already a command named '{name}'. Rename this one.")
        self._names[plain_name(name)] = name

    def _add_file(self, path: Path, where: Where) -> None:
        try:
            names = command_names(path)
        except OSError as error:
            problem = f"Cannot read the tools file {path}: {error.strerror}. Paths are relative to the team file."
        except (SyntaxError, ValueError, RecursionError) as error:
            problem = f"The tools file {path} is not valid Python: {error}."
        else:
            for name in names:
                self._add(name, where)
            if names:
                return
            problem = f"The tools file {path} has no command. Mark its functions with @crew.command."
        self._complete = False
        self._reader.fault(where, problem)

    def _add_server(self, name: str, server: McpSpec, folder: Path, where: Where) -> None:
        self._add(name, where)
        server.command, server.url = server.command.strip(), server.url.strip()
        if "/" in server.command:
            server.command = locate(server.command, folder)
        if "__" in f"{name}_" or not re.fullmatch(r"[\w-]{1,40}", name, re.ASCII):
            self._reader.fault(
                where, f"Name the MCP server '{name}' with up to 40 letters, digits, - and inner single _."
            )
        for key, needed in {"args": "command", "env": "command", "headers": "url"}.items():
            if getattr(server, key) and not getattr(server, needed):
                self._reader.fault((*where, key), f"'{key}' is only for an MCP server with a '{needed}'.")
        if bool(server.command) == bool(server.url):
            self._reader.fault(where, f"The MCP server '{name}' needs either 'command' or 'url', and not both.")
        check_url(server.url, (*where, "url"), self._reader)
        refuse_secrets(server, where, self._reader)


def tool_name(server: str, tool: str, tagged: bool = False) -> str:
    """An MCP tool's name in a form that providers accept. A digest is added if it is too long, or `tagged`."""
    name = re.sub(r"[^\w-]", "_", f"{server}__{tool}", flags=re.ASCII)
    if tagged or len(name) > 64:
        return f"{name[:57]}_{hashlib.sha256(tool.encode(errors='replace')).hexdigest()[:6]}"
    return name


def command_names(path: Path) -> list[str]:
    """The functions that a file marks as commands, found without running it."""
    nodes = list(ast.walk(ast.parse(path.read_bytes(), path.name)))
    decorators = {"command", *(node.asname for node in nodes if isinstance(node, ast.alias) and node.name == "command")}
    modules = {"crew", *(node.asname for node in nodes if isinstance(node, ast.alias) and node.name == "crew")}
    decorators |= {f"{module}.command" for module in modules}
    names = (
        node.name
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and any(ast.unparse(decorator).partition("(")[0] in decorators for decorator in node.decorator_list)
    )
    return list(dict.fromkeys(names))
