"""Crew runs a team of LLM agents on a goal."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crew.api import Team, load
    from crew.memory.notes.memory import Memory
    from crew.protocols.errors import CrewError
    from crew.protocols.result import Result
    from crew.roles.user_commands import command

__all__ = ["CrewError", "Memory", "Result", "Team", "command", "load"]

# Loaded on first use, so that `crew say` starts quickly.
_HOMES = {
    "CrewError": "crew.protocols.errors",
    "Memory": "crew.memory.notes.memory",
    "Result": "crew.protocols.result",
    "Team": "crew.api",
    "command": "crew.roles.user_commands",
    "load": "crew.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'crew' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


if os.name != "posix":
    raise ImportError("Crew needs a POSIX system to confine its agents. On Windows, run it in WSL 2 or from its image.")
# Both libraries report to their makers unless told otherwise before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
