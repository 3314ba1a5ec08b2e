"""Keeps a dialog open in the client for each approval or question that a run waits on."""

from collections.abc import Awaitable, Callable, Mapping

import anyio
from anyio.abc import TaskGroup

from crew.protocols.events import Asked


class Dialogs:
    """Calls `ask` once for each, and cancels it if the answer comes from elsewhere or its task ends."""

    def __init__(self, group: TaskGroup, ask: Callable[[Asked], Awaitable[None]]) -> None:
        self._group, self._ask = group, ask
        self._scopes: dict[str, anyio.CancelScope] = {}

    def update(self, waiting: Mapping[str, Asked]) -> None:
        for id in self._scopes.keys() - waiting.keys():
            self._scopes.pop(id).cancel()
        for id, asked in waiting.items():
            if id not in self._scopes:
                self._scopes[id] = anyio.CancelScope()
                self._group.start_soon(self._open, asked, self._scopes[id])

    async def _open(self, asked: Asked, scope: anyio.CancelScope) -> None:
        with scope:
            await self._ask(asked)
