"""A worker's calls to the `TaskServer` of one task."""

from dataclasses import replace
from typing import Any

import anyio
import msgspec

from crew.cluster import messages as m
from crew.cluster.connection import Channel
from crew.protocols.errors import CommandError


class TaskClient:
    """Makes one call at a time. Each reply also updates `thread`."""

    def __init__(self, channel: Channel[m.ToWorker], state: m.ThreadState) -> None:
        self._channel = channel
        self.thread = replace(state.thread, effects=list(state.effects))

    async def call(self, request: m.Request, returns: Any = None) -> Any:
        self._channel.send(request)
        with anyio.CancelScope(shield=True):  # or the next call would get this one's reply; a stop closes the channel
            reply = await self._channel.receive()
        assert isinstance(reply, m.Reply)
        self.thread = replace(reply.state.thread, effects=list(reply.state.effects))
        if reply.error is not None:
            raise CommandError(reply.error)
        return msgspec.json.decode(reply.value, type=returns)
