"""The built-in roles and commands. A role is data: a prompt and a list of commands."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from crew.protocols.records import Agent
from crew.roles.command import Builtin
from crew.roles.commands import (
    contexts,
    ending,
    helpers,
    messaging,
    notes,
    planning,
    reading,
    shell,
    sql,
    templates,
    web,
    writing,
)

_GROUPS = (planning, ending, messaging, helpers, notes, reading, writing, shell, templates, contexts, web, sql)
BUILTINS: dict[str, Builtin] = {command.name: command for group in _GROUPS for command in group.COMMANDS}

READING = ("read_file", "list_files", "search_files")
EXECUTING = ("shell", "run_python")
WEB = ("web_search", "browse", "clone_repository")
_EDITING = ("write_file", "edit_file", "append_file", "move_file", "delete_file")
_TEAMWORK = ("send_message", "ask", "wait", "remember", "recall")
_SHORT_CODING = ("read_file", "search_files", "write_file", "edit_file", "shell")


@cache
def prompt_text(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text("utf-8").strip()


@dataclass(frozen=True)
class Role:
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


ROLES = {
    role.name: role
    for role in (
        Role("manager", "plans and delegates", ("plan", "cancel_task", *READING, *_TEAMWORK), ("cancel_task",)),
        Role(
            "researcher",
            "finds things out and writes notes",
            (*READING, "write_file", *WEB, *_TEAMWORK),
            ("read_file", "search_files", "write_file", "web_search", "browse"),
        ),
        Role("coder", "writes and fixes code", (*READING, *_EDITING, *EXECUTING, *_TEAMWORK), _SHORT_CODING),
        Role("tester", "writes and runs tests", (*READING, *_EDITING, *EXECUTING, *_TEAMWORK), _SHORT_CODING),
        Role("critic", "reviews every finished task, unasked", READING),
        Role("reflector", "watches for loops and drift", READING),
    )
}
# An agent with only a prompt of its own does not edit, execute or browse unless it is given those commands.
_NO_ROLE = Role("", "", (*READING, "write_file", *_TEAMWORK), (*READING, "write_file"))


def role_of(agent: Agent) -> Role:
    return ROLES.get(agent.role, _NO_ROLE)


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
    return Agent(
        name=name,
        role=known.name,
        prompt="\n\n".join(text.strip() for text in (prompt or known.prompt, instructions) if text),
        commands=tuple(dict.fromkeys(known.commands if commands is None else commands)),
        model=model,
        count=count,
        writable=None if writable is None else tuple(writable),
    )
