"""`@crew.command`, the functions that it has marked, and what any callable needs to be a command."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any, TypeVar, cast, overload

from crew.protocols.errors import CrewError
from crew.roles.callables import Function, is_local, layers, name_of, remember_local_types
from crew.roles.catalog import FIRST_RELEASE

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M")

MEDIA = ("generate_image", "transcribe_audio", "post_tweet")
RESERVED = frozenset((*FIRST_RELEASE, *MEDIA))  # a user's function wins over any other built-in command
TOOLS_MODULE = "_crew_tools_"  # how the private name of a `tools` file starts
TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class CommandMark:
    timeout_seconds: float = TIMEOUT_SECONDS


_marked: dict[str, dict[str, Function]] = {}  # by module and name


@overload
def command(function: F, /, *, timeout_seconds: float = ...) -> F: ...
@overload
def command(*, timeout_seconds: float = ...) -> Callable[[F], F]: ...
def command(function: F | None = None, /, *, timeout_seconds: float = TIMEOUT_SECONDS) -> F | Callable[[F], F]:
    """Let a team file give this function, sync or async, to its agents. It can still be called as before."""
    if not isinstance(timeout_seconds, int | float) or not timeout_seconds > 0:
        raise CrewError("@crew.command needs a timeout_seconds that is a number above 0.")

    def register(function: F) -> F:
        if not callable(function):
            raise CrewError("Write @crew.command, or @crew.command(timeout_seconds=…), above a function.")
        name, function = command_name(function), marked(function, CommandMark(timeout_seconds))
        remember_local_types(function)
        _marked.setdefault(function.__module__, {})[name] = function
        return function

    return register if function is None else register(function)


def command_name(function: Function) -> str:
    """The name that agents call it by. Raises `CrewError` if it has none that will do."""
    if (name := name_of(function)) in ("", "<lambda>"):
        raise CrewError(f"This {type(function).__name__} has no name for agents to call. Use `def`, or set __name__.")
    if "__" in name or not re.fullmatch(r"\w{1,64}", name, re.ASCII):
        raise CrewError(f"Name the command '{name}' with up to 64 ASCII letters, digits and single _.")
    if name.lower() in RESERVED:
        raise CrewError(f"There is already a built-in command named '{name}'. Rename this function.")
    return name


def marked(function: F, mark: object) -> F:
    """The function with a mark on it. One that takes no attributes, such as a bound method, is wrapped first."""
    try:
        setattr(function, f"_crew_{type(mark).__name__}", mark)
    except AttributeError:
        return marked(cast(F, update_wrapper(partial(function), function)), mark)
    return function


def mark_of(function: object, kind: type[M]) -> M | None:
    marks = (inspect.getattr_static(layer, f"_crew_{kind.__name__}", None) for layer in layers(function))
    return next((mark for mark in marks if isinstance(mark, kind)), None)


def claim(function: Function) -> None:
    """Take a closure or method that was passed to a team off the program's list, so that it is that team's alone."""
    remember_local_types(function)
    for layer in filter(is_local, layers(function)):
        listed = _marked.get(getattr(layer, "__module__", ""), {})
        if listed.get(name := name_of(layer)) is layer:
            listed.pop(name, None)


def functions_of(module: str) -> dict[str, Function]:
    return _marked.get(module, {})


def program_functions() -> dict[str, Function]:
    """The functions marked in the calling program. Those of `tools` files are left out: each belongs to one team."""
    modules = [module for module in list(_marked) if not module.startswith(TOOLS_MODULE)]
    return {name: function for module in modules for name, function in _marked[module].copy().items()}
