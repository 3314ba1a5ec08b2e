"""`--output-schema` and `--print`: a run's answer, for a program to read."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import typer

from crew.cli.terminal import redirected
from crew.protocols.errors import CrewError
from crew.protocols.state import State
from crew.protocols.text import printable


def read_schema(path: Path) -> dict[str, Any]:
    from crew.roles.verification.json_schema import schema_fault

    try:
        schema = json.loads(path.expanduser().read_bytes())  # given bytes, it takes a byte order mark and UTF-16
    except OSError as error:
        raise CrewError(f"--output-schema cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise CrewError(f"--output-schema takes a file of JSON, which {path} is not: {error}.") from None
    if not isinstance(schema, dict):
        raise CrewError(f'--output-schema takes a JSON Schema such as {{"type": "integer"}}, which {path} is not.')
    if fault := schema_fault(schema):
        raise CrewError(f"--output-schema cannot use {path}. {fault}")
    return schema


@contextmanager
def only_the_answer(final_state: Callable[[], State | None]) -> Iterator[None]:
    """Send what the block prints to stderr. If it exits as a run that is done, print that run's answer."""
    try:
        with redirected(1, to=2):
            yield
    except typer.Exit:
        if (state := final_state()) and state.status == "done":
            with suppress(OSError):
                _print(state)
        raise


def _print(state: State) -> None:
    has_output = state.started.setup.get("team", {}).get("output") is not None
    answer = msgspec.json.encode(state.output).decode() if has_output else state.summary.removesuffix("\n")
    sys.stdout.buffer.write(f"{printable(answer) if sys.stdout.isatty() else answer}\n".encode())
    sys.stdout.buffer.flush()
