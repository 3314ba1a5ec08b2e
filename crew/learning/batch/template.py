"""Makes one row's team and goal, by filling the {placeholders} with its columns."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from crew.launch.launcher import MAX_GOAL, fixed_tasks
from crew.launch.readiness import Say
from crew.learning.batch.rows import Row
from crew.protocols.errors import CrewError
from crew.protocols.text import plain_name, some_of
from crew.roles.catalog import BUILTINS
from crew.teamfile.setup import Setup
from crew.teamfile.variables import texts

_BRACED = re.compile(r"\{([^{}]+)\}")
_PLAINLY_A_NAME = re.compile(r"(?<![${])\{( *[^\W\d][\w -]*)\}")  # not JSON, ${VAR} or {{escaped}}


class Template:
    def __init__(self, setup: Setup, goal: str | None, workspaces: Path) -> None:
        team = setup.team
        self._goal, self._nowhere = (goal or "").strip() or team.goal, workspaces / "row"
        # A memory of one row's own costs an embedder, and is of use only to agents that were given its commands.
        remembers = any(name in BUILTINS and BUILTINS[name].needs == "memory" for name in setup.granted())
        self._setup = (
            setup if remembers else setup.model_copy(update={"team": team.model_copy(update={"memory": False})})
        )
        prompts = [text for agent in team.agents.values() for text in (agent.prompt, agent.instructions)]
        plan = [text for _, _, text in texts([task.model_dump(exclude={"json_schema"}) for task in team.plan])]
        self._used = _found(_BRACED, [self._goal, team.check, team.sandbox.setup, *prompts, *plan])
        work = [self._goal, *(text for task in team.plan for text in (task.description, *task.outputs))]
        declared = {name for name, default in team.inputs.items() if default is not None}
        self._needed = (_found(_PLAINLY_A_NAME, work) | self._used.intersection(team.inputs)) - declared
        self._doubtful = _found(_PLAINLY_A_NAME, prompts) - declared  # a prompt may as well be showing code
        self._plan_varies = any("{" in path for task in team.plan for path in (*task.inputs, *task.outputs))

    def fill(self, inputs: Mapping[str, str]) -> tuple[Setup, str]:
        team = self._setup.team.model_copy(
            update={"inputs": {**self._setup.team.inputs, **inputs, **self._values(inputs)}}
        )
        setup = self._setup.model_copy(update={"team": team})
        return setup, setup.goal(self._goal)

    def check(self, row: Row, first: bool, say: Say) -> object:
        """What the row asks, apart from columns that nothing uses. Raises `CrewError` if its run could not start."""
        values = self._values(row.inputs)
        if missing := sorted(self._needed.difference(values)):
            name = missing[0]
            raise CrewError(
                f"{row.place} has no column for {{{name}}}. Its columns are: {some_of(list(row.inputs)) or 'none'}. "
                f"Mend the name, add the column, or give '{name}' a value under the team's `inputs`."
            )
        if first and not values:
            say("No {placeholder} in the goal or the team names a column, so every row is asked the same.")
        if first and (unfilled := sorted(self._doubtful.difference(values))):
            say(f"A prompt has {{{unfilled[0]}}}, and there is no such column, so it stays as it is.")
        try:
            setup, goal = self.fill(row.inputs)
            if len(goal) > MAX_GOAL:
                raise CrewError(f"A goal takes up to {MAX_GOAL:,} characters. Shorten the row.")
            if first or self._plan_varies:
                fixed_tasks(setup, self._nowhere)
        except CrewError as error:
            raise CrewError(f"{row.place}: {error}") from None
        return [goal, values or row.inputs, setup.team.output]

    def _values(self, inputs: Mapping[str, str]) -> dict[str, str]:
        """By placeholder, which may differ from its column in letter case."""
        columns = {plain_name(name): value for name, value in inputs.items()}
        return {name: columns[key] for name in self._used if (key := name.strip().casefold()) in columns}


def _found(pattern: re.Pattern[str], within: Iterable[str]) -> set[str]:
    return {name for text in within for name in pattern.findall(text)}
