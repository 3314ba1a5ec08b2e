"""Maps Crew's records to the attributes of OpenTelemetry's conventions for generative AI."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec

from crew.protocols.events import Replied
from crew.protocols.records import Cost
from crew.teamfile.schema import LOCAL, ModelSpec

Attributes = dict[str, Any]


def of_model(spec: ModelSpec) -> Attributes:
    """`gen_ai.provider.name` is the API's name, and `server.address` says which server offers it."""
    if spec.name.startswith(LOCAL):
        return {"gen_ai.request.model": spec.name, "gen_ai.provider.name": "crew.embedded"}
    about: Attributes = {"gen_ai.request.model": spec.name, "gen_ai.provider.name": "openai"}
    with suppress(ValueError):  # a port may be mistyped, or still a variable
        if (url := urlsplit(spec.base_url)).hostname:
            about |= {"server.address": url.hostname, "server.port": url.port or (80 if url.scheme == "http" else 443)}
    return about


def of_cost(cost: Cost) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": cost.input_tokens,
        "gen_ai.usage.output_tokens": cost.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": cost.cached_tokens,
        "crew.usd": cost.usd,
    }


def of_request(text: str) -> Attributes:
    return {"gen_ai.input.messages": as_json([{"role": "user", "parts": [{"type": "text", "content": text}]}])}


def of_reply(reply: Replied) -> Attributes:
    texts = {"reasoning": reply.reasoning, "text": reply.text}
    parts: list[Attributes] = [{"type": kind, "content": text} for kind, text in texts.items() if text]
    parts += [{"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.args} for call in reply.calls]
    message = {"role": "assistant", "parts": parts, "finish_reason": "tool_call" if reply.calls else "stop"}
    return {"gen_ai.output.messages": as_json([message])}


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
