"""The system message: an agent's prompt, how its kind of conversation ends, and who else is in the team."""

import time

from crew.protocols.records import Agent, ThreadKind
from crew.protocols.state import State
from crew.protocols.text import one_line, some_of
from crew.roles.catalog import ROLES, group_of, prompt_text
from crew.roles.toolbox import Toolbox
from crew.teamfile.setup import Setup


def system_prompt(
    setup: Setup, state: State, toolbox: Toolbox, agent: Agent, kind: ThreadKind, short: bool = False
) -> str:
    roster = _roster(setup, state, toolbox, agent, kind, short)
    if short:
        role = ROLES.get(agent.role)
        prompt = agent.prompt.replace(role.prompt, role.short_prompt, 1) if role else agent.prompt
        return "\n".join(filter(None, [prompt, prompt_text("short/kind-task") if kind == "task" else "", roster]))
    today = time.strftime("Today is %Y-%m-%d.", time.localtime(state.started.time))
    return "\n\n".join(filter(None, [agent.prompt, prompt_text(f"kind-{kind}"), roster, today]))  # what varies is last


def _roster(setup: Setup, state: State, toolbox: Toolbox, agent: Agent, kind: ThreadKind, short: bool) -> str:
    granted = toolbox.granted(agent, kind)
    team = [member for member in state.agents.values() if not member.starter and member.role != "reflector"]
    if "plan" in granted:
        left_out = ("manager", "critic") if short else ("manager",)  # a small model would give the critic tasks
        return "# The team\n" + "\n".join(_member(setup, each, short) for each in team if each.role not in left_out)
    if granted.keys() & {"ask", "send_message"} and len(team) > 1 and not short:
        return f"You are {agent.name}. The team: {some_of([member.name for member in team])}."
    return ""


def _member(setup: Setup, agent: Agent, short: bool) -> str:
    if agent.role == "critic":
        return f"- {agent.name} {ROLES['critic'].duty}."
    spec = setup.team.agents[agent.name]
    duty = [ROLES[agent.role].duty if agent.role and not spec.prompt else "", spec.prompt, spec.instructions]
    about = ". ".join(one_line(setup.fill(text), 300).rstrip(".") for text in duty if text)
    commands = "" if short else f" Commands: {some_of([c for c in agent.commands if group_of(c) != 'teamwork'])}."
    limit = f" Writes only {some_of(agent.writable)}." if agent.writable else ""
    return f"- {agent.name}: {about}.{commands}{limit}"
