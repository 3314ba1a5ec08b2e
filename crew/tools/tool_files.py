"""Running a team's `tools` files, and finding the functions that its agents are granted."""

import itertools
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

from crew.protocols.errors import CrewError
from crew.roles.catalog import IN_REVIEWS
from crew.roles.user_commands import TOOLS_MODULE, functions_of, program_functions
from crew.tools.function_command import FunctionCommand, describe
from crew.tools.printing import prints_to_stderr

_numbers = itertools.count(1)


def function_commands(files: Iterable[str], names: Iterable[str]) -> list[FunctionCommand]:
    marked = program_functions()
    for file in files:
        marked |= functions_of(_load(Path(file)))
    names = [name for name in names if name in marked or name not in IN_REVIEWS]
    if missing := sorted(set(names) - marked.keys()):
        raise CrewError(
            f"No function '{missing[0]}' is marked @crew.command in this program or the team's `tools` files. If the "
            "script that began the run defined it, start a new run from that script. A run can be resumed only "
            "when its functions are in a file listed under `tools`."
        )
    return [FunctionCommand(marked[name]) for name in sorted(names)]


@contextmanager
def importable(folder: Path) -> Iterator[None]:
    """Put a folder last on `sys.path`, so that its files hide no installed module."""
    sys.path.append(entry := str(folder))
    try:
        yield
    finally:
        if entry in sys.path:
            del sys.path[-1 - sys.path[::-1].index(entry)]


def _load(path: Path) -> str:
    """Run a tools file, and return its module's name."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    if script and Path(script).resolve() == path.resolve():  # running it again would start another team
        return "__main__"
    try:
        return _execute(path, path.read_bytes())
    except OSError as error:
        raise CrewError(f"Cannot read the tools file {path}: {error.strerror}. Put it back.") from error


@cache
def _execute(path: Path, source: bytes) -> str:
    """Run from source, since cached bytecode is not protected from agents."""
    if b"\0" in source:
        raise CrewError(f"{path} is not UTF-8, which Python needs. Save it as UTF-8.")
    module = ModuleType(f"{TOOLS_MODULE}{next(_numbers)}")
    # As a package of its own, it can import a sibling whose name is taken: from . import json
    vars(module).update(__file__=str(path), __package__=module.__name__, __path__=[str(path.parent)])
    sys.modules[module.__name__] = module
    try:
        with importable(path.parent), prints_to_stderr():
            exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:  # the user's code can raise anything
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise CrewError(f"{path}:{line}: This tools file failed to load. {describe(error)}") from error
    return module.__name__
