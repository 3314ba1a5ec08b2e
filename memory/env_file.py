"""Finds `.env` files, and reads their variables and secrets."""

import io
import json
import os
import re
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from crew.protocols.errors import CrewError
from crew.protocols.folders import TOOL_FOLDERS
from crew.protocols.patterns import compile_later
from crew.protocols.secrets import url_passwords

if TYPE_CHECKING:
    from dotenv.parser import Binding

_EXAMPLE = compile_later(r"[._-](example|sample|template|tmpl|tpl|dist)s?(?![a-z])", re.IGNORECASE)
_SECRET_NAME = compile_later(
    r"(KEY|TOKEN|CREDENTIAL|(?<![a-z])(PASS|PWD?|PAT|AUTH|SALT|PEPPER))S?(_?\d+)?$"
    r"|SECRET|PASSW(OR)?D|PASSPHRASE|(API|PRIVATE|ACCESS)_?KEY|TOKEN_(PROD|LIVE|DEV|STAGING|TEST|OLD)",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = compile_later(r"_(FILE|PATH|DIR|NAME|URL|URI|HEADER|BACKEND|ALGORITHM|REGION)$", re.IGNORECASE)
MAX_BYTES = 256_000  # of a file that is searched for secrets
MAX_FOLDERS = 2000
MAX_FILES = 200
_OTHER_SYNTAX = compile_later(  # of YAML, cmd and PowerShell
    r"""(?im)^[ \t]*(?:setx? +"?|\$env:|export +)?(\w+)[ \t]*[:=][ \t]*["'“‘]?([^\s"'“”‘’]+)"""
)


class UnreadLine(Struct, frozen=True):
    number: int
    advice: str
    words: frozenset[str]  # among which is the name that it was meant to set; never to be shown


class EnvFile(Struct, frozen=True):
    variables: dict[str, str]  # those that have a value
    unread: list[UnreadLine]


def is_env_file(path: str) -> bool:
    """Whether a path names a `.env*` file other than an example, which holds only placeholders."""
    name = path.rpartition("/")[2]
    return name.startswith(".env") and not _EXAMPLE.search(name)


def secrets_in(data: bytes) -> list[str]:
    """A `.env` file's passwords in URLs and its values under secret-looking names, even in lines commented out."""
    from dotenv.parser import parse_stream

    text = _decode(data)
    pairs: list[tuple[str, str]] = []
    for form in {text, re.sub(r"(?m)^[ \t]*#+[ \t]*(?=(export )?\w+=)", "", text)}:
        for line in parse_stream(io.StringIO(form)):
            pairs.append((line.key or "", line.value or ""))
            if _advice(line):
                pairs += _OTHER_SYNTAX.findall(line.original.string)
    named = (value for key, value in pairs if value and _SECRET_NAME.search(key) and not _ABOUT_A_SECRET.search(key))
    return [*url_passwords(text), *named]


def secrets_in_file(path: Path) -> list[str]:
    """Those of `secrets_in`, or none if the file cannot be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return secrets_in(stream.read(MAX_BYTES))
    return []


def read_variables(path: Path) -> dict[str, str]:
    """The variables that have a value, or none if there is no such file."""
    return read_env_file(path).variables


def read_env_file(path: Path) -> EnvFile:
    """The variables, and the lines that set none though they seem meant to."""
    if not path.is_file():
        return EnvFile({}, [])
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    try:
        text = _decode(path.read_bytes())
    except OSError as error:
        raise CrewError(f"Cannot read {path}: {error}. Fix it, or move it away.") from error
    good, unread = [], []
    for line in parse_stream(io.StringIO(text)):
        source = line.original.string
        if advice := _advice(line):
            blank_lines = source.removesuffix(source.lstrip()).count("\n")
            unread.append(UnreadLine(line.original.line + blank_lines, advice, frozenset(re.findall(r"\w+", source))))
        else:
            good.append(source)
    values = dotenv_values(stream=io.StringIO("".join(good)))
    return EnvFile({name: value for name, value in values.items() if value}, unread)


def _decode(data: bytes) -> str:
    text = data.decode(json.detect_encoding(data), "replace")
    # PowerShell's >> adds UTF-16 to a file in any encoding, and joining files leaves byte-order marks inside.
    return re.sub(r"\r\n?", "\n", re.sub("[\0\ufeff]", "", text))


def _advice(line: "Binding") -> str:
    """How to mend a line that cannot be read. Empty for a good one."""
    name = r"[A-Z_][A-Z\d_]*" if line.value is None else r"[\w.-]+"  # a bare NAME is Docker's way to pass one on
    if line.error or (line.key and not re.fullmatch(name, line.key)):
        return "Write it as NAME=value, and close any quotes."
    if "\ufffd" in (value := line.value or ""):
        return "Save the file as UTF-8."
    return "Use straight quotes, not curly ones." if re.fullmatch("[“‘„].*[”’“]", value) else ""


def find_env_files(root: Path) -> list[Path]:
    """The `.env*` files in a folder and below, nearest to the top first."""
    return search_env_files(root)[0]


def search_env_files(root: Path) -> tuple[list[Path], bool]:
    """Those of `find_env_files`, and whether the search ended before it reached a limit."""
    files: list[Path] = []
    waiting = deque([str(root)])
    for _ in range(MAX_FOLDERS):
        if not waiting or len(files) > MAX_FILES:
            break
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in TOOL_FOLDERS:
                        waiting.append(entry.path)
                elif entry.name.startswith(".env") and is_env_file(entry.name):
                    files.append(Path(entry.path))
    return files[:MAX_FILES], not waiting and len(files) <= MAX_FILES
