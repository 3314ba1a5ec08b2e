"""The commands that a team can name: built-in ones, the user's functions and the tools of its MCP servers."""

import ast
import hashlib
import inspect
import re
from dataclasses import replace
from pathlib import Path

from crew.protocols.errors import CrewError
from crew.protocols.text import plain_name, suggest
from crew.roles.callables import Function, definition, is_local, require_object
from crew.roles.catalog import BUILTINS, IN_REVIEWS, NAMEABLE, OVERSEERS, make_agent
from crew.roles.command import USE_SKILL
from crew.roles.user_commands import MEDIA, RESERVED, claim, command_name, program_functions
from crew.teamfile.document import Where
from crew.teamfile.reader import Reader
from crew.teamfile.servers import check_server, take_servers
from crew.teamfile.setup import Setup, beside


class Commands:
    """Checks a team's `tools` and `mcp`, and what its program gave it, and makes their paths absolute."""

    def __init__(self, setup: Setup, folder: Path, where: Where, reader: Reader) -> None:
        team, self._setup, self._reader = setup.team, setup, reader
        self._names: dict[str, str] = {}
        self._files: dict[str, Path] = {}  # by the names of their commands
        self._servers = {plain_name(name): name for name in team.mcp}
        self._complete = True
        paths = [str(beside(path, folder)) for path in team.tools]
        team.tools = list(dict.fromkeys(paths))
        for path in team.tools:
            self._add_file(Path(path), (*where, "tools", paths.index(path)))
        for name, server in team.mcp.items():
            self._add(name, (*where, "mcp", name))
            check_server(name, server, folder, (*where, "mcp", name), reader)
        if file := reader.mcp_files.get(where):
            self._add_servers_of(beside(file, folder), (*where, "mcp"))
        given = self._add_program(where)
        marked = program_functions() if setup.program.uses_marked else {}
        self._marked = {name: function for name, function in marked.items() if plain_name(name) not in self._names}
        self._names = {plain_name(name): name for name in (*NAMEABLE, *MEDIA, *IN_REVIEWS, *marked)} | self._names
        self._hand_out(given)

    def resolve_granted(self, names: list[str], where: Where) -> list[str]:
        """`resolve` for an agent's list. A command that comes with another anyway is left out."""
        companions = {name for name, each in BUILTINS.items() if each.comes_with and name not in self._names}
        resolved = self.resolve(["" if name in companions else name for name in names], where)
        return [name for name in resolved if name != USE_SKILL or name in self._names]

    def resolve(self, names: list[str], where: Where) -> list[str]:
        """The commands' exact names. One item may hold several, separated by commas."""
        words = [(index, word) for index, text in enumerate(names) for word in text.split(",") if word.strip()]
        return list(dict.fromkeys(name for index, word in words if (name := self._find(word, (*where, index)))))

    def _find(self, word: str, where: Where) -> str | None:
        name = plain_name(word)
        server, _, tool = word.strip().partition("__")
        if name in self._names:
            self._keep_closure(self._names[name])
            return self._names[name]
        if name == USE_SKILL:
            return name
        if tool and plain_name(server) in self._servers:
            return tool_name(self._servers[plain_name(server)], tool)
        if self._complete:
            valid = [*self._names.values(), *(f"{server}__{tool}" for server in self._servers.values() if tool)]
            self._reader.fault(where, f"Unknown command '{word.strip()}'. {suggest(name, valid)}")
        return None

    def _keep_closure(self, name: str) -> None:
        """The team keeps the closure that is marked now, since the next one of that name may be another team's."""
        if (function := self._marked.pop(name, None)) and is_local(function):
            self._setup.program = replace(self._setup.program, tools=(*self._setup.program.tools, function))

    def _add_program(self, where: Where) -> list[str]:
        """Returns the names of the tools that were given in code."""
        program = self._setup.program
        given: dict[str, Function] = {}
        for function in program.tools:
            try:
                name = command_name(function)
                require_object(function)
            except CrewError as error:
                self._complete = False
                self._reader.fault((*where, "tools"), str(error))
                continue
            claim(function)
            if given.get(name) != function and (name in given or not _is_from(function, self._files.get(name))):
                self._add(name, (*where, "tools"))
            given[name] = function
        for function in program.hooks:
            from crew.roles.user_hooks import hook_of

            try:
                hook_of(function)
            except CrewError as error:
                self._reader.fault((*where, "hooks"), str(error))
        return list(given)

    def _hand_out(self, tools: list[str]) -> None:
        """A tool given in code that no agent names goes to each worker that lists no `commands`."""
        named = {plain_name(word) for text in self._setup.granted() for word in text.split(",")}
        if not (unnamed := [name for name in tools if plain_name(name) not in named]):
            return
        for name, spec in self._setup.team.agents.items():
            usual = make_agent(name, role=plain_name(spec.role))
            if spec.commands is None and usual.role not in OVERSEERS:
                spec.commands = [*usual.commands, *unnamed]

    def _add(self, name: str, where: Where) -> None:
        if plain_name(name) in self._names or plain_name(name) in RESERVED:
            self._reader.fault(where, f"There is already a command named '{name}'. Rename this one.")
        self._names[plain_name(name)] = name

    def _add_file(self, path: Path, where: Where) -> None:
        try:
            names = command_names(path)
            has_hooks = not names and bool(_marked_in(path, "hook"))
        except OSError as error:
            problem = f"Cannot read the tools file {path}: {error.strerror}. Paths are relative to the team file."
        except (SyntaxError, ValueError, RecursionError) as error:
            problem = f"The tools file {path} is not valid Python: {error}."
        else:
            for name in names:
                self._add(name, where)
                self._files[name] = path
            if names or has_hooks:
                return
            problem = f"The tools file {path} has no command. Mark its functions with @crew.command or @crew.hook."
        self._complete = False
        self._reader.fault(where, problem)

    def _add_servers_of(self, file: Path, where: Where) -> None:
        names = take_servers(self._setup, file, where, self._reader)
        self._complete &= names is not None
        for name in self._setup.team.mcp:
            if plain_name(name) in self._names or plain_name(name) in RESERVED:
                self._reader.fault(where, f"{file}, server '{name}': A command has that name. Rename the server.")
        spellings = {plain_name(each): name for own, name in (names or {}).items() for each in (own, name)}
        self._servers = spellings
        self._names = {each: name for each, name in spellings.items() if each not in RESERVED} | self._names


