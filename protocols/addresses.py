"""Who a message is for."""

from collections.abc import Collection

from crew.protocols.records import ALL
from crew.protocols.text import plain_name, suggest


def find_address(given: str, agents: Collection[str], tasks: Collection[str]) -> str:
    """The agent, task or `all` that is meant. Raises LookupError with the valid names."""
    names = [*agents, ALL, *tasks]
    if given in names:
        return given
    wanted = plain_name(given)
    if found := next((name for name in names if plain_name(name) == wanted), None):
        return found
    raise LookupError(f"There is no agent or task '{given}'. {suggest(wanted, names)}")
