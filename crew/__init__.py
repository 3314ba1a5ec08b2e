"""Crew runs a team of LLM agents on a goal."""

import importlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crew import testing
    from crew.api.run import Event, Run
    from crew.api.team import Team, load
    from crew.memory.notes.memory import Memory
    from crew.protocols.errors import CrewError
    from crew.protocols.result import Result
    from crew.roles.user_commands import command
    from crew.roles.user_hooks import Call, Context, Refuse, hook

__all__ = [
    "Call",
    "Context",
    "CrewError",
    "Event",
    "Memory",
    "Refuse",
    "Result",
    "Run",
    "Team",
    "command",
    "hook",
    "load",
    "testing",
]

# Loaded on first use, so that `crew say` starts quickly.
_HOMES = {
    "Call": "crew.roles.user_hooks",
    "Context": "crew.roles.user_hooks",
    "CrewError": "crew.protocols.errors",
    "Event": "crew.api.run",
    "Memory": "crew.memory.notes.memory",
    "Refuse": "crew.roles.user_hooks",
    "Result": "crew.protocols.result",
    "Run": "crew.api.run",
    "Team": "crew.api.team",
    "command": "crew.roles.user_commands",
    "hook": "crew.roles.user_hooks",
    "load": "crew.api.team",
}


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name == "testing":
            return importlib.import_module("crew.testing")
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
