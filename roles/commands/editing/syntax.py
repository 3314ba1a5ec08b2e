"""Finds syntax errors in Python, JSON, TOML and YAML files, without running or loading anything in them."""

import json
import re
import time
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

from crew.protocols.text import one_line

MAX_CHECKED = 300_000  # characters
YAML_SECONDS = 1.0

_SOURCE_NAME = "<syntax check>"


class Fault(NamedTuple):
    language: str
    line: int
    message: str


def is_checked(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _PARSERS


def find_fault(path: str, text: str) -> Fault | None:
    """The first syntax error in a file's text. None too for a file of another kind, or one that is too large."""
    parse = _PARSERS.get(PurePosixPath(path).suffix.lower())
    if not parse or len(text) > MAX_CHECKED or not text.strip():
        return None
    try:
        fault = parse(text)
    except (RecursionError, MemoryError, ValueError):  # past a limit of the parser, which proves nothing
        return None
    return fault and Fault(fault.language, min(fault.line, text.rstrip().count("\n") + 1), one_line(fault.message, 160))


def new_fault(path: str, before: str, after: str) -> Fault | None:
    """The syntax error that a change brought in. One that was there before may be a template's, or a dialect's."""
    fault = find_fault(path, after)
    old = fault and find_fault(path, before)
    if not fault or not old or re.sub(r"\d+", "", old.message) != re.sub(r"\d+", "", fault.message):
        return fault
    same_place = old.line == fault.line or before.split("\n")[old.line - 1] == after.split("\n")[fault.line - 1]
    return None if same_place else fault


def _python(text: str) -> Fault | None:
    # `catch_warnings` is not safe in threads.
    warnings.filterwarnings("ignore", module=_SOURCE_NAME)
    try:
        compile(text, _SOURCE_NAME, "exec", dont_inherit=True)  # `ast.parse` misses a `return` outside a function
    except SyntaxError as error:
        return Fault("Python", error.lineno or 1, error.msg)
    return None


def _json(text: str) -> Fault | None:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return Fault("JSON", error.lineno, error.msg.removesuffix(" at").removesuffix(" starting"))
    return None


def _toml(text: str) -> Fault | None:
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:  # it has no fields before Python 3.14
        message, _, place = str(error).rpartition(" (at ")
        line = re.search(r"\d+", place)
        return Fault("TOML", int(line[0]) if line else text.count("\n") + 1, message)
    return None


def _yaml(text: str) -> Fault | None:
    import yaml

    deadline = time.monotonic() + YAML_SECONDS
    try:
        for _ in yaml.parse(text, yaml.SafeLoader):  # events only, so any tag passes and no alias is expanded
            if time.monotonic() > deadline:
                break
    except yaml.MarkedYAMLError as error:
        return Fault("YAML", error.problem_mark.line + 1 if error.problem_mark else 1, error.problem or "")
    except yaml.reader.ReaderError as error:
        return Fault("YAML", text.count("\n", 0, error.position) + 1, error.reason)
    return None


_PARSERS: dict[str, Callable[[str], Fault | None]] = {
    ".py": _python,
    ".pyi": _python,
    ".json": _json,
    ".toml": _toml,
    ".yaml": _yaml,
    ".yml": _yaml,
}
