"""Runs shell commands in the sandbox, on the workspace or on a copy of it."""

import math
import shlex
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from msgspec import structs

from crew.protocols.errors import CommandError, CrewError
from crew.protocols.ports import Execution, JobState
from crew.sandbox import Confinement, Sandbox, choose_sandbox
from crew.sandbox.base import scratch_for
from crew.sandbox.environment import project_environment
from crew.sandbox.output import Output
from crew.sandbox.refusals import refusals_in
from crew.workspace.jobs import Jobs
from crew.workspace.protection import Protection
from crew.workspace.rules import Rules
from crew.workspace.scratch_copy import copy_workspace, editable_folders
from crew.workspace.tree import Tree
from crew.workspace.watch import Watch

Watching = Callable[[str], AbstractAsyncContextManager[Watch]]
_SECONDS_TO_FAIL = 0.5  # a job that ends so soon is reported as ended when it is started


class Executor:
    """`watching(thread)` records what a block changes in the workspace."""

    def __init__(
        self,
        tree: Tree,
        protection: Protection,
        rules: Rules,
        watching: Watching,
    ) -> None:
        self.tree, self.protection, self.rules, self.watching = tree, protection, rules, watching
        self._sandbox: Sandbox | None = None
        self._jobs: dict[str, tuple[Jobs, Watching]] = {}  # by conversation
        self.started_jobs: set[str] = set()  # the conversations that have had one
        self._told: set[str] = set()  # the keys of the refusals that the user has heard of

    async def execute(self, thread: str, command: str, timeout_seconds: float) -> Execution:
        return self._with_news(await self._execute(self.watching, thread, command, timeout_seconds))

    @asynccontextmanager
    async def jobs_of(self, thread: str, watching: Watching | None = None) -> AsyncIterator[None]:
        """Let a conversation start jobs during a block, and stop them after it."""
        self._jobs[thread] = (jobs := Jobs(), watching or self.watching)
        try:
            yield
        finally:
            await jobs.close()
            del self._jobs[thread]

    async def stop_jobs(self, thread: str) -> None:
        await self._jobs_in(thread)[0].stop()

    async def start_job(self, thread: str, command: str) -> JobState:
        jobs, watching = self._jobs_in(thread)
        self.started_jobs.add(thread)
        note = "" if jobs.network else await self._share_network(jobs)
        job = jobs.start(partial(self._execute, watching, thread, command, math.inf))
        await job.wait(_SECONDS_TO_FAIL)
        state = await self.job(thread, job.id)
        return structs.replace(state, execution=structs.replace(state.execution, output=state.execution.output + note))

    async def job(self, thread: str, id: str, stop: bool = False) -> JobState:
        job = self._jobs_in(thread)[0].find(id)
        if stop:
            await job.stop()
        state = job.state()
        return structs.replace(state, execution=self._with_news(state.execution))

    def _jobs_in(self, thread: str) -> tuple[Jobs, Watching]:
        if thread not in self._jobs:
            raise CommandError("Only a task can have background jobs. Start a server and use it in one command.")
        return self._jobs[thread]

    async def _share_network(self, jobs: Jobs) -> str:
        """Put a conversation's commands in one network from now on. Returns a note if that cannot be done."""
        try:
            sandbox, network = await self._chosen_sandbox(), self.rules.network
            if sandbox.confines and network is not True:
                with anyio.CancelScope(shield=True):
                    jobs.network = await run_sync(sandbox.private_network, network or ())
        except CrewError:
            return "\n[In this sandbox, other commands reach a job's ports only with `sandbox.network: true`.]"
        return ""

    async def _execute(
        self, watching: Watching, thread: str, command: str, seconds: float, output: Output | None = None
    ) -> Execution:
        network = self._jobs[thread][0].network if thread in self._jobs else None
        try:
            sandbox = await self._chosen_sandbox()
            async with watching(thread) as watch:
                confinement = replace(self.rules.confinement(self.tree.root, watch.read_only), private_network=network)
                ran = await sandbox.run(command, confinement, seconds, output)
            ran = await run_sync(_explained, ran, sandbox, confinement)
        except CrewError as error:
            raise CommandError(str(error)) from error
        return structs.replace(ran, output=ran.output + watch.report())

    def _with_news(self, ran: Execution) -> Execution:
        """Keeps only the refusals that are new to the user."""
        new = tuple(refusal for refusal in ran.refusals if refusal.key not in self._told)
        self._told.update(refusal.key for refusal in new)
        return structs.replace(ran, refusals=new)

    async def execute_on_copy(
        self, command: str, timeout_seconds: float, alter: Callable[[Path], None] | None = None
    ) -> Execution:
        """Run a shell command on a copy of the workspace, after `alter(copy)`, and keep nothing that it did."""
        root = self.tree.root
        try:
            sandbox = await self._chosen_sandbox()
            async with scratch_for(command) as scratch:
                copy = scratch / "copy" / root.name
                await run_sync(copy_workspace, self.tree, copy, self.protection.hides)
                if alter:
                    await run_sync(alter, copy)
                confinement = self.rules.confinement(copy, original=root)
                line = await run_sync(self._python_on_copy) + command
                ran = await sandbox.run_with(scratch, line, confinement, timeout_seconds)
                ran = await run_sync(_explained, ran, sandbox, confinement)
        except CrewError as error:
            raise CommandError(str(error)) from error
        return self._with_news(structs.replace(ran, output=ran.output.replace(str(copy), str(root))))

    def _python_on_copy(self) -> str:
        """Shell lines that make the workspace's virtual environment serve a copy."""
        if not (venv := project_environment(self.tree.root)):
            return ""
        folders = ":".join(f'"$PWD"/{shlex.quote(folder)}' for folder in editable_folders(self.tree, venv))
        path = f'export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{folders}; ' if folders else ""
        return f"export UV_NO_SYNC=1; {path}"  # or uv would install the copy into that environment

    async def _chosen_sandbox(self) -> Sandbox:
        self._sandbox = self._sandbox or await run_sync(choose_sandbox, self.rules.sandbox)
        return self._sandbox


def _explained(ran: Execution, sandbox: Sandbox, confinement: Confinement) -> Execution:
    """Adds what the sandbox refused, and a line of output on each for the agent."""
    found = {each.key: each for each in (*(refusals_in(ran, confinement) if sandbox.confines else ()), *ran.refusals)}
    notes = "".join(f"\n[{refusal.text} That is for the user to decide.]" for refusal in found.values())
    return Execution(ran.exit_code, ran.output + notes, tuple(found.values()))


class Executing:
    """The part of one conversation's `Workspace` that runs programs."""

    _executor: Executor
    _thread: str

    async def execute(self, command: str, timeout_seconds: float) -> Execution:
        return await self._executor.execute(self._thread, command, timeout_seconds)

    async def execute_on_copy(self, command: str, timeout_seconds: float) -> Execution:
        return await self._executor.execute_on_copy(command, timeout_seconds)

    async def start_job(self, command: str) -> JobState:
        return await self._executor.start_job(self._thread, command)

    async def job(self, id: str, stop: bool = False) -> JobState:
        return await self._executor.job(self._thread, id, stop)
