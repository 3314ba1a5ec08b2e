"""Gives each folder of `tools` files its own modules, so that two folders' `settings.py` do not collide.

A folder is a package with a private name. Its modules have an `__import__` of their own, which turns `import settings`
into `from . import settings`, also inside a function. Imports anywhere else are as they were.
"""

import builtins
import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from crew.roles.user_commands import TOOLS_MODULE

_numbers = itertools.count(1)


class _Lent(str):
    """An entry of `sys.path` that Crew put there, for a while."""


@contextmanager
def importable(folder: Path) -> Iterator[None]:
    """Let a folder's modules be imported. It goes last on `sys.path` too, for `importlib` and child processes."""
    sys.path.append(entry := _Lent(folder))
    try:
        yield
    finally:
        sys.path[:] = [each for each in sys.path if each is not entry]


def program_path() -> list[str]:
    return [entry for entry in sys.path if not isinstance(entry, _Lent)]


def program_source(name: str) -> Path | None:
    """The file, or for a folder with no `__init__.py` the folder, that `import name` gives the program."""
    if name in sys.modules:
        return _source(getattr(sys.modules[name], "__spec__", None)) or Path(name)
    return _source(PathFinder.find_spec(name, program_path()))


def _source(spec: ModuleSpec | None) -> Path | None:
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    return Path(place).resolve() if place else None


class Package:
    """A folder's private package, and the finder of its modules."""

    def __init__(self, folder: Path) -> None:
        self.name, self._folder = f"{TOOLS_MODULE}{next(_numbers)}", str(folder)
        self.builtins = vars(builtins) | {"__import__": self._import}
        spec = ModuleSpec(self.name, None, is_package=True)
        spec.submodule_search_locations = [self._folder]
        sys.modules[self.name] = module_from_spec(spec)
        _Finder.packages[self.name] = self
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if level == 0 and self._is_private(name.partition(".")[0]):
            globals, level = {"__package__": self.name}, 1
        return builtins.__import__(name, globals, locals, fromlist, level)

    def _is_private(self, name: str) -> bool:
        """An installed module keeps its name, and one that the program can import too is shared with it."""
        if name in sys.stdlib_module_names or name == "crew":
            return False
        loaded = sys.modules.get(f"{self.name}.{name}")
        is_open = any(isinstance(entry, _Lent) and entry == self._folder for entry in sys.path)
        if not (loaded or is_open) or not (own := _source(PathFinder.find_spec(name, [self._folder]))):
            return False
        if (other := program_source(name)) is None:
            return True
        if other == own:
            return loaded is not None and name not in sys.modules
        return not {"site-packages", "dist-packages"} & {*other.parts} and (own.is_file() or other.is_dir())


package_of = cache(Package)


class _Finder:
    packages: dict[str, Package] = {}  # noqa: RUF012 - one for the process, as `sys.meta_path` is

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in cls.packages:
            return None
        if (spec := PathFinder.find_spec(name, path)) and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """From source, since cached bytecode is not protected from agents."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = _Finder.packages[self.name.partition(".")[0]].builtins
        super().exec_module(module)
