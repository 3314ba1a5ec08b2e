"""On the command line, sends what the user's functions print to stderr, to keep stdout clean for `--json`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

_diverted = ContextVar("diverted", default=False)
_reserved = False


def reserve_stdout() -> None:
    """For a process that is Crew's own. In any other, `sys.stdout` is the program's, and is left alone."""
    global _reserved
    _reserved = True


class _RoutedStdout:
    def __init__(self, stdout: TextIO) -> None:
        self._stdout = stdout

    def __getattr__(self, name: str) -> Any:
        # stderr is routed too after redirect_stderr(sys.stdout).
        stderr = sys.__stderr__ if isinstance(sys.stderr, _RoutedStdout) else sys.stderr
        return getattr(stderr if _diverted.get() else self._stdout, name)


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Affects only this context and its copies. `sys.stdout` stays wrapped: a timed-out function may still print."""
    if _reserved and not isinstance(sys.stdout, _RoutedStdout):
        sys.stdout = _RoutedStdout(sys.stdout)
    token = _diverted.set(True)
    try:
        yield
    finally:
        _diverted.reset(token)
