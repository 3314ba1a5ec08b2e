"""What every kind does around a command: a private folder, and a reason when it cannot start."""

import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from crew.protocols.errors import CommandError
from crew.sandbox.paths import SCRATCH_PREFIX, real


@asynccontextmanager
async def scratch_for(command: str) -> AsyncIterator[Path]:
    if "\0" in command:
        raise CommandError("The command holds a NUL character. Write it as an escape, as in printf '\\0'.")
    try:
        folder = TemporaryDirectory(prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True)
        try:
            yield real(folder.name)
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(folder.cleanup)
    except UnicodeEncodeError as error:
        raise CommandError(f"The command is not valid text ({error.reason}). Write it again.") from error
    except OSError as error:
        if error.errno == errno.E2BIG:
            raise CommandError("The command is too long to start. Write it to a file, and run that.") from error
        raise CommandError(f"The command could not start: {error}") from error
