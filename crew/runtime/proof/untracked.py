"""Finds hooks and runner files that were written where a run's changes are not recorded. Every call here blocks."""

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from crew.runtime.proof.parts import RUNNER_FILES
from crew.sandbox.environment import project_environment
from crew.workspace.tree import parents

_PYTHON = ("*.pth", "sitecustomize.py", "usercustomize.py", "*customize/__init__.py", "unittest.py", "pytest.py")
_PYTHON_RUNNERS = ("pytest", "_pytest", "pluggy")
_NODE_RUNNERS = ("jest", "jest-cli", "jest-circus", "expect", "vitest", "@vitest/runner", "@vitest/expect", "mocha")
_INSTALL_SECONDS = 1  # an installer writes a package's files within this time of its package.json
_LARGEST = 5_000_000


def _written(path: Path) -> float:
    """Unlike the modification time, a command cannot set this."""
    with suppress(OSError):
        return path.lstat().st_ctime
    return 0.0


def _read(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _LARGEST:
            return path.read_bytes()
    return b""


def ignored_hooks(root: Path, tests: Iterable[str], visible: set[str], since: float) -> list[str]:
    """The runner's files that `.gitignore` hides, and that were written beside or above the tests since a time."""
    paths = []
    for folder in {"", *(folder for test in tests for folder in parents(test))}:
        with suppress(OSError):
            paths += [str(file.relative_to(root)) for file in (root / folder).iterdir()]
    hidden = [path for path in paths if path not in visible and RUNNER_FILES.match(path)]
    # An ignored Makefile is one that the build generates.
    return sorted(path for path in hidden if "akefile" not in path and _written(root / path) > since)


def edited_tools(root: Path, command: str, since: float) -> list[str]:
    """The start-up hooks and runner files in tool folders that were written since a time, and not by an installer."""
    scripts = re.findall(r'"test[\w:-]*"\s*:\s*"([^"]*)', _read(root / "package.json").decode(errors="replace"))
    words = set(re.findall(r"\w[\w-]*", " ".join([command, *scripts])))  # the runner is one of these
    found = {*_in_python(root, words, since), *_in_node(root, words, since)}
    return sorted(str(path.relative_to(root)) for path in found)


def _in_python(root: Path, words: set[str], since: float) -> Iterator[Path]:
    if not (venv := project_environment(root)):
        return
    for site in venv.glob("lib/python*/site-packages"):
        patterns = (*_PYTHON, *(f"{runner}/**/*.py" for runner in _PYTHON_RUNNERS))
        programs = [venv / "bin" / word for word in words if not word.startswith(("python", "activate"))]
        files = [*programs, *(file for pattern in patterns for file in site.glob(pattern))]
        fresh = [file for file in files if _written(file) > since and not file.name.startswith("_virtualenv.")]
        records = b"".join(map(_read, site.glob("*.dist-info/RECORD"))) if fresh else b""
        for file in fresh:
            data = _read(file)
            runs = file.suffix != ".pth" or re.search(rb"^import\s", data, re.MULTILINE)
            if runs and base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=") not in records:
                yield file


def _in_node(root: Path, words: set[str], since: float) -> Iterator[Path]:
    modules = root / "node_modules"
    for name in words.union(_NODE_RUNNERS) if modules.is_dir() else ():
        installed = max(_written(modules / name / "package.json"), _written(modules / ".package-lock.json"))
        after = installed + _INSTALL_SECONDS if installed > since else since
        files = [Path(folder, file) for folder, _, names in os.walk(modules / name) for file in names]
        yield from (file for file in files if _written(file) > after)
        program = modules / ".bin" / name  # npm makes a link, and pnpm a script before its .modules.yaml
        if not program.is_symlink() and _written(program) > max(after, _written(modules / ".modules.yaml")):
            yield program
    # npm puts this folder first on the PATH of a script.
    yield from (file for name in ("node", "sh") if _written(file := modules / ".bin" / name) > since)
