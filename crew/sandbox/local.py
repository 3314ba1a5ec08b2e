"""The base of sandboxes that run a command as a local process. Each kind only wraps the command line."""

import os
import shutil
from abc import abstractmethod
from pathlib import Path

import anyio

from crew.protocols.ports import Execution
from crew.sandbox.base import Confinement, Sandbox
from crew.sandbox.environment import prepare_scratch, settings_script, variables
from crew.sandbox.paths import real
from crew.sandbox.process import run_process


def system_program(name: str) -> str | None:
    """Find a program, in the system's folders first, since PATH may lead into a workspace."""
    found = shutil.which(name, path=os.defpath) or shutil.which(name)
    return found and str(real(Path(found).parent) / name)


class LocalSandbox(Sandbox):
    def __init__(self) -> None:
        self._shell = system_program("bash") or "/bin/sh"

    @abstractmethod
    def wrap(self, line: list[str], confinement: Confinement, scratch: Path) -> list[str]:
        """A command line that runs `line` confined. Its program is an absolute path."""

    async def run_with(self, scratch: Path, command: str, confinement: Confinement, seconds: float) -> Execution:
        root = real(confinement.root)
        line = await anyio.to_thread.run_sync(self._prepare, command, confinement, scratch)
        environment = variables(root, scratch, confinement.network)
        return await run_process(line, root, environment, scratch, seconds)

    def _prepare(self, command: str, confinement: Confinement, scratch: Path) -> list[str]:
        prepare_scratch(scratch)
        line = [self._shell, "-c", "--", command]
        if settings := settings_script(confinement.env, confinement.memory_mb):
            (file := scratch / "bin/.settings").write_bytes(os.fsencode(settings))  # others can see a command line
            line = [self._shell, "-c", '. "$0"; exec "$@"', str(file), *line]
        return self.wrap(line, confinement, scratch)


class Unconfined(LocalSandbox):
    name = "none"

    def wrap(self, line: list[str], confinement: Confinement, scratch: Path) -> list[str]:
        return line
