"""Detects missing optional extras, and says how to install them."""

import re
import shlex
import sys
from importlib.util import find_spec

from crew.protocols.errors import CommandError, CrewError


def missing_extra(extra: str, *modules: str) -> str:
    """How to install an extra, if one of these modules is missing. Nothing is imported."""
    if all(map(find_spec, modules)):
        return ""
    from importlib.metadata import requires

    # Crew is not on PyPI, so the install command names the libraries and never Crew itself.
    wanted = [
        line.partition(";")[0] for line in requires("crew-teams") or () if re.search(rf"extra == .{extra}\b", line)
    ]
    installer = (
        [sys.executable, "-m", "pip", "install"] if find_spec("pip") else ["uv", "pip", "install", "-p", sys.executable]
    )
    return f"Crew's `{extra}` extra is not installed. To install it: {shlex.join(installer + wanted)}"


def require(extra: str, *modules: str) -> None:
    """Raise a `CommandError`, which goes to the agent, if the extra is missing."""
    if fault := missing_extra(extra, *modules):
        raise CommandError(fault)


def require_at_start(extra: str, *modules: str) -> None:
    if fault := missing_extra(extra, *modules):
        raise CrewError(fault)
