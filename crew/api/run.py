"""A live run and its events, as `Team.start` gives them to a program."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Generic

import msgspec

from crew.api.output import OutputType
from crew.launch.handle import RunHandle
from crew.protocols import events as ev
from crew.protocols.result import OutputT, Result, Waiting


class Event:
    """Something that happened in a run. Its other attributes are the fields of its `type`; `from` is `sender`."""

    seq: int
    type: str
    time: float
    thread: str

    def __init__(self, seq: int, event: ev.Event) -> None:
        vars(self).update(seq=seq, type=event.__struct_config__.tag, **msgspec.structs.asdict(event))
        self._event = event

    def as_dict(self) -> dict[str, Any]:
        """The event as `crew log --json` prints it, ready for `json.dumps`."""
        return {"seq": self.seq, **msgspec.to_builtins(self._event)}

    def __getattr__(self, name: str) -> Any:
        kind, fields = vars(self).get("type"), ", ".join(self._fields())
        raise AttributeError(f"An event of type '{kind}' has no '{name}'. It has: {fields}.")

    def __repr__(self) -> str:
        return f"Event({', '.join(f'{name}={value!r}' for name, value in self._fields().items())})"

    def _fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_event"}


class Run(Generic[OutputT]):
    """A run that has started."""

    def __init__(self, handle: RunHandle, output: OutputType) -> None:
        self._handle, self._output = handle, output

    @property
    def id(self) -> str:
        return self._handle.folder.id

    @property
    def waiting(self) -> list[Waiting]:
        """The approvals and questions that have no answer yet."""
        return [Waiting(it.id, it.kind, it.agent, it.text) for it in self._handle.state.questions.values()]

    async def events(self, after: int = 0) -> AsyncGenerator[Event]:
        """Every event from the start, or from the one after number `after`, until the run ends."""
        async with aclosing(self._handle.follow(after)) as batches:
            async for batch in batches:
                for seq, event in batch:
                    yield Event(seq, event)

    async def answer(self, id: str, text: str) -> bool | None:
        """Answer what is waiting. "yes" approves. Returns whether it approved, or None for a question."""
        return await self._handle.answer(id, text)

    async def say(self, to: str, text: str, *, interrupt: bool = False) -> None:
        """Write to an agent, a task or "all"."""
        await self._handle.say(to, text, interrupt)

    async def stop(self) -> None:
        """Stop the run resumably, and wait until it has stopped."""
        await self._handle.stop()

    async def result(self) -> Result[OutputT]:
        """Wait for the run's end."""
        return self._output.typed(await self._handle.result())
