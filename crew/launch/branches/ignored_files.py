"""Gives a private copy what git does not hold: the project's environments, and its small ignored files."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from crew.protocols.folders import CACHES
from crew.sandbox.environment import project_environment
from crew.sandbox.git import Git
from crew.sandbox.paths import outermost, real, within
from crew.workspace.watch import listed

_LARGE = 20_000_000  # bytes; such a file in an environment is linked to, and any other is left out
_MAX_ENTRIES = 2000  # in an ignored folder
_MAX_BYTES = 500_000_000  # of all ignored files, environments aside
_SKIPPED = CACHES | {".git", ".tox", ".nox", "crew-work"}
_DEPENDENCIES = ("vendor", ".yarn")  # only if they are ignored
_PATH_FILES = ("*.pth", "*.egg-link", "*editable*.py")
# Scripts, and the files of editable installs.
_NAMES_PATHS = re.compile(r"/(\.?bin/[^/]*|[^/]*(\.pth|\.egg-link|editable[^/]*\.py)|direct_url\.json|pyvenv\.cfg)$")


class IgnoredFiles:
    """Copies from the checkout `source` to `top`. Paths that led into the checkout then lead into the copy."""

    def __init__(self, source: Path, top: Path, workspace: Path, hidden: Collection[Path]) -> None:
        self._source, self._top, self._workspace, self._hidden = source, top, workspace, hidden
        self._moved = {source: top}
        self._room = _MAX_BYTES
        self._left_out: list[str] = []
        self._warnings: list[str] = []
        self.readable: set[Path] = set()  # environments whose large files are linked to

    @property
    def warnings(self) -> list[str]:
        lacking = (
            f"The private copy lacks these ignored files, which are too large, cannot be read or hold Crew's keys: "
            f"{listed(self._left_out)}. If the work needs them, make them with `sandbox.setup`."
        )
        return [*self._warnings, *([lacking] if self._left_out else [])]

    def copy_from(self, git: Git) -> None:
        """Copy those of the repository, or of one of its submodules."""
        ignored = [git.folder / path for path in git.ignored()]
        untracked = (git.folder / path for path in git.paths("ls-files", "--others", "--directory"))
        environments = [*filter(_is_environment, ignored), *filter(_is_tools, untracked)]
        # Those first, since git also lists what they hold, and a folder that holds nothing else.
        for path in (*outermost(environments), *sorted(ignored)):
            to = self._top / path.relative_to(self._source)
            if _SKIPPED.intersection(path.relative_to(self._source).parts) or self._top.is_relative_to(path):
                continue
            if within(path, environments) and path not in environments:
                continue
            if path.name.startswith(".env") and not within(path, [self._workspace]):  # its secrets would not be masked
                continue
            # A link in HEAD may stand where the checkout has a folder.
            if os.path.lexists(to) or real(to.parent) != to.parent:
                continue
            try:
                self._copy_entry(path, to)
            except (PermissionError, FileNotFoundError):
                self._left_out.append(str(path.relative_to(self._source)))

    def adopt_active_python(self, root: Path) -> None:
        """If the Python on PATH has the checkout installed, and the workspace has no environment, copy that one."""
        program = shutil.which("python") or shutil.which("python3")
        if not program or project_environment(root):
            return
        prefix = Path(program).parent.parent
        files = (file for name in _PATH_FILES for file in prefix.glob(f"lib/python*/site-packages/{name}"))
        if not any(_naming([self._source]).search(file.read_bytes()) for file in files if file.is_file()):
            return
        if (prefix / "pyvenv.cfg").is_file() and not os.path.lexists(root / ".venv"):
            self._copy_environment(prefix, root / ".venv")
        else:
            self._warnings.append(
                f"The Python in {prefix} imports this project from your checkout, not from the private copy, so checks "
                "may not see the agents' changes. Make a .venv in the project, or install it with `sandbox.setup`."
            )

    def _copy_entry(self, path: Path, to: Path) -> None:
        if _is_environment(path):
            self._copy_environment(path, to)
        elif os.access(path / "CACHEDIR.TAG", os.F_OK) or (path.is_dir() and within(real(path), self._hidden)):
            return
        elif (size := _size(path)) is None or size > self._room or within(real(path), self._hidden):
            self._left_out.append(str(path.relative_to(self._source)))
        else:
            self._room -= size
            to.parent.mkdir(parents=True, exist_ok=True)
            self._copy(path, to, None)

    def _copy_environment(self, path: Path, to: Path) -> None:
        self._moved |= {path: to, real(path): to}
        to.parent.mkdir(parents=True, exist_ok=True)
        self._copy(real(path), to, real(path))
        if (to / "pyvenv.cfg").exists() and not os.path.lexists(to / ".gitignore"):
            (to / ".gitignore").write_text("*\n")

    def _copy(self, path: Path, to: Path, environment: Path | None) -> None:
        if path in self._hidden:
            return
        if path.is_symlink():
            to.symlink_to(self._target(path, environment))
        elif path.is_dir():
            to.mkdir()
            for entry in path.iterdir():
                self._copy(entry, to / entry.name, environment)
        elif not path.is_file():
            return
        elif environment and path.stat().st_size > _LARGE:
            to.symlink_to(path)
            self.readable.add(environment)
        else:
            shutil.copy2(path, to)
            if environment and _NAMES_PATHS.search(str(path)):
                self._redirect(to)

    def _target(self, link: Path, environment: Path | None) -> Path:
        text = link.readlink()
        target = Path(os.path.normpath(link.parent / text))
        home = environment if environment and not link.is_relative_to(self._source) else self._source
        if not text.is_absolute() and target.is_relative_to(home):
            return text
        for old in sorted(self._moved, key=lambda path: -len(path.parts)):
            if target.is_relative_to(old):
                return self._moved[old] / target.relative_to(old)
        return target

    def _redirect(self, file: Path) -> None:
        """Rewrite the paths in a script, or in a file of an editable install."""
        data = file.read_bytes()
        if b"\0" in data:
            return
        new = _naming(self._moved).sub(lambda found: os.fsencode(self._moved[Path(os.fsdecode(found[0]))]), data)
        if new == data:
            return
        line, _, rest = new.partition(b"\n")
        if (python := re.fullmatch(rb"#!(/.*/bin/python[\d.]*)", line)) and b" " in line:  # #! cannot hold a space
            new = b"#!/bin/sh\n'''exec' \"%s\" \"$0\" \"$@\"\n' '''\n%s" % (python[1], rest)
        file.chmod(file.stat().st_mode | 0o200)
        file.write_bytes(new)


def _naming(folders: Collection[Path]) -> re.Pattern[bytes]:
    """Matches any of these paths, the longest first, but not as a part of another name."""
    names = sorted(map(os.fsencode, folders), key=len, reverse=True)
    return re.compile(rb"(?<![\w.-])(?:%s)(?![\w.-])" % b"|".join(map(re.escape, names)))


def _is_tools(path: Path) -> bool:
    return (path.name == "node_modules" and path.is_dir()) or os.access(path / "pyvenv.cfg", os.F_OK)


def _is_environment(path: Path) -> bool:
    return _is_tools(path) or (path.name in _DEPENDENCIES and path.is_dir())


def _size(path: Path) -> int | None:
    """The bytes of a file or folder. None if it is too large to copy."""
    total = 0
    for count, entry in enumerate(_entries(path)):
        total += (size := entry.lstat().st_size)
        if count > _MAX_ENTRIES or size > _LARGE:
            return None
    return total


def _entries(path: Path) -> Iterator[Path]:
    yield path
    if path.is_dir() and not path.is_symlink():
        for entry in path.iterdir():
            yield from _entries(entry)
