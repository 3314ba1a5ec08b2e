"""Asks a model one question as a one-task run, so that the call is budgeted, retried and journalled."""

import re

import anyio

from crew.learning.run_group import RunGroup, connected
from crew.protocols.state import State
from crew.protocols.tasks import FixedTaskSpec
from crew.teamfile.schema import AgentSpec, TeamSpec
from crew.teamfile.setup import Setup

_PROMPT = "You write the text that you are asked for. Hand in that text itself, whole and alone, as your summary."
_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)


def writer(setup: Setup, name: str, model: str, instruction: str) -> Setup:
    """A team of one agent, with no commands, on one of this setup's models."""
    team = TeamSpec(
        agents={name: AgentSpec(prompt=_PROMPT, commands=[], model=model)},
        plan=[FixedTaskSpec.model_validate({"id": name, "agent": name, "description": instruction})],
        budget=setup.team.budget.model_copy(update={"steps_per_task": 4}),
        memory=False,
    )
    return setup.model_copy(update={"team": team})


def ask(group: RunGroup, run: str, team: Setup, material: str) -> str:
    """Run a `writer` team on the material. Returns its text, or an empty one if it fails. Raises `Halt`."""

    async def go() -> State:
        async with connected([group]):
            return await group.finish(run, team, material)

    state = anyio.run(go)
    text = state.summary.strip() if state.status == "done" else ""
    return fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text
