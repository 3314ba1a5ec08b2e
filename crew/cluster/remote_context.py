"""A task on a worker: its `AgentContext` is the owner's `LocalContext`, at the far end of a channel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import anyio
import msgspec

from crew.cluster import messages as m
from crew.cluster.connection import Channel
from crew.cluster.worker_copy import Mirror, Source
from crew.protocols.conversation import Tool
from crew.protocols.errors import CommandError
from crew.protocols.events import Event
from crew.protocols.ports import AgentContext
from crew.protocols.records import Call, Outcome, Result
from crew.protocols.threads import Thread
from crew.roles.catalog import BUILTINS
from crew.roles.command import Command, Recovery
from crew.roles.loop import converse
from crew.roles.toolbox import Toolbox
from crew.workspace.tracker import Change


class Owner:
    """The calls of one task, one at a time. Each reply says where its conversation stands."""

    def __init__(self, channel: Channel[m.Order], position: m.Position) -> None:
        self._channel = channel
        self.thread = replace(position.thread, effects=list(position.effects))

    async def call(self, request: m.Request, returns: Any = None) -> Any:
        self._channel.send(request)
        with anyio.CancelScope(shield=True):  # or the next call would get this one's reply; a stop closes the channel
            reply = await self._channel.receive()
        assert isinstance(reply, m.Reply)
        self.thread = replace(reply.position.thread, effects=list(reply.position.effects))
        if reply.error is not None:
            raise CommandError(reply.error)
        return msgspec.json.decode(reply.value, type=returns)


@dataclass(frozen=True)
class RemoteFiles(Source):
    _owner: Owner

    async def news(self) -> dict[str, str | None]:
        return dict(await self._owner.call(m.News(), dict[str, str | None]))

    async def fetch(self, versions: list[str]) -> list[bytes]:
        return list(await self._owner.call(m.Fetch(versions), list[bytes]))

    async def upload(self, contents: list[bytes]) -> None:
        await self._owner.call(m.Upload(contents))

    async def write(self, changes: list[Change]) -> bool:
        return bool(await self._owner.call(m.Write(changes), bool))

    async def hand_in(self, changes: list[Change]) -> str:
        return str(await self._owner.call(m.HandIn(changes), str))

    async def settle(self) -> None:
        await self._owner.call(m.Settle())


class RemoteContext:
    def __init__(self, channel: Channel[m.Order], start: m.Start, mirror_of: Callable[[Source], Mirror]) -> None:
        self._owner = Owner(channel, start.position)
        self._mirror, self._at_home = mirror_of(RemoteFiles(self._owner)), start.at_home
        self.agent = start.agent
        self.guarded: Sequence[str] = start.guarded
        self.workspace = self._mirror.view(start.position.thread.id, start.agent.writable)
        self._concluded = False
        self._interrupted: str | None = None  # a call's id
        self._block = anyio.CancelScope()

    async def converse(self) -> None:
        here = {name: _Refreshing(command, self._mirror) for name, command in BUILTINS.items()}
        await converse(self, Toolbox([_AtHome(*command) for command in self._at_home.items()], here))

    async def thread(self) -> Thread:
        return self._owner.thread

    async def record(self, event: Event) -> None:
        assert isinstance(event, m.Recordable)
        await self._owner.call(m.Record(event))

    async def ask_model(self) -> None:
        await self._owner.call(m.AskModel())

    async def forward(self, call: Call) -> Result:
        await self._owner.call(m.Forward())
        self._concluded = True
        return Result("")

    async def ask_person(self, kind: Literal["approval", "question"], text: str) -> str:
        return str(await self._owner.call(m.AskPerson(kind, text), str))

    async def known_links(self) -> set[str]:
        return set(await self._owner.call(m.KnownLinks(), list[str]))

    async def review(self, summary: str) -> Outcome | None:
        if fault := self._mirror.stranded():
            return Outcome(False, fault)
        judgement: Outcome | None = await self._owner.call(m.Review(summary), Outcome | None)
        return judgement

    async def conclude(self, result: Result) -> None:
        if not self._concluded:
            text = (result.text + self._mirror.untold()).encode(errors="replace").decode()  # a name may be any bytes
            await self._owner.call(m.Conclude(msgspec.structs.replace(result, text=text)))
        self._concluded = False

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        with anyio.CancelScope() as self._block:
            self._cut_short()
            yield

    def interrupt(self, call: str) -> None:
        self._interrupted = call
        self._cut_short()

    def _cut_short(self) -> None:
        if any(call.id == self._interrupted for call in self._owner.thread.pending[:1]):
            self._block.cancel()


@dataclass(frozen=True)
class _Refreshing:
    """A command that runs here, on files that it first brings up to date."""

    _command: Command
    _mirror: Mirror
    needs_team = False

    @property
    def name(self) -> str:
        return self._command.name

    @property
    def tool(self) -> Tool:
        return self._command.tool

    @property
    def recovery(self) -> Recovery:
        return self._command.recovery

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        return self._command.check(args)

    async def run(self, ctx: AgentContext, args: dict[str, Any]) -> Result:
        await self._mirror.refresh()
        return await self._command.run(ctx, args)


@dataclass(frozen=True)
class _AtHome:
    """A command that the owner checks and runs."""

    name: str
    recovery: Recovery
    needs_team = True

    @property
    def tool(self) -> Tool:
        return Tool(self.name, "", {})

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        return args

    async def run(self, ctx: AgentContext, args: dict[str, Any]) -> Result:
        return await ctx.forward(Call("", self.name, args))
