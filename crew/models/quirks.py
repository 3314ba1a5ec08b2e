"""A server's departures from its API, learnt from the errors that it returns."""

import re
from collections.abc import Collection

from msgspec import Struct

from crew.models.reasoning import EFFORTS
from crew.protocols.conversation import Request
from crew.protocols.events import Replied
from crew.protocols.patterns import compile_later

# Fields that may be dropped if a server refuses them. The output limit never may.
_OPTIONAL = (
    "stream_options",
    "include",
    "temperature",
    "top_p",
    "presence_penalty",
    "frequency_penalty",
    "prompt_cache_key",
)
_OPTIONAL_IN_MESSAGES = ("cache_control", "extra_content", "reasoning_content")  # Crew may have added them
_REFUSAL = compile_later(
    r"unsupported|not support|unrecognized|unknown (?:name|field|param|arg)|extra.(?:inputs|forbidden|fields)"
    r"|not (?:permitted|allowed)|unexpected (?:keyword|field)|deprecated"
)
_FLAGS = {
    "bridge": compile_later(
        r"role .?user.? after role .?tool|user.{1,30}(?:after|follow).{1,20}tool.{1,3}(?:role|message)"
    ),
    "alternate": compile_later(r"must alternate|successive user|consecutive (?:user|messages)"),
    "short_ids": compile_later(
        r"tool.?call.?ids? .{0,80}(?:length of 9|length 9|too long)|tool_use\.id.{0,40}pattern"
        r"|(?:\]\.id|call_id)\W+string too long"
    ),
    "signed_calls": compile_later(r"missing (?:a )?.?thought.signature"),
    "reasoned_calls": compile_later(r"missing .?reasoning_content|reasoning_content.{0,60}(?:is missing|passed back)"),
    "no_system": compile_later(
        r"system (?:role|messages?) (?:is |are )?not supported|developer instruction is not enabled"
    ),
    "no_stream": compile_later(
        r"verified to stream|stream(?:ing)?['\"`]? (?:is |does )?not support|not support streaming"
    ),
}
_NEEDS_RESPONSES = compile_later(r"(?:use|only|try)\b[^.]{0,40}(?:v1/responses|responses api|responses endpoint)")
_REASONING_REFUSED = compile_later(
    r"invalid_encrypted_content|encrypted content.{0,200}could not be|of type .?reasoning|required .?reasoning.? item"
    r"|item with id .?rs_|signature.{0,20}thinking|thinking.{0,3}(?:blocks?\b|signature)|redacted_thinking"
    r"|(?:invalid|corrupted) thought.signature|thought.signature is (?:not |in)valid"
)
_ABOUT_EFFORT = compile_later(
    r"reasoning.effort|\beffort\b|reasoning is mandatory|thinking.(?:level|budget)|budget 0 |param\W+reasoning\W"
    r"|not support (?:thinking|reasoning)"
)
_NO_EFFORT = compile_later(
    r"(?:unsupported|unknown|unrecognized) (?:request )?(?:param|arg|field|name)|not support (?:thinking|reasoning)"
    r"|extra.(?:inputs|forbidden)"
)


class Quirks(Struct, frozen=True):
    """The known quirks of one server. They only grow, which bounds how often a request is adapted."""

    # Keys of _FLAGS; "other_limit", for the output limit's second name; "responses", for a model that needs that API;
    # "no_reasoning", for a server that takes none back; and "one_image" and "no_images".
    flags: frozenset[str] = frozenset()
    dropped: frozenset[str] = frozenset()  # fields that the server refuses
    efforts: frozenset[str] = frozenset()  # efforts of reasoning that the model refuses

    def __or__(self, other: "Quirks") -> "Quirks":
        return Quirks(self.flags | other.flags, self.dropped | other.dropped, self.efforts | other.efforts)


def refuses_reasoning(message: str) -> bool:
    """Whether an error is about the reasoning that earlier replies brought back."""
    return bool(_REASONING_REFUSED.search(message.lower()))


def needs_responses(message: str) -> bool:
    return bool(_NEEDS_RESPONSES.search(message.lower()))


def refused_efforts(message: str, sent: str) -> frozenset[str]:
    """The efforts that an error rules out: the one that was sent, and any other that it does not offer instead."""
    message = message.lower()
    quoted = set(re.findall(r"['`](\w+)['`]", message))
    about_effort = _ABOUT_EFFORT.search(message) or (sent in quoted and _REFUSAL.search(message))
    if not about_effort or re.search("temperature|top_p", message):  # those are what must give way
        return frozenset()
    offered = quoted.intersection(EFFORTS) - {sent}
    return frozenset(EFFORTS) - offered if offered or _NO_EFFORT.search(message) else frozenset({sent})


def learn_from(message: str, request: Request, sent: Collection[str]) -> Quirks:
    """The quirks that an error message reveals. `sent` are the top-level fields of the refused request."""
    message = message.lower()
    flags = {flag for flag, pattern in _FLAGS.items() if pattern.search(message)}
    if flags or not _REFUSAL.search(message):
        return Quirks(frozenset(flags))
    named = set(re.findall(r"\w+", message))
    optional = {name for name in sent if name in _OPTIONAL}.union(_OPTIONAL_IN_MESSAGES)
    for turn in request.turns:
        if isinstance(turn, Replied):
            optional.update(turn.extra.get("fields", ()), *(call.extra for call in turn.calls))
            optional.add(turn.extra.get("reasoning_field", ""))
            optional.add("thinking" if turn.extra.get("thinking_part") else "")
    if dropped := frozenset(name for name in optional if name.lower() in named):
        return Quirks(dropped=dropped)
    # Last, and only on an error about the name in use: a server may ignore the other one, and the limit with it.
    limit_refused = named.intersection(sent, ("max_tokens", "max_completion_tokens"))
    return Quirks(frozenset({"other_limit"})) if limit_refused else Quirks()
