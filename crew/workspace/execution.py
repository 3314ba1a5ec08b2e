"""Runs shell commands in the sandbox, on the workspace or on a copy of it."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from anyio.to_thread import run_sync

from crew.protocols.errors import CommandError, CrewError
from crew.protocols.ports import Execution
from crew.sandbox import Sandbox, choose_sandbox
from crew.sandbox.base import scratch_for
from crew.sandbox.environment import project_environment
from crew.workspace.protection import Protection
from crew.workspace.rules import Rules
from crew.workspace.scratch_copy import copy_workspace
from crew.workspace.tree import Tree
from crew.workspace.watch import Watch


class Executor:
    """`watching(thread)` records what a block changes in the workspace."""

    def __init__(
        self,
        tree: Tree,
        protection: Protection,
        rules: Rules,
        watching: Callable[[str], AbstractAsyncContextManager[Watch]],
    ) -> None:
        self.tree, self.protection, self.rules, self.watching = tree, protection, rules, watching
        self._sandbox: Sandbox | None = None

    async def execute(self, thread: str, command: str, timeout_seconds: float) -> Execution:
        try:
            sandbox = await self._chosen_sandbox()
            async with self.watching(thread) as watch:
                confinement = self.rules.confinement(self.tree.root, watch.read_only)
                execution = await sandbox.run(command, confinement, timeout_seconds)
        except CrewError as error:
            raise CommandError(str(error)) from error
        return Execution(execution.exit_code, execution.output + watch.report())

    async def execute_on_copy(self, command: str, timeout_seconds: float) -> Execution:
        """Run a shell command on a temporary copy of the workspace, and keep nothing that it did."""
        root = self.tree.root
        try:
            sandbox = await self._chosen_sandbox()
            async with scratch_for(command) as scratch:
                copy = scratch / "copy" / root.name
                await run_sync(copy_workspace, self.tree, copy, self.protection.hides)
                confinement = self.rules.confinement(copy, original=root)
                # uv would install the copy into the environment that it shares with the workspace.
                line = f"export UV_NO_SYNC=1; {command}" if project_environment(root) else command
                execution = await sandbox.run_with(scratch, line, confinement, timeout_seconds)
        except CrewError as error:
            raise CommandError(str(error)) from error
        return Execution(execution.exit_code, execution.output.replace(str(copy), str(root)))

    async def _chosen_sandbox(self) -> Sandbox:
        self._sandbox = self._sandbox or await run_sync(choose_sandbox, self.rules.sandbox)
        return self._sandbox


class Executing:
    """The part of one conversation's `Workspace` that runs programs."""

    _executor: Executor
    _thread: str

    async def execute(self, command: str, timeout_seconds: float) -> Execution:
        return await self._executor.execute(self._thread, command, timeout_seconds)
