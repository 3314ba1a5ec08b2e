"""Looks into whatever a user gives as a tool or a hook: a function, a method, a partial or a callable object."""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from crew.protocols.errors import CrewError

Function = Callable[..., Any]


def layers(function: Any) -> Iterator[Any]:
    """The callable itself, then what each partial or bound method calls in turn."""
    yield function
    if issubclass(type(function), partial):  # not isinstance, which would wake a lazy proxy
        yield from layers(function.func)
    elif type(function) is MethodType:
        yield from layers(function.__func__)


def name_of(function: Function) -> str:
    """Empty if it has none."""
    return next((str(layer.__name__) for layer in layers(function) if hasattr(layer, "__name__")), "")


def definition(function: Function) -> Any:
    """The `def` behind a callable, whose annotations describe it."""
    *_, innermost = layers(function)
    if (unwrapped := inspect.unwrap(innermost)) is not innermost:
        return definition(unwrapped)
    return innermost if inspect.isroutine(innermost) or inspect.isclass(innermost) else type(innermost).__call__


def is_local(function: object) -> bool:
    """Whether it may hold one caller's data, as a closure or a bound method does."""
    return not isinstance(function, FunctionType) or "<locals>" in function.__qualname__


def require_object(function: Function) -> None:
    """Refuse a method that was taken from its class, and so has no `self`."""
    owner = getattr(function, "__qualname__", "").rpartition(".")[0].rpartition(".")[2]
    if not isinstance(function, FunctionType) or owner in ("", "<locals>"):
        return
    if next(iter(inspect.signature(function).parameters), "") in ("self", "cls"):
        name = function.__name__
        raise CrewError(
            f"'{name}' is a method of {owner}, and has no object to be called on. Pass {owner}(…).{name} to the team, "
            f"or write `{name} = {owner}(…).{name}` at the top level of the tools file."
        )


def remember_local_types(function: Function) -> None:
    """Keep the types that string annotations take from enclosing functions, while those are still running."""
    inner = definition(function)
    if not isinstance(inner, FunctionType) or "<locals>" not in inner.__qualname__:
        return
    names = set(re.findall(r"\w+", str(inner.__annotations__)))
    types, frame = vars(inner).setdefault("_crew_types", {}), inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals is inner.__globals__ and inner.__qualname__.startswith(f"{frame.f_code.co_qualname}."):
            for name in names & frame.f_locals.keys():
                types.setdefault(name, frame.f_locals[name])


def namespace_of(function: Function) -> dict[str, Any]:
    """The names that its annotations can use."""
    inner = definition(function)
    module = getattr(inner, "__globals__", None) or getattr(inspect.getmodule(inner), "__dict__", {})
    parameters = {each.__name__: each for each in getattr(inner, "__type_params__", ())}
    return {**module, **getattr(inner, "_crew_types", {}), **parameters}
