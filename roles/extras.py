"""The optional parts of an installation."""

import re
import shlex
import sys
from importlib.util import find_spec

from crew.protocols.errors import CommandError, CrewError


def lack(extra: str, *modules: str) -> str:
    """How to install an extra, if one of these modules is missing. Nothing is imported."""
    if all(map(find_spec, modules)):
        return ""
    from importlib.metadata import requires

    # Crew is not on PyPI, so the way out names the libraries and never Crew itself.
    wanted = [
        line.partition(";")[0] for line in requires("crew-teams") or () if re.search(rf"extra == .{extra}\b", line)
    ]
    installer = (
        [sys.executable, "-m", "pip", "install"] if find_spec("pip") else ["uv", "pip", "install", "-p", sys.executable]
    )
    return f"Crew's `{extra}` extra is not installed. To install it: {shlex.join(installer + wanted)}"


def require(extra: str, *modules: str) -> None:
    """For a command, whose agent is told."""
    if fault := lack(extra, *modules):
        raise CommandError(fault)


def require_at_start(extra: str, *modules: str) -> None:
    if fault := lack(extra, *modules):
        raise CrewError(fault)
