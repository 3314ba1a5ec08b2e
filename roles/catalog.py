"""The built-in roles and commands. A role is data: a prompt and a list of commands."""

import importlib
import pkgutil
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from crew.protocols.records import Agent
from crew.roles import commands
from crew.roles.command import Builtin, Group


def _discover() -> Iterator[Builtin]:
    """Every function that a module in `roles/commands/` marks with `@builtin`."""
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        yield from (each for each in vars(importlib.import_module(module.name)).values() if isinstance(each, Builtin))


BUILTINS = {command.name: command for command in _discover()}
# The names that a user's function cannot take. Never add one: a team may have a function of that name already.
_FIRST_RELEASE = """
append_file ask browse cancel_task clone_repository close_context create_context create_template delete_file edit_file
evaluate_context finish get_current_context list_agents list_contexts list_files list_templates move_file plan read_file
read_template recall remember review run_python search_files send_message shell sql start_agent stop_agent
switch_context task_complete task_failed verdict wait web_search write_file
"""
FIRST_RELEASE = frozenset(_FIRST_RELEASE.split())
# Those that a team file can name.
NAMEABLE = tuple(name for name, each in BUILTINS.items() if not (each.variant_of or each.comes_with or each.in_reviews))
# A team file can name these too, and then means the user's own command if there is one.
IN_REVIEWS = tuple(name for name, each in BUILTINS.items() if each.in_reviews)


def in_groups(*groups: Group) -> tuple[str, ...]:
    return tuple(name for group in groups for name in NAMEABLE if BUILTINS[name].group == group)


def group_of(command: str) -> Group:
    """Empty for a command that is not built in."""
    return BUILTINS[command].group if command in BUILTINS else ""


def has_event(command: str) -> bool:
    """Whether a command records an event of its own, which says what it did better than the call does."""
    return command in BUILTINS and (BUILTINS[command].has_event or bool(BUILTINS[command].ends))


@cache
def prompt_text(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text("utf-8").strip()


class Role(Struct, frozen=True):
    name: str
    duty: str  # how the manager hears of it
    commands: tuple[str, ...]
    short_commands: tuple[str, ...] = ()  # those of them that the short profile offers

    @property
    def prompt(self) -> str:
        return prompt_text(self.name) if self.name else ""

    @property
    def short_prompt(self) -> str:
        return prompt_text(f"short/{self.name}")


_READING = in_groups("reading")
_CODING = in_groups("reading", "editing", "executing", "teamwork")
_SHORT_CODING = ("read_file", "search_files", "write_file", "edit_file", "shell")
ROLES = {
    role.name: role
    for role in (
        Role("manager", "plans and delegates", in_groups("planning", "reading", "teamwork"), ("cancel_task",)),
        Role(
            "researcher",
            "finds things out and writes notes",
            (*_READING, "write_file", *in_groups("web", "teamwork")),
            ("read_file", "search_files", "write_file", "web_search", "browse"),
        ),
        Role("coder", "writes and fixes code", _CODING, _SHORT_CODING),
        Role("tester", "writes and runs tests", _CODING, _SHORT_CODING),
        Role("critic", "reviews every finished task, unasked", _READING),
        Role("reflector", "watches for loops and drift", _READING),
    )
}
OVERSEERS = ("manager", "critic", "reflector")
# An agent with only a prompt of its own does not edit, execute or browse unless it is given those commands.
_NO_ROLE = Role("", "", (*_READING, "write_file", *in_groups("teamwork")), (*_READING, "write_file"))


def role_of(agent: Agent) -> Role:
    return ROLES.get(agent.role, _NO_ROLE)


def has_usual_commands(agent: Agent) -> bool:
    """Whether it has its role's commands and, if it is a worker, perhaps some of the user's functions after them."""
    usual = role_of(agent).commands
    added = agent.commands[len(usual) :]
    return agent.commands[: len(usual)] == usual and not (added and (agent.role in OVERSEERS or {*added} & {*NAMEABLE}))


def is_usual_critic(agent: Agent) -> bool:
    """Whether it is a critic whose commands the user has not replaced."""
    return agent.role == "critic" and set(agent.commands) == set(_READING)


def make_agent(
    name: str,
    *,
    role: str = "",
    prompt: str = "",
    instructions: str = "",
    commands: Sequence[str] | None = None,
    model: str = "default",
    count: int = 4,
    writable: Sequence[str] | None = None,
) -> Agent:
    known = ROLES.get(role or name, _NO_ROLE)
    if known.name == "critic" and commands is not None and set(commands) == set(_READING):
        commands = (*commands, "review")  # it has that anyway; this tells the user's list from the usual one
    return Agent(
        name=name,
        role=known.name,
        prompt="\n\n".join(text.strip() for text in (prompt or known.prompt, instructions) if text),
        commands=tuple(dict.fromkeys(known.commands if commands is None else commands)),
        model=model,
        count=count,
        writable=None if writable is None else tuple(writable),
    )
