"""Opens the TUI in a child process, so that neither it nor the run can block the other."""

import os
import shutil
import sys
import tempfile
import termios
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import anyio

from crew.cli.console import CREW
from crew.memory.journal.runs import RunFolder

# Restores ordinary keys, the main screen and the cursor, and turns off mouse and paste reports.
_RESET = b"\x1b[<u\x1b[?1000l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?2048l\x1b[?1049l\x1b[?7h\x1b[?25h"


async def show_tui(folder: RunFolder) -> bool:
    """Show the TUI until the user quits it. Returns False if it failed."""
    while not folder.last_seq():
        await anyio.sleep(0.02)
    with _output_buffered() as terminal, ExitStack() as stack:
        stack.enter_context(suppress(termios.error))  # the terminal may be gone
        stack.callback(termios.tcsetattr, 0, termios.TCSANOW, termios.tcgetattr(0))
        command = [*CREW, "watch", "--owned", "--", folder.id]
        process = await anyio.open_process(command, stdin=None, stdout=terminal, stderr=terminal)
        try:
            await process.wait()
        finally:
            if process.returncode is None:
                process.terminate()
                with anyio.move_on_after(3, shield=True):
                    await process.wait()
            if process.returncode is None:
                process.kill()
            if process.returncode is None or process.returncode < 0:  # it was killed before it could reset the terminal
                with suppress(OSError):
                    os.write(terminal, _RESET)
    return process.returncode == 0


@contextmanager
def redirected(descriptor: int, to: int) -> Iterator[int]:
    """Point a file descriptor elsewhere, for child processes too. Yields a copy of the original."""
    original = os.dup(descriptor)
    os.dup2(to, descriptor)
    try:
        yield original
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(original, descriptor)
        os.close(original)


@contextmanager
def _output_buffered() -> Iterator[int]:
    """Buffer this process's output, which would corrupt the screen, and print it afterwards. Yields the real stdout."""
    with tempfile.TemporaryFile() as held:
        try:
            with redirected(1, to=held.fileno()) as terminal, redirected(2, to=held.fileno()):
                yield terminal
        finally:
            held.seek(0)
            with suppress(OSError):
                shutil.copyfileobj(held, sys.stderr.buffer)
                sys.stderr.flush()
