"""Sorts a user's function's parameters into those that the model fills in, and those that take a `Context`."""

import ast
import inspect
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, ForwardRef, get_args, get_origin, get_type_hints
from weakref import WeakKeyDictionary

from pydantic import PydanticUserError

from crew.protocols.errors import CrewError
from crew.roles.callables import Function, definition, layers, name_of, namespace_of, require_object
from crew.roles.command import Signature
from crew.roles.user_hooks import Context


class Parameters:
    """It holds no reference to the function, so it can be cached for just as long as that lives."""

    def __init__(self, function: Function) -> None:
        require_object(function)
        name, namespace = name_of(function), namespace_of(function)
        try:
            self.all = _open_parameters(function)
            self.contexts = {each.name for each in self.all if _is_context(each.annotation, namespace)}
            shown = [_evaluated(each, namespace) for each in self.all if each.name not in self.contexts]
            self.signature = Signature(SimpleNamespace(__name__=name, __doc__=_docstring(function)), parameters=shown)
        except (PydanticUserError, NameError, AttributeError, SyntaxError, TypeError, ValueError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0]
            hint = (
                "Use types that JSON can hold, enums, dataclasses or pydantic models, imported at the top. "
                "Pass anything else as `deps`, to a parameter of the type crew.Context."
            )
            raise CrewError(f"Cannot describe the parameters of '{name}' to a model: {cause}. {hint}") from error


_known: WeakKeyDictionary[Function, Parameters] = WeakKeyDictionary()


def parameters_of(function: Function) -> Parameters:
    """Building a schema takes milliseconds, which each of a program's runs would otherwise pay."""
    if not isinstance(function, FunctionType | MethodType | partial):  # it may have no hash
        return Parameters(function)
    return _known.get(function) or _known.setdefault(function, Parameters(function))


def _open_parameters(function: Function) -> list[inspect.Parameter]:
    """Without those that a partial has fixed, which the model must not be able to replace."""
    fixed = {name for layer in layers(function) if isinstance(layer, partial) for name in layer.keywords}
    if isinstance(function, partial):  # after `update_wrapper` it would claim the whole signature
        function = partial(function.func, *function.args, **function.keywords)
    listed = inspect.signature(function).parameters.values()
    return [p for p in listed if p.name not in fixed and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _docstring(function: Function) -> str:
    own = [layer for layer in layers(function) if not isinstance(layer, partial) or "__doc__" in vars(layer)]
    if not inspect.isroutine(own[0]) and definition(function).__doc__ and not isinstance(own[0], partial):
        own = [definition(function)]  # an object's `__call__` says more than its class
    return inspect.getdoc(own[0]) or ""


def _is_context(hint: Any, namespace: dict[str, Any]) -> bool:
    """A string is not evaluated whole, since the type of `deps` may be imported only for type checkers."""
    if isinstance(hint, ForwardRef):
        hint = hint.__forward_arg__
    if not isinstance(hint, str):
        inner = [each for each in get_args(hint) if not isinstance(each, str)]
        return Context in (hint, get_origin(hint)) or any(_is_context(each, namespace) for each in inner)
    tree = ast.parse(hint.strip(), mode="eval")
    if isinstance(tree.body, ast.Constant):  # quoted, as well as postponed
        return _is_context(tree.body.value, namespace)
    for name in (ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute)):
        try:
            if not isinstance(value := eval(name, namespace), str) and _is_context(value, namespace):
                return True
        except (NameError, AttributeError):
            if name in ("Context", "crew.Context"):
                return True
    return False


def _evaluated(parameter: inspect.Parameter, namespace: dict[str, Any]) -> inspect.Parameter:
    hint = Any if parameter.annotation is parameter.empty else parameter.annotation
    # With locals of its own, `typing` does not reuse what the same string meant elsewhere.
    hints = get_type_hints(SimpleNamespace(__annotations__={"it": hint}), namespace, {}, include_extras=True)
    return parameter.replace(annotation=hints["it"])
