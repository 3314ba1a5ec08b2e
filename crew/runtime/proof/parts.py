"""Sorts a change into its parts: the tests, the test runner's settings and hooks, and the code."""

import configparser
import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from crew.memory.versions import Content
from crew.workspace.line_diff import differences
from crew.workspace.protection import Globs

Files = dict[str, Content | None]  # None is no file
Change = Mapping[str, tuple[Content | None, Content | None]]  # each file before and after

USUAL_TESTS = (
    *("tests/", "test/", "__tests__/", "spec/", "testdata/", "__snapshots__/", "test_*.*", "test-*.*", "test.*"),
    *("tests.*", "*_test.*", "*_tests.*", "*-test.*", "*.test.*", "*.spec.*", "*_spec.rb", "*Test.*", "*Tests.*"),
)
_RUNNERS = ("pytest", "_pytest", "pluggy", "unittest", "doctest", "nose2", "coverage", "tox")
RUNNER_FILES = Globs(
    Path("/"),
    (
        *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "noxfile.py"),
        *("sitecustomize.py", "usercustomize.py", "*.pth", ".coveragerc", "**/*.dist-info/entry_points.txt"),
        *("jest.config.*", "jest.setup.*", "vitest.config.*", "vitest.setup.*", "vitest.workspace.*", "setupTests.*"),
        *(".mocharc*", ".npmrc", ".rspec", "phpunit.xml*", "**/.cargo/config*", "**/.config/nextest.toml"),
        *("Makefile", "makefile", "GNUmakefile", "*.mk", "CMakeLists.txt", "justfile", "Rakefile"),
        *(f"/{runner}{end}" for runner in _RUNNERS for end in (".py", ".pyc", "/*.py")),
    ),
)
_CHECK_SCRIPT = re.compile(r"(run[-_]?)?(checks?|tests?|verify|lint|ci)(\.\w+)?")
_HARMLESS = ("markers", "asyncio_mode", "django_settings_module")  # pytest settings that can turn no test off
_INLINE_TESTS = re.compile(rb"#\[cfg\(test\)\]\s*mod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE)


@dataclass
class Parts:
    """Each part holds the files that take it back."""

    tests: Files = field(default_factory=dict)
    runner: Files = field(default_factory=dict)
    code: Files = field(default_factory=dict)
    additions: set[str] = field(default_factory=set)  # new tests and import paths, which a check may rightly need
    extended: set[str] = field(default_factory=set)  # old test files that have only gained lines


def is_named(path: str, text: str) -> bool:
    """Whether a text holds a path, or its last name, as a word."""
    return bool(re.search(rf"(?<![\w.-]){re.escape(PurePosixPath(path).name)}(?![\w-]|\.\w)", text))


def is_check_script(path: str, command: str) -> bool:
    file = PurePosixPath(path)
    return bool(_CHECK_SCRIPT.fullmatch(file.name)) and (file.suffix == ".sh" or is_named(path, command))


def split(change: Change, tests: Globs, command: str, goal: str) -> Parts:
    parts = Parts()
    added = [path for path, (old, _) in change.items() if not old]
    new_code = {PurePosixPath(path).stem for path in added if not (tests.match(path) or RUNNER_FILES.match(path))}
    for path, (old, new) in change.items():
        before, after = (content.data if content else b"" for content in (old, new))
        settings = _changed_settings(path, before, after)
        if settings is not None or RUNNER_FILES.match(path) or (old and is_check_script(path, command)):
            if is_named(path, goal) or settings == set() or (old and _only_lists(new_code, before, after)):
                parts.code[path] = old
            else:
                parts.runner[path] = _with_old_scripts(old, new) if settings and path.endswith(".json") else old
                parts.additions.update([path] if settings == {"pythonpath"} else [])
        elif tests.match(path):
            parts.tests[path] = old
            parts.additions.update([] if old else [path])
            parts.extended.update([path] if old and new and _only_gained_lines(before, after) else [])
        elif old and new and path.endswith(".rs") and (inline := _inline_tests(before)) != _inline_tests(after):
            parts.tests[path] = Content(_INLINE_TESTS.sub(b"", after) + inline, new.mode)
            parts.code[path] = Content(_INLINE_TESTS.sub(b"", before) + _inline_tests(after), old.mode)
            parts.additions.update([] if inline else [path])
        else:
            parts.code[path] = old
    return parts


def _inline_tests(source: bytes) -> bytes:
    return b"\n".join(_INLINE_TESTS.findall(source))


def _only_gained_lines(before: bytes, after: bytes) -> bool:
    rest = iter(after.splitlines())
    return all(line in rest for line in before.splitlines())  # `in` consumes `rest`, so the order counts


def _only_lists(stems: set[str], before: bytes, after: bytes) -> bool:
    """Whether a build file has gained nothing but the names of new source files, and libraries to link."""
    old, new = (text.decode(errors="replace").replace("\\\n", " ").split() for text in (before, after))
    edits = list(differences(old, new))
    words = [word for *_, start, end in edits for word in new[start:end]]
    listed = all(PurePosixPath(word).stem in stems or re.fullmatch(r"-l\w+", word) for word in words)
    return bool(words) and listed and all(edit.start == edit.end for edit in edits)


def _changed_settings(path: str, before: bytes, after: bytes) -> set[str] | None:
    """The runner's settings that differ, in a file that may hold other things too. None for any other file."""
    name = PurePosixPath(path).name
    if name not in ("package.json", "pyproject.toml", "Cargo.toml", "setup.cfg", "pytest.ini"):
        return None
    try:
        old, new = (_settings(name, text.decode()) for text in (before, after))
    except (ValueError, TypeError, AttributeError, configparser.Error):
        return set()  # no runner reads it as it was, so mending it weakens nothing
    return {key for key in old.keys() | new.keys() if old.get(key) != new.get(key) and key.lower() not in _HARMLESS}


def _settings(name: str, text: str) -> dict[str, Any]:
    if name == "package.json":
        package = json.loads(text or "{}")
        return {key: package[key] for key in ("scripts", "jest", "mocha", "ava", "c8", "nyc") if key in package}
    if name == "Cargo.toml":
        cargo = tomllib.loads(text)
        found = {key: cargo.get("lib", {}).get(key) for key in ("test", "doctest", "harness")}
        return found | {"targets": cargo.get("test"), "autotests": cargo.get("package", {}).get("autotests")}
    if name == "pyproject.toml":
        tools = tomllib.loads(text).get("tool", {})
        pytest = dict(tools.get("pytest", {}))
        options: dict[str, Any] = pytest.pop("ini_options", {})
        return options | pytest | {tool: tools.get(tool) for tool in ("coverage", "tox", "mypy", "ruff")}
    (parser := configparser.RawConfigParser()).read_string(text)
    return {
        key: value for title in parser if re.search("pytest|coverage", title) for key, value in parser[title].items()
    }


def _with_old_scripts(old: Content | None, new: Content | None) -> Content | None:
    """A package.json with the runner's old settings, and the dependencies that the new code needs."""
    if not (old and new):
        return old
    settings = _settings("package.json", new.data.decode())
    rest = {key: value for key, value in json.loads(new.data or "{}").items() if key not in settings}
    return Content(json.dumps(rest | _settings("package.json", old.data.decode())).encode(), new.mode)
