"""A model behind an HTTP server."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crew.models import chat, json_calls, responses
from crew.models.chat_reader import ChatReader
from crew.models.diagnosis import Complaint, diagnose, label, redact, truncation
from crew.models.endpoint import Endpoint, is_openai
from crew.models.loose_json import encode
from crew.models.near_misses import understand
from crew.models.provider import Adapted, Fault, Listener, Passing
from crew.models.quirks import Quirks, learn_from
from crew.models.reader import Reader
from crew.models.transport import Transport
from crew.protocols.conversation import Completion, Request
from crew.protocols.events import Replied

_TOOL_PARAMS = frozenset({"tool_choice", "parallel_tool_calls"})  # refused in a request that has no tools


class Remote:
    def __init__(self, endpoint: Endpoint, socket: Path | None = None) -> None:
        self._endpoint = endpoint
        self._chat = endpoint.spec.api != "responses"
        self._openai = is_openai(endpoint.spec.base_url)
        self._transport = Transport(endpoint, "chat/completions" if self._chat else "responses", socket)
        self._quirks = Quirks()
        self._has_answered = False

    def prepare(self, request: Request, defaults: Mapping[str, Any] = {}) -> "Post":
        """`defaults` are more fields for the body, which the entry's `params` override."""
        spec, quirks = self._endpoint.spec, self._quirks
        wire = json_calls.to_plain(request) if spec.tool_calls == "json" else request
        shaped = chat.shape(wire, quirks, self._openai) if self._chat else responses.shape(wire)
        body = {"model": spec.name, **shaped, **defaults, **spec.params}
        if spec.stream and "no_stream" not in quirks.habits:
            body["stream"] = True
            if self._chat:
                body["stream_options"] = {"include_usage": True}
        for name in quirks.dropped if wire.tools else quirks.dropped | _TOOL_PARAMS:
            body.pop(name, None)
        return Post(self, request, wire, quirks, tuple(body), encode(body))

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def send(self, post: "Post", listener: Listener) -> Completion:
        reader = ChatReader(listener) if self._chat else responses.ResponsesReader(listener)
        try:
            await self._receive(post, reader)
            completion = understand(reader.completion(), post.wire)
        except Complaint as complaint:
            raise self._fault(complaint, post) from None
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:  # JSON of any other shape
            message = (
                f"{label(self._endpoint)} sent an answer that is cut short or unreadable. Check `base_url` and `api`."
            )
            raise Passing(message, None) from error
        self._has_answered = True
        if completion.usage and (fault := truncation(post.wire, post.size, completion.usage, self._endpoint)):
            raise fault
        return completion if post.wire is post.request else json_calls.read_reply(completion, post.request.tools)

    async def _receive(self, post: "Post", reader: Reader) -> None:
        try:
            ended = await self._transport.post(post.body, post.request.headers, reader.take)
        except (Passing, ValueError):
            if reader.finished:  # the reply is whole and paid for: at most its usage is lost
                return
            raise
        if not ended and not reader.finished:
            raise Passing(f"{label(self._endpoint)} broke off its reply. Check the server and the network.", None)

    def _fault(self, complaint: Complaint, post: "Post") -> Fault:
        learnt = learn_from(complaint.text, post.wire, post.fields)
        # Judged against what this request knew: another in flight may have taught the same thing since.
        if post.quirks | learnt != post.quirks:
            self._quirks |= learnt
            said = redact(complaint.said, self._endpoint)
            return Adapted(f"{label(self._endpoint)} wants its requests in another form ({said}).", complaint.usage)
        untried = not self._has_answered and not any(isinstance(turn, Replied) for turn in post.request.turns)
        return diagnose(complaint, self._endpoint, untried)


@dataclass(frozen=True, slots=True)
class Post:
    remote: Remote
    request: Request
    wire: Request  # the request as the server sees it
    quirks: Quirks
    fields: tuple[str, ...]
    body: bytes

    @property
    def size(self) -> int:
        return len(self.body)

    async def send(self, listener: Listener) -> Completion:
        return await self.remote.send(self, listener)
