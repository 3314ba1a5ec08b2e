"""Decides which replies go back to a model with their provider's own fields, such as sealed reasoning."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

import msgspec

from crew.models.endpoint import Endpoint
from crew.models.loose_json import encode
from crew.protocols.conversation import Completion, Request
from crew.protocols.events import Replied


def without_fields(reply: Replied) -> Replied:
    """The reply as any model can take it: its text and its calls."""
    calls = tuple(msgspec.structs.replace(call, extra={}) for call in reply.calls)
    return msgspec.structs.replace(reply, extra={}, calls=calls)


class ProviderFields:
    """Keeps one model's fields from another, and leaves out the reasoning that its server has refused."""

    def __init__(self, endpoint: Endpoint, without_reasoning: Callable[[Replied], Replied]) -> None:
        # Not the entry's name, which stands for another model after `resume --model`.
        host = urlsplit(endpoint.spec.base_url).netloc.rpartition("@")[2]
        self._origin = hashlib.sha256(encode([host, endpoint.spec.name])).hexdigest()[:8]
        self._without_reasoning = without_reasoning
        self._refused: set[int] = set()

    def stamp(self, reply: Completion) -> Completion:
        """Record which model a reply's fields came from."""
        return replace(reply, extra=reply.extra | {"origin": self._origin}) if _has_fields(reply) else reply

    def outgoing(self, request: Request, with_reasoning: bool) -> Request:
        """The request as this model is to see it."""
        if with_reasoning and not self._refused and all(self._is_own(reply) for reply in _with_fields(request)):
            return request
        turns = list(request.turns)
        for index, turn in enumerate(turns):
            if not isinstance(turn, Replied):
                continue
            if turn.extra and not self._is_own(turn):
                turns[index] = without_fields(turn)
            elif not with_reasoning or (self._refused and _identity(turn) in self._refused):
                turns[index] = self._without_reasoning(turn)
        return replace(request, turns=turns)

    def leave_out_reasoning(self, request: Request) -> bool:
        """Stop sending the reasoning that this request holds. False if that will not be enough.

        Reasoning is usually refused for its age: another account sealed it, or the conversation has been summarised
        since. Later reasoning is then welcome, unless the very next reply's is refused too.
        """
        replies = (turn for turn in request.turns if isinstance(turn, Replied))
        held = {_identity(reply) for reply in replies if _has_fields(reply) and self._is_own(reply)}
        new = held - self._refused
        self._refused |= new
        return len(new) > 1 or (bool(new) and new == held)

    def _is_own(self, reply: Replied) -> bool:
        return bool(reply.extra.get("origin", self._origin) == self._origin)  # older journals name no origin


def _with_fields(request: Request) -> list[Replied]:
    return [turn for turn in request.turns if type(turn) is Replied and turn.extra]


def _has_fields(reply: Replied | Completion) -> bool:
    return bool(reply.extra) or any(call.extra for call in reply.calls)


def _identity(reply: Replied) -> int:
    return hash(encode([reply.reasoning, reply.extra, [(call.id, call.extra) for call in reply.calls]]))
