"""Runs a `tools` file, once: a program that imports it, before or afterwards, has the same module."""

import importlib
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from crew.protocols.errors import CrewError
from crew.roles.printing import prints_to_stderr
from crew.roles.user_commands import functions_of
from crew.tools.calling import describe
from crew.tools.neighbours import importable, package_of, program_path, program_source

_lock = threading.RLock()  # runs may start in several threads at once
_executed: dict[Path, tuple[bytes, ModuleType]] = {}


def load(path: Path) -> ModuleType:
    """A file that Crew ran is run again only if it has changed."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise CrewError(f"Cannot read the tools file {path}: {error.strerror}. Put it back.") from error
    with _lock, prints_to_stderr():
        earlier_source, earlier = _executed.get(real := path.resolve(), (None, None))
        if earlier and earlier_source == source:
            return earlier
        if not earlier and (module := _imported(path)):
            return module
        names = _import_names(real)
        if not earlier and (module := _imported(path)):  # by its package, just now
            return module
        _executed[real] = source, (module := _execute(path, source, names))
        return module


def _imported(path: Path) -> ModuleType | None:
    real = path.resolve()
    for module in sys.modules.copy().values():
        # Not getattr, which would load a lazy module.
        file = object.__getattribute__(module, "__dict__").get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and file.endswith((path.name, real.name)) and Path(file).resolve() == real:
            return module
    return None


def _import_names(path: Path) -> list[str]:
    """The names under which the program could import the file. Their packages are imported, as they would be then."""
    names = []
    for entry in dict.fromkeys(Path(each).resolve() for each in program_path()):
        if path.suffix != ".py" or path.stem == "__init__" or not path.is_relative_to(entry):
            continue
        first, *_ = parts = path.relative_to(entry).with_suffix("").parts
        if first in sys.stdlib_module_names or not all(part.isidentifier() for part in parts):
            continue
        if program_source(first) in (path, entry / first, entry / first / "__init__.py") or _is_alias(first, path):
            with suppress(Exception):  # then the program cannot import it either
                if len(parts) > 1:
                    importlib.import_module(".".join(parts[:-1]))
                names.append(".".join(parts))
    return names


def _is_alias(name: str, path: Path) -> bool:
    return path in _executed and sys.modules.get(name) is _executed[path][1]


def _execute(path: Path, source: bytes, import_names: list[str]) -> ModuleType:
    """Run from source, since cached bytecode is not protected from agents."""
    if b"\0" in source:
        raise CrewError(f"{path} is not UTF-8, which Python needs. Save it as UTF-8.")
    package = package_of(path.parent)
    module = ModuleType(f"{package.name}.{path.stem.replace('.', '_')}")
    parents = [parent for name in import_names if (parent := name.rpartition(".")[0])]
    # Relative imports stay in the program's package, if it is in one.
    home = next((parent for parent in parents if getattr(sys.modules[parent], "__file__", None)), package.name)
    vars(module).update(__file__=str(path), __package__=home, __builtins__=package.builtins)
    names = [module.__name__, *import_names]
    sys.modules.update(dict.fromkeys(names, module))
    functions_of(module.__name__).clear()  # those of an earlier version
    try:
        with importable(path.parent):
            exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:  # the user's code can raise anything
        _executed.pop(path.resolve(), None)
        for name in names:
            sys.modules.pop(name, None)
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise CrewError(f"{path}:{line}: This tools file failed to load. {describe(error)}") from error
    for parent, _, child in (name.rpartition(".") for name in names if "." in name):
        setattr(sys.modules[parent], child, module)
    return module