def _is_from(function: Function, file: Path | None) -> bool:
    module = inspect.getmodule(definition(function))
    return file is not None and Path(getattr(module, "__file__", None) or "").resolve() == file.resolve()


def tool_name(server: str, tool: str, tagged: bool = False) -> str:
    """An MCP tool's name in a form that providers accept. A digest is added if it is too long, or `tagged`."""
    name = re.sub(r"[^\w-]", "_", f"{server}__{tool}", flags=re.ASCII)
    if tagged or len(name) > 64:
        return f"{name[:57]}_{hashlib.sha256(tool.encode(errors='replace')).hexdigest()[:6]}"
    return name


def command_names(path: Path) -> list[str]:
    """The functions that a file marks as commands, found without running it."""
    return _marked_in(path, "command")


def _marked_in(path: Path, mark: str) -> list[str]:
    nodes = list(ast.walk(ast.parse(path.read_bytes(), path.name)))
    decorators = {mark, *(node.asname for node in nodes if isinstance(node, ast.alias) and node.name == mark)}
    modules = {"crew", *(node.asname for node in nodes if isinstance(node, ast.alias) and node.name == "crew")}
    decorators |= {f"{module}.{mark}" for module in modules}
    names = (
        node.name
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and any(ast.unparse(decorator).partition("(")[0] in decorators for decorator in node.decorator_list)
    )
    return list(dict.fromkeys(names))
