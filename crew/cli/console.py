"""Shared by the subcommands: printing to stderr, terminal checks, exit statuses, and the command that runs Crew."""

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
    """Whether the user can be prompted. Prompts go to stderr, so stdout may be a pipe."""
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
