"""Standard output is the program's own, as with `--json`, so what the user's functions print goes to stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

_diverted = ContextVar("diverted", default=False)


class _Switch:
    def __init__(self, stdout: TextIO) -> None:
        self._stdout = stdout

    def __getattr__(self, name: str) -> Any:
        stderr = sys.__stderr__ if isinstance(sys.stderr, _Switch) else sys.stderr  # after redirect_stderr(sys.stdout)
        return getattr(stderr if _diverted.get() else self._stdout, name)


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """For this context and its copies alone. The switch stays, as a function that timed out may print at any time."""
    if not isinstance(sys.stdout, _Switch):
        sys.stdout = _Switch(sys.stdout)
    token = _diverted.set(True)
    try:
        yield
    finally:
        _diverted.reset(token)
