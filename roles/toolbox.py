"""The commands of a run, which of them an agent may use, and which it is offered."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from crew.protocols.conversation import Tool
from crew.protocols.errors import CommandError
from crew.protocols.records import Agent, ThreadKind
from crew.protocols.text import suggest
from crew.roles.catalog import BUILTINS, IN_REVIEWS, NAMEABLE, group_of, has_usual_commands, is_usual_critic, role_of
from crew.roles.command import USE_SKILL, Builtin, Command, Need, SharedCommand
from crew.roles.verification.run_output import with_output


class Offer(Struct, frozen=True):
    """What decides which of a role's usual commands are worth their place in a request."""

    short: bool = False
    lacking: frozenset[Need] = frozenset()
    knowledge: bool = False  # the team has files to recall, even if it has no memory
    output_schema: bytes = b""  # as JSON, if the conversation owes the run's output
    output_required: bool = False


class Toolbox:
    def __init__(self, extra: Iterable[Command] = (), builtins: Mapping[str, Command] = BUILTINS) -> None:
        self._builtins = builtins
        self._commands = {name: builtins[name] for name in (*NAMEABLE, *IN_REVIEWS)}
        self._commands |= {command.name: command for command in extra}
        # A worker's `extra` stands for what the run has granted its agent, whether by name or not.
        self._shared = {name: command for name, command in self._commands.items() if name == USE_SKILL}
        self._granted: dict[tuple[Agent, ThreadKind], dict[str, Command]] = {}
        self._tools: dict[tuple[Agent, ThreadKind, Offer], tuple[Tool, ...]] = {}

    def add(self, commands: Iterable[Command]) -> None:
        """Add a team's own commands, or replace them once their servers have been started again."""
        for command in commands:
            (self._shared if isinstance(command, SharedCommand) else self._commands)[command.name] = command
        self._granted.clear()
        self._tools.clear()

    def granted(self, agent: Agent, kind: ThreadKind) -> dict[str, Command]:
        """The commands that an agent may run in this kind of conversation."""
        if (agent, kind) not in self._granted:
            names = [name for name in self.expand(agent.commands) if _fits(name, agent, kind)]
            variants = {name: self._builtins[name] for name, each in BUILTINS.items() if each.variant_of in names}
            granted = variants | {name: self._commands[name] for name in (*names, *_always(kind))}
            for name, each in BUILTINS.items():
                if each.comes_with in names:
                    granted.setdefault(name, self._builtins[name])
            if kind == "review" and is_usual_critic(agent):
                granted |= {name: self._builtins[name] for name in IN_REVIEWS}
            if kind != "reflection":
                granted |= {name: command for name, command in self._shared.items() if name not in granted}
            self._granted[agent, kind] = granted
        return self._granted[agent, kind]

    def tools(self, agent: Agent, kind: ThreadKind, offer: Offer) -> tuple[Tool, ...]:
        """What a request offers. A list of commands that the user chose is not thinned out."""
        if (key := (agent, kind, offer)) not in self._tools:
            self._tools[key] = tuple(
                _tool(command, offer)
                for command in self.granted(agent, kind).values()
                if not isinstance(command, Builtin) or _is_offered(command, agent, kind, offer)
            )
        return self._tools[key]

    def find(self, agent: Agent, kind: ThreadKind, name: str) -> Command:
        granted = self.granted(agent, kind)
        if command := granted.get(name):
            return command
        raise CommandError(f"You have no command '{name}'. {suggest(name, granted)}")

    def expand(self, grants: Iterable[str]) -> list[str]:
        """An MCP server's bare name grants all its tools."""
        return [name for grant in grants for name in self._commands if grant in (name, name.partition("__")[0])]


def _tool(command: Command, offer: Offer) -> Tool:
    if not isinstance(command, Builtin):
        return command.short_tool if offer.short and isinstance(command, SharedCommand) else command.tool
    tool = command.short_tool if offer.short else command.tool
    if offer.output_schema and command.name in ("finish", "task_complete"):
        return with_output(tool, offer.output_schema, offer.output_required)
    return tool


def _always(kind: ThreadKind) -> list[str]:
    """The commands that every agent has in this kind of conversation."""
    return [*["plan"] * (kind == "lead"), *(name for name, command in BUILTINS.items() if kind in command.ends)]


def _fits(name: str, agent: Agent, kind: ThreadKind) -> bool:
    if (name in NAMEABLE and BUILTINS[name].ends) or (group_of(name) == "planning" and kind not in ("lead", "task")):
        return False
    # A side question is no way round the checks that a task's changes get.
    return kind != "answer" or bool(agent.starter) or group_of(name) == "reading" or name == "recall"


def _is_offered(command: Builtin, agent: Agent, kind: ThreadKind, offer: Offer) -> bool:
    if command.name == "recall" and offer.knowledge:
        return True
    if command.comes_with or (command.in_reviews and is_usual_critic(agent)):
        return not offer.short and command.needs not in offer.lacking
    variants = [
        each for each in BUILTINS.values() if each.variant_of and offer.short and each.needs not in offer.lacking
    ]
    if (command.variant_of and command not in variants) or any(each.variant_of == command.name for each in variants):
        return False
    if not has_usual_commands(agent) or command.name in _always(kind):
        return True
    suits_profile = not offer.short or (command.variant_of or command.name) in role_of(agent).short_commands
    return suits_profile and command.needs not in offer.lacking
