"""The Chat Completions API: builds its requests. `chat_reader` reads its replies."""

import hashlib
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from msgspec import Raw

from crew.models.apis.chat_reader import ChatReader
from crew.models.endpoint import Endpoint
from crew.models.loose_json import encode
from crew.models.quirks import Quirks
from crew.models.reasoning import effort
from crew.models.remote import HttpApi
from crew.models.vision import data_url
from crew.protocols.conversation import Request, Tool, ToolResult, Turn, images_in
from crew.protocols.events import Replied

GO_ON = "Go on."
NO_OUTPUT = "(no output)"
# Gemini takes this in place of its signature, on a call that another model made.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_ENCODED_AT_ONCE = 16  # messages

Message = dict[str, Any]
Part = dict[str, Any]


def shape(request: Request, endpoint: Endpoint, quirks: Quirks) -> dict[str, Any]:
    provider = endpoint.provider
    # A server silently ignores the name that it does not know, so send the likelier one.
    newer = (provider.limit_field == "max_completion_tokens") != ("other_limit" in quirks.flags)
    messages = _messages(request, endpoint, quirks)
    body: dict[str, Any] = {"messages": messages}
    body["max_completion_tokens" if newer else "max_tokens"] = request.max_output_tokens
    if request.tools:
        body["tools"] = [{"type": "function", "function": function_schema(tool)} for tool in request.tools]
    if word := effort(endpoint.spec, quirks.efforts):
        body[provider.effort_field] = {"effort": word} if provider.effort_field == "reasoning" else word
    # Nothing follows a request such as a summary, so writing it to the cache would only cost more.
    if _takes_cache_marks(endpoint, quirks) and (request.tools or len(request.turns) > 1):
        _mark_for_caching(messages)
    return body | cache_key(request, endpoint)


def cache_key(request: Request, endpoint: Endpoint) -> dict[str, str]:
    """Has an agent's requests, which start alike, routed to the same cache."""
    if endpoint.provider.cache != "key":
        return {}
    owner = [request.headers.get(name) for name in ("X-Crew-Run", "X-Crew-Agent")]
    return {"prompt_cache_key": hashlib.sha256(encode(owner)).hexdigest()[:32]}


def call_id(id: str, endpoint: Endpoint, quirks: Quirks) -> str:
    """The id itself, or a digest of it if this server would refuse it."""
    if "short_ids" in quirks.flags:
        accepted = len(id) == 9 and id.isascii() and id.isalnum()
    else:
        accepted = len(id) <= (endpoint.provider.longest_call_id or len(id))
    return id if accepted else hashlib.sha256(id.encode()).hexdigest()[:9]


def function_schema(tool: Tool) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def _takes_cache_marks(endpoint: Endpoint, quirks: Quirks) -> bool:
    wanted = endpoint.provider.cache == "marks" and "claude" in endpoint.spec.name.lower()
    return wanted and "cache_control" not in quirks.dropped and "cache_control" not in endpoint.spec.params


def _mark_for_caching(messages: list[Message]) -> None:
    """Mark the first message, this request's end, and the last one's, which may be further back than Claude looks."""
    reply = next((index for index in reversed(range(len(messages))) if messages[index]["role"] == "assistant"), 1)
    for index in {0, reply - 1, len(messages) - 1}:
        *parts, last = _parts(messages[index]["content"])
        messages[index] = messages[index] | {"content": [*parts, last | {"cache_control": {"type": "ephemeral"}}]}


def _parts(content: str | list[Part]) -> list[Part]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _messages(request: Request, endpoint: Endpoint, quirks: Quirks) -> list[Message]:
    """A conversation grows at its end, so only the turns since the last request need shaping."""
    wanted = [request.system, *(_images_after_results(request.turns) if request.images else request.turns)]
    shaped, messages = request.memo.pop(key := (endpoint.entry, quirks), ([], []))
    if not shaped or wanted[: len(shaped)] != shaped:
        role = "user" if "no_system" in quirks.flags else "system"
        shaped, messages = wanted[:1], [{"role": role, "content": request.system}] if request.system else []
    for turn in wanted[len(shaped) :]:
        _add(messages, turn, request, endpoint, quirks)
    if not request.images:
        _encode_older(messages)
    request.memo[key] = wanted, messages
    return [*messages, *_user_turn_if_needed(messages)]


