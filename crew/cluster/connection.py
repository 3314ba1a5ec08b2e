"""One connection between the run's process and a worker, with a numbered channel for each task."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import anyio
import msgspec
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from distributed.comm import Comm

from crew.cluster.messages import Message

T = TypeVar("T")


class Disconnected(Exception):
    """The other side has gone, or has closed this channel."""


class Connection(Generic[T]):
    """Sends and routes messages. One for a closed channel is dropped, so a replaced worker can do no harm."""

    def __init__(self, comm: Comm, incoming: Any) -> None:
        self._comm = comm
        self._decode: Callable[[bytes], tuple[int, T]] = msgspec.json.Decoder(tuple[int, incoming]).decode
        self._outgoing: list[bytes] = []
        self._queued = anyio.Event()
        self._channels: dict[int, MemoryObjectSendStream[T]] = {}
        self.open = True

    @property
    def load(self) -> int:
        return len(self._channels)

    def send(self, number: int, message: Message) -> None:
        self._outgoing.append(msgspec.json.encode((number, message)))
        self._queued.set()

    @contextmanager
    def channel(self, number: int) -> Iterator["Channel[T]"]:
        self._channels[number], inbox = anyio.create_memory_object_stream[T](math.inf)
        if not self.open:
            self.close_channel(number)
        try:
            with inbox:
                yield Channel(self, number, inbox)
        finally:
            self.close_channel(number)

    def deliver(self, number: int, message: T) -> None:
        if channel := self._channels.get(number):
            channel.send_nowait(message)

    def close_channel(self, number: int) -> None:
        if channel := self._channels.pop(number, None):
            channel.close()

    async def serve(self, receive: Callable[[int, T], None]) -> None:
        """Send queued messages and pass incoming ones to `receive`, until either side closes the connection."""
        async with anyio.create_task_group() as group:
            group.start_soon(self._write)
            try:
                with suppress(OSError, msgspec.DecodeError):
                    while self.open:
                        for message in await self._comm.read():
                            receive(*self._decode(message))
            finally:
                self.close()  # first, since shielded work that waits for a reply would hold up any cancellation
            group.cancel_scope.cancel()

    def close(self) -> None:
        self.open = False
        self._comm.abort()
        for number in list(self._channels):
            self.close_channel(number)

    async def _write(self) -> None:
        with suppress(OSError):
            while True:
                await self._queued.wait()
                messages, self._outgoing, self._queued = self._outgoing, [], anyio.Event()
                await self._comm.write(messages)


@dataclass(frozen=True)
class Channel(Generic[T]):
    """One task's messages on a connection."""

    _connection: Connection[T]
    _number: int
    _inbox: MemoryObjectReceiveStream[T]

    def send(self, message: Message) -> None:
        if self._connection.open:
            self._connection.send(self._number, message)

    async def receive(self) -> T:
        try:
            return await self._inbox.receive()
        except anyio.EndOfStream:
            raise Disconnected from None
