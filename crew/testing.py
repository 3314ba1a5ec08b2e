"""A scripted model, for testing a team with no server, no key and no cost."""

import json
import secrets
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from pydantic_core import PydanticSerializationError, to_jsonable_python

from crew.models.provider import Listener, Prepared
from crew.protocols import conversation
from crew.protocols.errors import CrewError, Halt
from crew.protocols.records import Call, Cost
from crew.protocols.text import one_line, plain_name

__all__ = ["Request", "Script", "call"]


@dataclass(frozen=True)
class Request:
    """What an agent sent to the model."""

    agent: str
    task: str  # "" for the manager
    messages: list[dict[str, Any]]  # each has a `role` and a `content`, as in OpenAI's chat API
    tools: list[str]  # the names of the commands on offer
    images: list[bytes] = field(default_factory=list, repr=False)  # each a PNG or a JPEG, in order

    @property
    def text(self) -> str:
        """The content of all its messages."""
        return "\n\n".join(message["content"] for message in self.messages)


Reply = str | Call | Sequence[str | Call]
Step = Reply | Callable[[Request], Reply]


def call(name: str, /, **arguments: object) -> Call:
    """A reply that runs a command. An argument may be anything that pydantic can write as JSON."""
    if not isinstance(name, str):
        raise CrewError('crew.testing.call takes the name of a command, as in call("orders", customer="Kim").')
    try:
        return Call("", name, to_jsonable_python(arguments, by_alias=True))
    except PydanticSerializationError as error:
        raise CrewError(f"The arguments of the call to '{name}' have no JSON form: {error}.") from None


class Script:
    """Stands in for every model of a run. It has a list of replies for each agent, and gives each reply once.

    A reply is a text, a `call`, a list of those, or a function from the `Request` to one. A function in place of the
    list answers all of that agent's requests. The key "AGENT/TASK" is for one task alone.
    """

    def __init__(self, replies: Mapping[str, Sequence[Step] | Callable[[Request], Reply]]) -> None:
        if not isinstance(replies, Mapping):
            raise CrewError('A Script takes the replies by agent, as in Script({"support": ["It ships today."]}).')
        self.requests: list[Request] = []
        self._steps = {
            plain_name(key): steps if callable(steps) else deque(_listed(steps)) for key, steps in replies.items()
        }

    def prepare(self, request: conversation.Request) -> Prepared:
        """Called by Crew, as for any provider."""
        agent, task = (unquote(request.headers.get(name, "")) for name in ("X-Crew-Agent", "X-Crew-Task"))
        images = [request.images[image.version] for image in conversation.images_in(request.turns)]
        seen = Request(agent, task, list(_messages(request)), [tool.name for tool in request.tools], images)
        return _Prepared(seen, len(json.dumps(seen.messages)), self._reply)

    async def aclose(self) -> None:
        """Called by Crew at the end of a run. The script can serve another."""

    def _reply(self, request: Request) -> list[str | Call]:
        self.requests.append(request)
        steps = self._steps.get(plain_name(f"{request.agent}/{request.task}"), self._steps.get(request.agent))
        if steps is None:
            known = ", ".join(map(repr, self._steps)) or "nobody"
            raise Halt(f"The script has no replies for '{request.agent}', only for {known}. Add some.")
        if not steps:
            last = one_line(request.messages[-1]["content"], 500)
            raise Halt(f"The script ran out of replies for '{request.agent}'. Add one that answers this: {last}")
        step = steps if callable(steps) else steps.popleft()
        try:
            parts = _listed(step(request) if callable(step) else step)
        except Exception as error:  # the test's own fault, which must not be reported as one of Crew's
            raise Halt(f"The script's function for '{request.agent}' raised {error!r}.") from error
        for part in parts:
            if not isinstance(part, str | Call):
                wrong = one_line(repr(part))
                raise Halt(f"The script's reply {wrong} for '{request.agent}' is neither a text nor a call(…).")
        return parts


@dataclass(frozen=True)
class _Prepared:
    request: Request
    size: int
    reply: Callable[[Request], list[str | Call]]
    image_tokens = 0

    async def send(self, listener: Listener) -> conversation.Completion:
        parts = self.reply(self.request)
        text = "\n".join(part for part in parts if isinstance(part, str))
        calls = tuple(Call(secrets.token_hex(6), part.name, part.args) for part in parts if isinstance(part, Call))
        listener("text", text)
        return conversation.Completion(text, calls=calls, usage=Cost(0, self.size // 4, len(repr(parts)) // 4))


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _messages(request: conversation.Request) -> Iterator[dict[str, Any]]:
    yield {"role": "system", "content": request.system}
    for turn in request.turns:
        if isinstance(turn, str):
            yield {"role": "user", "content": turn}
        elif isinstance(turn, conversation.ToolResult) and not turn.call:
            yield {"role": "user", "content": turn.text}
        elif isinstance(turn, conversation.ToolResult):
            yield {"role": "tool", "content": turn.text, "tool_call_id": turn.call}
        else:
            calls = [
                {"id": it.id, "type": "function", "function": {"name": it.name, "arguments": json.dumps(it.args)}}
                for it in turn.calls
            ]
            yield {"role": "assistant", "content": turn.text} | ({"tool_calls": calls} if calls else {})
