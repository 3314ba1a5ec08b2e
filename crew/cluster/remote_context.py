"""Runs a task on a Dask worker, forwarding model calls and events to the run's process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import anyio
import msgspec

from crew.cluster import messages as m
from crew.cluster.task_client import TaskClient
from crew.cluster.worker_copy import WorkerCopy
from crew.protocols.conversation import Tool
from crew.protocols.events import Event
from crew.protocols.ports import AgentContext, Hooks
from crew.protocols.records import Call, Outcome, Result
from crew.protocols.secrets import MASK, Secrets
from crew.protocols.threads import Thread
from crew.roles.catalog import BUILTINS, group_of
from crew.roles.command import Builtin, Recovery
from crew.roles.loop import converse
from crew.roles.toolbox import Toolbox


class RemoteContext:
    """The `AgentContext` of a task on a worker."""

    def __init__(self, client: TaskClient, start: m.Start, copy: WorkerCopy) -> None:
        self._client, self.copy = client, copy
        self._forwarded = [_ForwardedCommand(*command) for command in start.forwarded.items()]
        self.agent = start.agent
        self.guarded: Sequence[str] = start.guarded
        self.workspace = self.copy.view(start.state.thread.id, start.agent.writable)
        self.secrets = Secrets([])  # a worker is sent none, so only passwords in URLs are found
        self.hooks: Hooks | None = self if start.hooked else None
        self._concluded = False
        self._interrupted: str | None = None  # a call's id
        self._block = anyio.CancelScope()

    async def converse(self) -> None:
        await converse(self, Toolbox(self._forwarded, _WORKER_COMMANDS))

    async def thread(self) -> Thread:
        return self._client.thread

    async def record(self, event: Event) -> None:
        assert isinstance(event, m.Recordable)
        await self._client.call(m.Record(event))

    async def ask_model(self) -> None:
        await self._client.call(m.AskModel())

    async def forward(self, call: Call) -> Result:
        await self._client.call(m.Forward())
        self._concluded = True
        return Result("")

    async def before_command(self) -> None:
        await self._client.call(m.BeforeCommand())

    async def after_command(self, result: Result) -> Result:
        if self._concluded:  # it was forwarded, and has been through the hooks
            return result
        changed: Result = await self._client.call(m.AfterCommand(_with_text(result, result.text)), Result)
        return changed

    async def ask_person(self, kind: Literal["approval", "question"], text: str) -> str:
        return str(await self._client.call(m.AskPerson(kind, text), str))

    async def known_links(self) -> set[str]:
        return set(await self._client.call(m.KnownLinks(), list[str]))

    async def review(self, summary: str) -> Outcome | None:
        if fault := self.copy.undelivered_outputs():
            return Outcome(False, fault)
        judgement: Outcome | None = await self._client.call(m.Review(summary), Outcome | None)
        return judgement

    async def conclude(self, result: Result) -> None:
        if not self._concluded:
            await self._client.call(m.Conclude(_with_text(result, result.text + self.copy.large_files_note())))
        self._concluded = False

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        with anyio.CancelScope() as self._block:
            self._cancel_if_interrupted()
            yield

    def interrupt(self, call: str) -> None:
        self._interrupted = call
        self._cancel_if_interrupted()

    def _cancel_if_interrupted(self) -> None:
        if any(call.id == self._interrupted for call in self._client.thread.pending[:1]):
            self._block.cancel()


def _with_text(result: Result, text: str) -> Result:
    return msgspec.structs.replace(result, text=text.encode(errors="replace").decode())  # a name may be any bytes


class _WorkerCommand(Builtin):
    """A built-in command that first brings the worker's copy of the workspace up to date."""

    async def run(self, ctx: AgentContext, args: dict[str, Any]) -> Result:
        assert isinstance(ctx, RemoteContext)
        if _needs_secrets(self.name, args):
            return await ctx.forward(Call("", self.name, args))
        await ctx.copy.refresh()
        return await super().run(ctx, args)


def _needs_secrets(name: str, args: dict[str, Any]) -> bool:
    """Only the run's process knows what a mask stands for, or that a read starts in the middle of a secret."""
    if group_of(name) == "editing":
        return any(MASK in value for value in args.values() if isinstance(value, str))
    return name == "read_file" and args.get("column", 1) > 1


_WORKER_COMMANDS = {name: _WorkerCommand(command.action, command.recovery) for name, command in BUILTINS.items()}


@dataclass(frozen=True)
class _ForwardedCommand:
    """A stand-in for a command that the run's process checks and runs."""

    name: str
    recovery: Recovery
    needs_team = True
    tool = Tool("", "", {})  # never offered: requests are made in the run's process

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        return args

    async def run(self, ctx: AgentContext, args: dict[str, Any]) -> Result:
        return await ctx.forward(Call("", self.name, args))