def _encode_older(messages: list[Any]) -> None:
    """Replace a long run of older messages with their JSON, so that later requests only copy it.

    The first message stays as it is, and so do those from just before the last reply, which may get cache marks.
    """
    start = end = len(messages)
    while start > 1 and isinstance(messages[start - 1], dict):
        start -= 1
        if end == len(messages) and messages[start]["role"] == "assistant":
            end = start - 1
    if start + _ENCODED_AT_ONCE <= end < len(messages):
        messages[start:end] = [Raw(encode(messages[start:end])[1:-1])]


def _images_after_results(turns: list[Turn]) -> Iterator[Turn]:
    """Only a user's message can hold an image, and nothing may come between the results of one reply."""
    for are_results, group in groupby(turns, lambda turn: isinstance(turn, ToolResult) and bool(turn.call)):
        yield from (together := list(group))
        if are_results and (images := images_in(together)):
            yield ToolResult("", "[Crew] The images of the results above, in order:", images=tuple(images))


def _add(messages: list[Message], turn: Turn, request: Request, endpoint: Endpoint, quirks: Quirks) -> None:
    if isinstance(turn, Replied):
        if turn.calls or turn.text.strip():
            messages += [*_user_turn_if_needed(messages), _assistant(turn, endpoint, quirks)]
    elif isinstance(turn, ToolResult) and turn.call:
        id = call_id(turn.call, endpoint, quirks)
        messages.append({"role": "tool", "tool_call_id": id, "content": turn.text or NO_OUTPUT})
    elif (text := turn if isinstance(turn, str) else turn.text).strip():
        content: str | list[Part] = text
        if isinstance(turn, ToolResult) and turn.images:
            urls = (data_url(image, request) for image in turn.images)
            content = [*_parts(text), *({"type": "image_url", "image_url": {"url": url}} for url in urls)]
        last = messages[-1]["role"] if messages else ""
        if last == "tool" and quirks.flags & {"alternate", "bridge"}:
            messages.append({"role": "assistant", "content": "Noted."})
        elif last == "user" and "alternate" in quirks.flags:
            before = messages.pop()["content"]
            plain = isinstance(before, str) and isinstance(content, str)
            content = f"{before}\n\n{text}" if plain else _parts(before) + _parts(content)
        messages.append({"role": "user", "content": content})


def _user_turn_if_needed(messages: list[Message]) -> list[Message]:
    """Servers want a user or tool message before each assistant message."""
    return [] if messages and messages[-1]["role"] in ("user", "tool") else [{"role": "user", "content": GO_ON}]


def _assistant(turn: Replied, endpoint: Endpoint, quirks: Quirks) -> Message:
    message: Message = {"role": "assistant", "content": turn.text or None}
    if turn.extra:
        message |= _without(turn.extra.get("fields", {}), quirks)
        if name := turn.extra.get("reasoning_field"):
            message |= _without({name: turn.reasoning}, quirks)
        if turn.extra.get("thinking_part") and "thinking" not in quirks.dropped:
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": turn.reasoning}]}
            message["content"] = [thinking, *([{"type": "text", "text": turn.text}] if turn.text else [])]
    if turn.calls:
        message["tool_calls"] = [
            {
                "id": call_id(call.id, endpoint, quirks),
                "type": "function",
                "function": {"name": call.name, "arguments": encode(call.args).decode()},
                **_without(call.extra, quirks),
            }
            for call in turn.calls
        ]
        if "signed_calls" in quirks.flags:
            message["tool_calls"][0] = _without(_UNSIGNED, quirks) | message["tool_calls"][0]
        if "reasoned_calls" in quirks.flags:
            message = _without({"reasoning_content": ""}, quirks) | message
    return message


def _without(fields: dict[str, Any], quirks: Quirks) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in quirks.dropped} if quirks.dropped else fields


API = HttpApi(shape, ChatReader, stream_fields={"stream_options": {"include_usage": True}})
