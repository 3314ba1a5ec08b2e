"""A model behind an HTTP server."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from crew.models import json_calls, vision
from crew.models.call_parsing import understand
from crew.models.diagnosis import ServerError, diagnose, label, redact, truncation
from crew.models.endpoint import Endpoint
from crew.models.loose_json import encode
from crew.models.provider import Adapted, Exhausted, Fault, Listener, Overflow, Transient
from crew.models.provider_fields import ProviderFields, without_fields
from crew.models.quirks import Quirks, learn_from, needs_responses, refused_efforts, refuses_reasoning
from crew.models.reader import ReplyReader
from crew.models.reasoning import effort
from crew.models.transport import Transport
from crew.protocols.conversation import Completion, Request, images_in
from crew.protocols.events import Replied
from crew.teamfile.apis import APIS

_TOOL_PARAMS = frozenset({"tool_choice", "parallel_tool_calls"})  # refused in a request that has no tools
_EFFORT_FIELDS = frozenset({"reasoning", "reasoning_effort"})


def _bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


class HttpApi(Struct, frozen=True):
    """What differs from one HTTP API to another."""

    body: Callable[[Request, Endpoint, Quirks], dict[str, Any]]  # all but `model`, `stream` and the entry's `params`
    reader: Callable[[Listener], ReplyReader]
    headers: Callable[[str], dict[str, str]] = _bearer  # given the key, which may be empty
    stream_fields: Mapping[str, Any] = field(default_factory=dict)  # added to the body of a streamed request
    without_reasoning: Callable[[Replied], Replied] = without_fields  # for a reply whose reasoning was refused

    def connect(self, endpoint: Endpoint) -> "Remote":
        return Remote(endpoint)


class _Route:
    """One API of one server."""

    def __init__(self, name: str, endpoint: Endpoint, socket: Path | None) -> None:
        self.name = name
        self.api: HttpApi = APIS[name].load()
        self.transport = Transport(endpoint, APIS[name].path, self.api.headers(endpoint.key), socket)


class Remote:
    """The provider for any HTTP API. It speaks the one that the endpoint's `api` names, until told to use another."""

    def __init__(self, endpoint: Endpoint, socket: Path | None = None) -> None:
        self._endpoint, self._socket = endpoint, socket
        self._routes = [_Route(str(endpoint.spec.api), endpoint, socket)]  # the last is in use
        self._quirks = Quirks(frozenset(endpoint.provider.quirks), efforts=frozenset(endpoint.provider.refused_efforts))
        self._fields = ProviderFields(endpoint, lambda reply: self._routes[-1].api.without_reasoning(reply))
        self._has_answered = False

    def prepare(self, request: Request, defaults: Mapping[str, Any] = {}) -> "PreparedPost":
        """`defaults` are more fields for the body, which the entry's `params` override."""
        spec, quirks, route = self._endpoint.spec, self._quirks, self._routes[-1]
        wire = self._fields.outgoing(request, with_reasoning="no_reasoning" not in quirks.flags)
        wire, image_tokens = self._with_images_it_takes(wire) if wire.images else (wire, 0)
        wire = json_calls.to_plain(wire) if spec.tool_calls == "json" else wire
        body = {"model": spec.name, **route.api.body(wire, self._endpoint, quirks), **defaults, **spec.params}
        if "responses" in quirks.flags and "reasoning_effort" in body:  # `params` were written for Chat Completions
            body["reasoning"] = {"effort": body.pop("reasoning_effort")}
        if spec.stream and "no_stream" not in quirks.flags:
            body |= {"stream": True, **route.api.stream_fields}
        for name in quirks.dropped if wire.tools else quirks.dropped | _TOOL_PARAMS:
            body.pop(name, None)
        return PreparedPost(self, route, request, wire, quirks, tuple(body), encode(body), image_tokens)

    def _with_images_it_takes(self, request: Request) -> tuple[Request, int]:
        """Also gives the most tokens that they can cost."""
        if not vision.can_see(self._endpoint):
            return vision.in_words(request), 0
        # Those that a quirk leaves out count too: a request is priced by how much it has grown since the last.
        tokens = sum(vision.most_tokens(image, self._endpoint.spec.name) for image in images_in(request.turns))
        if "no_images" in self._quirks.flags:
            return vision.in_words(request), tokens
        return vision.latest_only(request) if "one_image" in self._quirks.flags else request, tokens

    async def aclose(self) -> None:
        for route in self._routes:
            await route.transport.aclose()

    async def send(self, post: "PreparedPost", listener: Listener) -> Completion:
        reader = post.route.api.reader(listener)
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
        if self._endpoint.spec.tool_calls == "json":
            completion = json_calls.read_reply(completion, post.request.tools)
        return self._fields.stamp(completion)

    async def _receive(self, post: "PreparedPost", reader: ReplyReader) -> None:
        try:
            ended = await post.route.transport.post(post.body, post.request.headers, reader.feed)
        except (Transient, ValueError):
            if reader.finished:  # the reply is whole and paid for: at most its usage is lost
                return
            raise
        if not ended and not reader.finished:
            raise Transient(f"{label(self._endpoint)} broke off its reply. Check the server and the network.", None)

    def _fault(self, error: ServerError, post: "PreparedPost") -> Fault:
        if post.wire.images and (adapted := self._send_fewer_images(error, post)):
            return adapted
        if self._adapt(error, post):
            message = redact(error.message, self._endpoint)
            return Adapted(f"{label(self._endpoint)} wants its requests in another form ({message}).", error.usage)
        untried = not self._has_answered and not any(isinstance(turn, Replied) for turn in post.request.turns)
        return diagnose(error, self._endpoint, untried, post.request.max_output_tokens)

    def _send_fewer_images(self, error: ServerError, post: "PreparedPost") -> Adapted | None:
        """If the images were refused, go on with only the latest, and after that with none."""
        endpoint, sent = self._endpoint, len(images_in(post.wire.turns))
        if not sent or not vision.is_about_images(error.status, error.text, endpoint.spec.name):
            return None
        if error.status != 413 and isinstance(diagnose(error, endpoint, untried=False), Overflow | Exhausted):
            return None  # such an error may count the images among the rest
        flag, way = ("one_image", "only the latest one") if sent > 1 else ("no_images", "a note in place of each")
        text = f"{label(endpoint)} refused images ({redact(error.message, endpoint)}), so it now gets {way}."
        notice = "" if flag in self._quirks.flags else text
        self._quirks |= Quirks(frozenset({flag}))
        return Adapted(text, error.usage, notice)

    def _adapt(self, error: ServerError, post: "PreparedPost") -> bool:
        """Learn from a refusal. True if the request would now be sent in another form."""
        spec, text = self._endpoint.spec, error.text
        asked = effort(spec, post.quirks.efforts) if _EFFORT_FIELDS & (set(post.fields) - set(spec.params)) else None
        if post.route.name == "chat" and needs_responses(text):
            learnt = Quirks(frozenset({"responses"}))
            if post.route is self._routes[-1]:
                self._routes.append(_Route("responses", self._endpoint, self._socket))
        elif refuses_reasoning(text):
            if self._fields.leave_out_reasoning(post.request):
                return True
            learnt = Quirks(frozenset({"no_reasoning"}))
        elif asked and error.status in (200, 400, 422) and (efforts := refused_efforts(text, asked)):
            learnt = Quirks(efforts=efforts)
        else:
            learnt = learn_from(text, post.wire, post.fields)
        self._quirks |= learnt
        # Compare with the quirks that this request was built with: a concurrent one may have learnt the same since.
        return post.quirks | learnt != post.quirks


class PreparedPost(Struct, frozen=True):
    """An encoded request, with what is needed to interpret its reply or error."""

    remote: Remote
    route: _Route
    request: Request
    wire: Request  # the request as the server sees it
    quirks: Quirks
    fields: tuple[str, ...]
    body: bytes
    image_tokens: int

    @property
    def size(self) -> int:
        return len(self.body) + self.image_tokens - (vision.encoded_size(self.wire) if self.wire.images else 0)

    async def send(self, listener: Listener) -> Completion:
        return await self.remote.send(self, listener)
