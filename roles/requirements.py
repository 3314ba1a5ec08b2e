"""Commands that need an optional part of the installation."""

from collections.abc import Iterable

from crew.protocols.errors import CrewError
from crew.protocols.records import Agent
from crew.roles.catalog import ROLES
from crew.roles.commands.web_client.pages import LIBRARIES
from crew.roles.extras import lack


def require_extras(agents: Iterable[Agent], search_url: str = "") -> list[str]:
    """A command that the team file names must work. One that only came with a role is worth a warning."""
    needs = {"browse": LIBRARIES, "web_search": () if search_url else ("ddgs",)}
    warnings = []
    for agent in agents:
        faults = {name: fault for name in needs if name in agent.commands and (fault := lack("web", *needs[name]))}
        if not faults:
            continue
        message = f"'{agent.name}' cannot use {' or '.join(faults)}. {faults.popitem()[1]}"
        if agent.role not in ROLES or agent.commands != ROLES[agent.role].commands:
            raise CrewError(message)
        warnings.append(message)
    return warnings
