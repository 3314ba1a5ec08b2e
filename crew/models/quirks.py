"""A server's departures from its API, learnt from the errors that it returns."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from crew.protocols.conversation import Request
from crew.protocols.events import Replied

# Fields that may be dropped if a server refuses them. The output limit never may.
_OPTIONAL = ("stream_options", "include", "temperature", "top_p", "presence_penalty", "frequency_penalty")
_REFUSAL = re.compile(
    r"unsupported|not support|unrecognized|unknown (?:name|field|param|arg)|extra.(?:inputs|forbidden|fields)"
    r"|not (?:permitted|allowed)|unexpected (?:keyword|field)|deprecated"
)
_FLAGS = {
    "bridge": re.compile(
        r"role .?user.? after role .?tool|user.{1,30}(?:after|follow).{1,20}tool.{1,3}(?:role|message)"
    ),
    "alternate": re.compile(r"must alternate|successive user|consecutive (?:user|messages)"),
    "short_ids": re.compile(r"tool.?call.?ids? .{0,80}(?:length of 9|length 9|too long)|tool_use\.id.{0,40}pattern"),
    "no_system": re.compile(
        r"system (?:role|messages?) (?:is |are )?not supported|developer instruction is not enabled"
    ),
    "no_stream": re.compile(
        r"verified to stream|stream(?:ing)?['\"`]? (?:is |does )?not support|not support streaming"
    ),
}


@dataclass(frozen=True, slots=True)
class Quirks:
    """The known quirks of one server. They only grow, which bounds how often a request is adapted."""

    flags: frozenset[str] = frozenset()  # keys of _FLAGS, or "other_limit" for the output limit's second name
    dropped: frozenset[str] = frozenset()  # fields that the server refuses

    def __or__(self, other: "Quirks") -> "Quirks":
        return Quirks(self.flags | other.flags, self.dropped | other.dropped)


def learn_from(message: str, request: Request, sent: Collection[str]) -> Quirks:
    """The quirks that an error message reveals. `sent` are the top-level fields of the refused request."""
    message = message.lower()
    flags = {flag for flag, pattern in _FLAGS.items() if pattern.search(message)}
    if flags or not _REFUSAL.search(message):
        return Quirks(frozenset(flags))
    named = set(re.findall(r"\w+", message))
    optional = {name for name in sent if name in _OPTIONAL}
    for turn in request.turns:
        if isinstance(turn, Replied):
            optional.update(turn.extra.get("fields", ()), *(call.extra for call in turn.calls))
            optional.add(turn.extra.get("reasoning_field", ""))
    if dropped := frozenset(name for name in optional if name.lower() in named):
        return Quirks(dropped=dropped)
    # Last, and only on an error about the name in use: a server may ignore the other one, and the limit with it.
    limit_refused = named.intersection(sent, ("max_tokens", "max_completion_tokens"))
    return Quirks(frozenset({"other_limit"})) if limit_refused else Quirks()
