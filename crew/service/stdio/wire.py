"""Keeps stdin and stdout for the protocol alone."""

import asyncio
import os
import sys
import threading
from contextlib import suppress
from typing import NamedTuple

_MAX_MESSAGE = 50 * 2**20  # bytes


class Wire(NamedTuple):
    """The file descriptors that lead to the client. No child process inherits them."""

    incoming: int
    outgoing: int

    def reader(self) -> asyncio.StreamReader:
        """What the client sends. A daemon thread reads it, so that after a signal the exit waits for no input."""
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(_MAX_MESSAGE)

        def feed() -> None:
            with suppress(RuntimeError):  # the loop has closed
                with suppress(OSError):
                    while data := os.read(self.incoming, 2**16):
                        loop.call_soon_threadsafe(reader.feed_data, data)
                loop.call_soon_threadsafe(reader.feed_eof)

        threading.Thread(target=feed, name="stdin", daemon=True).start()
        return reader


def take_stdio() -> Wire:
    """From here on, whatever else this process or a child prints goes to stderr, and its stdin is empty.

    It is never undone, since a buffer or a function that timed out may print as late as the exit.
    """
    wire = Wire(os.dup(0), os.dup(1))
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return wire
