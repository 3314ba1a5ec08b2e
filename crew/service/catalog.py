"""What a client may choose: one of the server's teams, a budget within the team's, and inputs used only in prose."""

from collections.abc import Mapping
from typing import TypedDict

from crew.protocols.records import Budget
from crew.protocols.text import one_line, plain_name, suggest
from crew.service.errors import Forbidden, NotFound
from crew.teamfile.setup import Setup
from crew.teamfile.variables import texts


class Totals(TypedDict, total=False):
    usd: float
    tokens: int
    minutes: float


def choose_team(teams: Mapping[str, Setup], team: str | None, inputs: Mapping[str, str], totals: Totals) -> Setup:
    name = plain_name(team) if team else next(iter(teams))
    if not (setup := teams.get(name)):
        raise NotFound(f"There is no team '{one_line(name)}'. {suggest(name, teams)}")
    require_within(totals, setup.budget())
    allowed = client_inputs(setup)
    for given in inputs:
        if plain_name(given) not in map(plain_name, allowed):
            raise Forbidden(f"'{one_line(given)}' is not an input that a client may set. {suggest(given, allowed)}")
    return setup.override(inputs=inputs, **totals)


def client_inputs(setup: Setup) -> dict[str, str | None]:
    """The inputs that a client may set. One used in a check or a path would let it inject a command or a path."""
    binding = [setup.team.check, *(task.model_dump(exclude={"description"}) for task in setup.team.plan)]
    return {
        name: default
        for name, default in setup.team.inputs.items()
        if not any(f"{{{name}}}" in text for _, _, text in texts(binding))
    }


def require_within(totals: Totals, ceiling: Budget) -> None:
    for name, total in totals.items():
        if total > (most := getattr(ceiling, name)):
            raise Forbidden(f"This team's budget allows `{name}` up to {most:,}. Only its team file can raise that.")
