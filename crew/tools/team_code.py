"""Finds a team's own functions and hooks: in its `tools` files, and among what its program gave it."""

import inspect
from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType

from crew.protocols.errors import CrewError
from crew.roles.callables import Function, layers, name_of, require_object
from crew.roles.catalog import BUILTINS
from crew.roles.user_commands import functions_of, mark_of, program_functions
from crew.roles.user_hooks import Hook, HookMark, hook_of
from crew.teamfile.setup import Setup
from crew.tools.function_command import FunctionCommand
from crew.tools.tool_files import load


def function_commands(setup: Setup, names: Collection[str]) -> list[FunctionCommand]:
    """The functions of these names. A name that only a built-in command has is left to that."""
    program = setup.program
    found = program_functions() if program.uses_marked else {}
    for module in _modules(setup):
        found |= {name: _bound(function, module) for name, function in functions_of(module.__name__).items()}
    found |= {name_of(function): function for function in program.tools}
    if missing := sorted(set(names) - found.keys() - BUILTINS.keys()):
        raise CrewError(
            f"No function '{missing[0]}' is among the team's `tools`. If a program gave it to this run, resume the run "
            "from that program, with `team.resume(ID)`. `crew resume` finds only functions that are marked "
            "@crew.command in a file listed under `tools`."
        )
    return [FunctionCommand(found[name], program.deps) for name in sorted(found.keys() & names)]


def team_hooks(setup: Setup) -> list[Hook]:
    """In the order that they are called: the files' first. One that is given twice counts once."""
    functions: list[Function] = []
    for function in (*(each for module in _modules(setup) for each in _hooks_in(module)), *setup.program.hooks):
        if function not in functions:
            functions.append(function)
    return [hook_of(function) for function in functions]


def _modules(setup: Setup) -> list[ModuleType]:
    return [load(Path(file)) for file in setup.team.tools]


def _bound(function: Function, module: ModuleType) -> Function:
    """A marked method, on the object that the file has chosen with `name = Class().name`."""
    chosen: Function = vars(module).get(name_of(function), function)
    return chosen if inspect.ismethod(chosen) and chosen.__func__ is function else function


def _hooks_in(module: ModuleType) -> Iterator[Function]:
    values = list(vars(module).values())
    hooks = [value for value in values if callable(value) and mark_of(value, HookMark) is not None]
    used = [layer for hook in hooks for layer in layers(hook)]
    # A hook that was left in its class would otherwise guard nothing, in silence.
    for owner in (value for value in values if issubclass(type(value), type) and value.__module__ == module.__name__):
        for member in vars(owner).values():
            if mark_of(member, HookMark) and member not in used:
                require_object(member)
    yield from hooks
