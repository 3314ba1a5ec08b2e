"""The fold of system prompts and lists of commands, each of which a journal stores once, under its digest."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from crew.protocols.conversation import Request, Tool
from crew.protocols.events import Event, Prompted
from crew.protocols.secrets import Secrets

Schemas = tuple[dict[str, Any], ...]


class Prompt(NamedTuple):
    system: str
    tools: Schemas

    def functions(self) -> list[dict[str, Any]]:
        """The commands in OpenAI's form, which TRL and ATIF use too."""
        return [{"type": "function", "function": tool} for tool in self.tools]


class Prompts:
    def __init__(self) -> None:
        self._systems: dict[str, str] = {}
        self._tools: dict[str, Schemas] = {}
        self._latest: dict[str, Prompted] = {}

    def apply(self, event: Event) -> None:
        if isinstance(event, Prompted):
            if event.system is not None:
                self._systems[event.system_digest] = event.system
            if event.tools is not None:
                self._tools[event.tools_digest] = event.tools
            if not event.text:
                self._latest[event.thread] = event

    def of(self, thread: str) -> Prompt | None:
        """What a conversation's requests now begin with. None in a journal from before prompts were recorded."""
        event = self._latest.get(thread)
        return self.named_by(event) if event else None

    def named_by(self, event: Prompted) -> Prompt:
        return Prompt(self._systems[event.system_digest], self._tools[event.tools_digest])

    def event_for(self, thread: str, request: Request, secrets: Secrets, text: str = "") -> Prompted:
        """The event that records a request's prompt and commands, without the texts that are stored already."""
        tools = schemas(request.tools)
        encoded = msgspec.json.encode(tools)
        system_digest, tools_digest = _digest(request.system.encode(errors="replace")), _digest(encoded)
        event = Prompted(
            system_digest,
            tools_digest,
            None if system_digest in self._systems else request.system,
            None if tools_digest in self._tools else tools,
            text,
            thread=thread,
        )
        # Masked for good, or a resumed run would ask for the secret, as it does for one in a command.
        return secrets.scrub_event(event) if event.tools and secrets.occur_in(encoded) else event


def schemas(tools: Iterable[Tool]) -> Schemas:
    return tuple({"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in tools)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
