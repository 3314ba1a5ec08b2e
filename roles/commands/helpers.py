"""Helpers: agents that another agent starts for the length of a run, and then asks."""

import re

from crew.protocols.errors import CommandError
from crew.protocols.events import AgentJoined, AgentLeft
from crew.protocols.lenient import Many, Text
from crew.protocols.ports import TeamContext
from crew.protocols.records import ALL, HUMAN, Agent
from crew.protocols.text import one_line, plain_name, suggest
from crew.roles.command import builtin

MAX_HELPERS = 50


@builtin("journal")
async def start_agent(ctx: TeamContext, name: str, prompt: str, commands: Many[Text] | None = None) -> str:
    """Start a helper, then give it work with `ask`.

    Args:
        prompt: Who it is and how it should work.
        commands: Some of your own commands. None by default.
    """
    me, state, name = ctx.agent, ctx.state, plain_name(name)
    wanted = tuple(dict.fromkeys(command.strip() for command in commands or ()))
    if not ctx.own.did(AgentJoined):
        if not re.fullmatch(r"[\w-]{1,40}", name) or name in (HUMAN, ALL, *map(plain_name, state.agents)):
            raise CommandError(f"'{name}' is taken, or is no name. Choose one word of up to 40 characters.")
        if beyond := [c for c in wanted if c not in me.commands and c.partition("__")[0] not in me.commands]:
            raise CommandError(f"A helper can have only commands that you have, and you lack: {', '.join(beyond)}.")
        if sum(bool(agent.starter) for agent in state.agents.values()) >= MAX_HELPERS:
            raise CommandError(f"A run can have {MAX_HELPERS} helpers at once. Stop one first.")
        helper = Agent(name, "", prompt, wanted, me.model, me.count, me.writable, starter=me.name)
        ctx.note(AgentJoined(helper, thread=ctx.own.id))
    return f"Started {name}."


@builtin("read")
async def list_agents(ctx: TeamContext) -> str:
    """Name the team's agents and helpers."""
    return "\n".join(
        f"- {agent.name}: {f'a helper of {agent.starter}. ' * bool(agent.starter)}{one_line(agent.prompt)}"
        for agent in ctx.state.agents.values()
    )


@builtin("journal")
async def stop_agent(ctx: TeamContext, name: str) -> str:
    """Stop a helper that you started."""
    state, name = ctx.state, plain_name(name)
    if not ctx.own.did(AgentLeft):
        if name not in (mine := [agent.name for agent in state.agents.values() if agent.starter == ctx.agent.name]):
            raise CommandError(f"You have no helper '{name}'. {suggest(name, mine)}")
        if any(thread.agent == name and not thread.outcome for thread in state.threads.values()):
            raise CommandError(f"{name} is answering a question. Stop it afterwards.")
        ctx.note(AgentLeft(name, thread=ctx.own.id))
    return f"Stopped {name}."
