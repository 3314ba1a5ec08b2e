"""A model behind an HTTP server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crew.models import json_calls
from crew.models.call_parsing import understand
from crew.models.diagnosis import ServerError, diagnose, label, redact, truncation
from crew.models.endpoint import Endpoint
from crew.models.loose_json import encode
from crew.models.provider import Adapted, Fault, Listener, Transient
from crew.models.quirks import Quirks, learn_from
from crew.models.reader import ReplyReader
from crew.models.transport import Transport
from crew.protocols.conversation import Completion, Request
from crew.protocols.events import Replied
from crew.teamfile.apis import APIS

_TOOL_PARAMS = frozenset({"tool_choice", "parallel_tool_calls"})  # refused in a request that has no tools


def _bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


@dataclass(frozen=True)
class HttpApi:
    """What differs from one HTTP API to another."""

    body: Callable[[Request, Endpoint, Quirks], dict[str, Any]]  # all but `model`, `stream` and the entry's `params`
    reader: Callable[[Listener], ReplyReader]
    headers: Callable[[str], dict[str, str]] = _bearer  # given the key, which may be empty
    stream_fields: Mapping[str, Any] = field(default_factory=dict)  # added to the body of a streamed request

    def connect(self, endpoint: Endpoint) -> "Remote":
        return Remote(endpoint)


class Remote:
    """The provider for any HTTP API. It speaks the one that the endpoint's `api` names."""

    def __init__(self, endpoint: Endpoint, socket: Path | None = None) -> None:
        self._endpoint = endpoint
        entry = APIS[str(endpoint.spec.api)]
        self._api: HttpApi = entry.load()
        self._transport = Transport(endpoint, entry.path, self._api.headers(endpoint.key), socket)
        self._quirks = Quirks()
        self._has_answered = False

    def prepare(self, request: Request, defaults: Mapping[str, Any] = {}) -> "PreparedPost":
        """`defaults` are more fields for the body, which the entry's `params` override."""
        spec, quirks = self._endpoint.spec, self._quirks
        wire = json_calls.to_plain(request) if spec.tool_calls == "json" else request
        body = {"model": spec.name, **self._api.body(wire, self._endpoint, quirks), **defaults, **spec.params}
        if spec.stream and "no_stream" not in quirks.flags:
            body |= {"stream": True, **self._api.stream_fields}
        for name in quirks.dropped if wire.tools else quirks.dropped | _TOOL_PARAMS:
            body.pop(name, None)
        return PreparedPost(self, request, wire, quirks, tuple(body), encode(body))

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def send(self, post: "PreparedPost", listener: Listener) -> Completion:
        reader = self._api.reader(listener)
        try:
            await self._receive(post, reader)
            completion = reader.completion()
            if "grammar" not in post.fields:  # a grammar's reply is read by whoever wrote the grammar
                completion = understand(completion, post.wire)
        except ServerError as error:
            raise self._fault(error, post) from None
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:  # JSON of any other shape
            message = (
                f"{label(self._endpoint)} sent an answer that is cut short or unreadable. Check `base_url` and `api`."
            )
            raise Transient(message, None) from error
        self._has_answered = True
        if completion.usage and (fault := truncation(post.wire, post.size, completion.usage, self._endpoint)):
            raise fault
        return completion if post.wire is post.request else json_calls.read_reply(completion, post.request.tools)

    async def _receive(self, post: "PreparedPost", reader: ReplyReader) -> None:
        try:
            ended = await self._transport.post(post.body, post.request.headers, reader.feed)
        except (Transient, ValueError):
            if reader.finished:  # the reply is whole and paid for: at most its usage is lost
                return
            raise
        if not ended and not reader.finished:
            raise Transient(f"{label(self._endpoint)} broke off its reply. Check the server and the network.", None)

    def _fault(self, error: ServerError, post: "PreparedPost") -> Fault:
        learnt = learn_from(error.text, post.wire, post.fields)
        # Compare with the quirks that this request was built with: a concurrent one may have learnt the same since.
        if post.quirks | learnt != post.quirks:
            self._quirks |= learnt
            message = redact(error.message, self._endpoint)
            return Adapted(f"{label(self._endpoint)} wants its requests in another form ({message}).", error.usage)
        untried = not self._has_answered and not any(isinstance(turn, Replied) for turn in post.request.turns)
        return diagnose(error, self._endpoint, untried)


@dataclass(frozen=True, slots=True)
class PreparedPost:
    """An encoded request, with what is needed to interpret its reply or error."""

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
