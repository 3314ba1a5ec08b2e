"""What the subcommands share of their process: its streams, its exit statuses, and how it starts another."""

import os
import sys
from contextlib import suppress

from crew.protocols.text import printable

CREW = (sys.executable, "-P", "-m", "crew")  # -P: nothing is imported from the current folder
STOPPED, INTERRUPTED = 3, 130


def tell(text: str) -> None:
    with suppress(OSError):  # a closed terminal must not harm the run
        print(printable(text), file=sys.stderr)


def can_show_tui() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)) and os.environ.get("TERM") != "dumb"


def can_ask() -> bool:
    """A question goes to stderr, so stdout may be a pipe."""
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
