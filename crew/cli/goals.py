"""Reads a run's goal from the command line, a file or stdin."""

import sys
from pathlib import Path

from crew.cli.console import tell
from crew.launch.launcher import MAX_GOAL
from crew.protocols.errors import CommandError, CrewError
from crew.roles.files.text import decode

_MAX_BYTES = 8 * MAX_GOAL  # more than the longest goal takes in any encoding


def read_goal(argument: str | None, file: Path | None) -> str | None:
    if argument is not None and file is not None:
        raise CrewError("Give the goal as an argument or with --goal-file, not both.")
    if file is None and argument != "-":
        return argument
    file = None if str(file) == "-" else file
    source = f"the goal file {file}" if file else "stdin"
    try:
        data = _read(file)
        if len(data) > _MAX_BYTES:
            raise CrewError(f"A goal takes up to {MAX_GOAL:,} characters. Put the rest in a file in the workspace.")
        goal = decode(data).text.strip()
    except OSError as error:
        raise CrewError(f"Cannot read {source}: {error.strerror}. Name a text file that holds the goal.") from error
    except CommandError as error:
        raise CrewError(f"Cannot take a goal from {source}. {error} Save the goal as plain text.") from error
    if not goal:
        raise CrewError(f"There is no goal: {source} is empty. Write there what the team is to achieve.")
    return goal


def _read(file: Path | None) -> bytes:
    if file:
        with file.expanduser().open("rb") as opened:
            return opened.read(_MAX_BYTES + 1)
    if sys.stdin and sys.stdin.isatty():
        tell("Type the goal, then Ctrl-D on a line of its own.")
    return sys.stdin.buffer.read(_MAX_BYTES + 1) if sys.stdin else b""
