"""`@crew.hook`, and what a user's hooks and functions are given: `Call` and `Context`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, get_args

from typing_extensions import TypeVar

from crew.protocols.errors import CrewError
from crew.protocols.text import suggest
from crew.roles.callables import Function, name_of, require_object
from crew.roles.user_commands import TIMEOUT_SECONDS, F, mark_of, marked

DepsT = TypeVar("DepsT", covariant=True, default=Any)
Moment = Literal["before_command", "after_command", "before_done"]


@dataclass(frozen=True)
class Context(Generic[DepsT]):
    """Where a function is called from. A parameter of this type is filled in by Crew, and hidden from the model."""

    deps: DepsT  # what the program passed as `deps`
    run: str = ""  # the run's id
    agent: str = ""
    task: str = ""  # the task's id; empty outside a task
    workspace: Path = Path()


@dataclass(frozen=True)
class Call:
    """The command that a hook is asked about."""

    name: str
    arguments: Mapping[str, Any]  # a copy, so changing it changes nothing
    agent: str = ""
    task: str = ""  # the task's id; empty outside a task
    result: str = ""  # the command's result for `after_command`, and the task's summary for `before_done`
    ok: bool = True  # for `after_command`: whether the command succeeded
    run: str = ""  # the run's id
    deps: Any = None


class Refuse(Exception):
    """Raised by a hook to stop a command, withhold its result or send a task back. The agent gets the message."""


@dataclass(frozen=True)
class HookMark:
    moments: tuple[Moment, ...]
    timeout_seconds: float


@dataclass(frozen=True)
class Hook:
    name: str
    function: Function
    moments: tuple[Moment, ...]
    timeout_seconds: float


def hook(moment: Moment, /, *, timeout_seconds: float = TIMEOUT_SECONDS) -> Callable[[F], F]:
    """Mark a function, sync or async, to be called with a `crew.Call` at this moment."""
    if not isinstance(moment, str):
        raise CrewError(f'Say when the hook runs, as in @crew.hook("before_command"). {suggest("", get_args(Moment))}')
    if moment not in get_args(Moment):
        raise CrewError(f"There is no hook '{moment}'. {suggest(moment, get_args(Moment))}")
    if not isinstance(timeout_seconds, int | float) or not timeout_seconds > 0:
        raise CrewError("@crew.hook needs a timeout_seconds that is a number above 0.")

    def marking(function: F) -> F:
        earlier = mark_of(function, HookMark)
        moments = (*(earlier.moments if earlier else ()), moment)
        return marked(function, HookMark(moments, timeout_seconds))

    return marking


def hook_of(function: Function) -> Hook:
    """Raises `CrewError` for a function that could not be called as a hook."""
    name = name_of(function) or type(function).__name__
    if not callable(function) or not (mark := mark_of(function, HookMark)):
        advice = f'Mark it as in @crew.hook("before_command"). {suggest("", get_args(Moment))}'
        raise CrewError(f"'{name}' is among the hooks, but does not say when it runs. {advice}")
    require_object(function)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise CrewError(f"The hook '{name}' is a generator. Use `return` in place of `yield`.")
    try:
        inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError:
        raise CrewError(f"The hook '{name}' must take one argument, a crew.Call.") from None
    return Hook(name, function, mark.moments, mark.timeout_seconds)
