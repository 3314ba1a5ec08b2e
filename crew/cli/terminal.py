"""Lending the terminal to the TUI. It is a process of its own, so neither it nor the run can hold up the other."""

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

# Ordinary keys, no mouse or paste reports, the main screen, a cursor.
_RESET = b"\x1b[<u\x1b[?1000l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?2048l\x1b[?1049l\x1b[?7h\x1b[?25h"


async def show_tui(folder: RunFolder) -> bool:
    """Until the person leaves it. False if it failed."""
    while not folder.last_seq():
        await anyio.sleep(0.02)
    with _output_held() as terminal, _modes_kept():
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
            if process.returncode is None or process.returncode < 0:  # it could not tidy up
                with suppress(OSError):
                    os.write(terminal, _RESET)
    return process.returncode == 0


@contextmanager
def _output_held() -> Iterator[int]:
    """What a tool or a library prints would spoil the screen, so it is printed afterwards. Gives the real stdout."""
    with tempfile.TemporaryFile() as held:
        real = {number: os.dup(number) for number in (1, 2)}
        for number in real:
            os.dup2(held.fileno(), number)
        try:
            yield real[1]
        finally:
            for number, copy in real.items():
                os.dup2(copy, number)
                os.close(copy)
            held.seek(0)
            with suppress(OSError):
                shutil.copyfileobj(held, sys.stderr.buffer)
                sys.stderr.flush()


@contextmanager
def _modes_kept() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(suppress(termios.error))  # the terminal may be gone
        stack.callback(termios.tcsetattr, 0, termios.TCSANOW, termios.tcgetattr(0))
        yield
