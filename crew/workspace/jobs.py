"""The background jobs of one conversation, and the network that they share with its other commands."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import anyio

from crew.protocols.errors import CommandError
from crew.protocols.ports import Execution, JobState
from crew.sandbox.output import Output

if TYPE_CHECKING:
    from crew.sandbox.network import PrivateNetwork

_MOST_RUNNING = 8


class Job:
    def __init__(self, id: str, run: Callable[[Output], Awaitable[Execution]]) -> None:
        self.id, self._output, self._scope = id, Output(), anyio.CancelScope()
        self._ended: Execution | None = None
        self.task = asyncio.create_task(self._run(run))  # it outlives the command that starts it

    async def _run(self, run: Callable[[Output], Awaitable[Execution]]) -> None:
        with self._scope:
            try:
                self._ended = await run(self._output)
            except CommandError as error:
                self._ended = Execution(None, str(error))

    def state(self) -> JobState:
        if self.task.done():
            self.task.result()  # raises what went wrong in Crew itself
        return JobState(self.id, not self.task.done(), self._ended or Execution(None, self._output.text()))

    async def wait(self, seconds: float | None = None) -> None:
        await asyncio.wait([self.task], timeout=seconds)

    async def stop(self) -> None:
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            await self.wait()


class Jobs:
    def __init__(self) -> None:
        self.network: PrivateNetwork | None = None
        self._jobs: dict[str, Job] = {}

    def start(self, run: Callable[[Output], Awaitable[Execution]]) -> Job:
        if len(running := [id for id, job in self._jobs.items() if not job.task.done()]) >= _MOST_RUNNING:
            raise CommandError(f"A task can run {_MOST_RUNNING} jobs at once. Stop one of {', '.join(running)} first.")
        id = str(len(self._jobs) + 1)
        self._jobs[id] = Job(id, run)
        return self._jobs[id]

    def find(self, id: str) -> Job:
        if job := self._jobs.get(id.lower().removeprefix("job").strip()):
            return job
        known = (
            f"Yours are: {', '.join(self._jobs)}." if self._jobs else "Jobs end with their task, or if the run stops."
        )
        raise CommandError(f"You have no job '{id}'. {known}")

    async def stop(self) -> None:
        for job in self._jobs.values():
            await job.stop()

    async def close(self) -> None:
        await self.stop()
        if self.network:
            self.network.close()
