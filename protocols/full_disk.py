"""Tells a full disk from other errors of files. No agent can mend one, so it stops the run, and fails no step."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from crew.protocols.errors import Halt


def is_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def disk_full(place: object) -> Halt:
    return Halt(f"The disk that holds {place} is full. Free some space, then resume.")


@contextmanager
def suppress_unless_full() -> Iterator[None]:
    """Like `suppress(OSError)`, but a full disk is raised."""
    try:
        yield
    except OSError as error:
        if is_full(error):
            raise
