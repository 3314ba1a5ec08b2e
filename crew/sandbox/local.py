"""The base of sandboxes that run a command as a local process. Each kind only wraps the command line."""

import os
from abc import abstractmethod
from pathlib import Path

import anyio

from crew.protocols.ports import Execution
from crew.sandbox.base import Confinement, Sandbox
from crew.sandbox.environment import prepare_scratch, settings_script, variables
from crew.sandbox.git_settings import GitSettings, as_variables, git_settings
from crew.sandbox.output import Output
from crew.sandbox.paths import real, system_program
from crew.sandbox.process import run_process


class LocalSandbox(Sandbox):
    def __init__(self) -> None:
        self._shell = system_program("bash") or "/bin/sh"

    @abstractmethod
    def wrap(self, line: list[str], confinement: Confinement, scratch: Path) -> list[str]:
        """A command line that runs `line` confined. Its program is an absolute path."""

    async def _run(
        self, scratch: Path, command: str, confinement: Confinement, seconds: float, output: Output
    ) -> Execution:
        root = real(confinement.root)
        git = await anyio.to_thread.run_sync(git_settings, real(confinement.original or root))
        line = await anyio.to_thread.run_sync(self._prepare, command, confinement, scratch, git)
        environment = variables(root, scratch, bool(confinement.network)) | as_variables(git.overrides)
        network = confinement.private_network
        environment |= network.variables if network else {}
        namespaces = network.namespaces if network else ()
        return await run_process(line, root, environment, scratch, seconds, output, confinement.memory_mb, namespaces)

    def _prepare(self, command: str, confinement: Confinement, scratch: Path, git: GitSettings) -> list[str]:
        prepare_scratch(scratch, git)
        line = [self._shell, "-c", "--", command]
        if settings := settings_script(confinement.env, confinement.memory_mb):
            (file := scratch / "bin/.settings").write_bytes(os.fsencode(settings))  # others can see a command line
            line = [self._shell, "-c", '. "$0"; exec "$@"', str(file), *line]
        return self.wrap(line, confinement, scratch)


class Unconfined(LocalSandbox):
    name = "none"
    confines = False

    def wrap(self, line: list[str], confinement: Confinement, scratch: Path) -> list[str]:
        return line
