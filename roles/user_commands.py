"""`@crew.command`, and the functions that it has marked."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from crew.protocols.errors import CrewError
from crew.roles.catalog import NAMEABLE

F = TypeVar("F", bound=Callable[..., Any])

MEDIA = ("generate_image", "transcribe_audio", "post_tweet")
TOOLS_MODULE = "_crew_tools_"  # how the private name of a `tools` file starts


@dataclass(frozen=True)
class UserFunction:
    function: Callable[..., Any]
    timeout_seconds: float


_marked: dict[str, dict[str, UserFunction]] = {}  # by module and name


@overload
def command(function: F, /, *, timeout_seconds: float = ...) -> F: ...
@overload
def command(*, timeout_seconds: float = ...) -> Callable[[F], F]: ...
def command(function: F | None = None, /, *, timeout_seconds: float = 120) -> F | Callable[[F], F]:
    """Let a team file give this function, sync or async, to its agents. The function itself does not change."""
    if not isinstance(timeout_seconds, int | float) or not timeout_seconds > 0:
        raise CrewError("@crew.command needs a timeout_seconds that is a number above 0.")

    def mark(function: F) -> F:
        if not callable(function) or not (name := getattr(function, "__name__", "")):
            raise CrewError("Write @crew.command, or @crew.command(timeout_seconds=…), above a function.")
        if "__" in name or not re.fullmatch(r"\w{1,64}", name, re.ASCII):
            raise CrewError(f"Name the command '{name}' with up to 64 ASCII letters, digits and single _.")
        if name.lower() in (*NAMEABLE, *MEDIA):
            raise CrewError(f"There is already a built-in command named '{name}'. Rename this function.")
        _marked.setdefault(function.__module__, {})[name] = UserFunction(function, timeout_seconds)
        return function

    return mark if function is None else mark(function)


def functions_of(module: str) -> dict[str, UserFunction]:
    return _marked.get(module, {})


def program_functions() -> dict[str, UserFunction]:
    """The functions marked in the calling program. Those of `tools` files are left out: each belongs to one team."""
    modules = [module for module in _marked if not module.startswith(TOOLS_MODULE)]
    return {name: marked for module in modules for name, marked in _marked[module].items()}
