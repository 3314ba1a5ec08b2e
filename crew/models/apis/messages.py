"""Anthropic's Messages API: builds its requests, with their cache marks and thinking settings."""

import re
from dataclasses import replace
from typing import Any

from msgspec import structs

from crew.models.apis.messages_history import History, Message, argument_name, text_block
from crew.models.apis.messages_reader import THINKING, Block, MessagesReader
from crew.models.endpoint import Endpoint
from crew.models.provider import Listener
from crew.models.quirks import Quirks
from crew.models.remote import HttpApi, PreparedPost, Remote
from crew.protocols.conversation import Completion, Request, Tool
from crew.protocols.records import Call

VERSION = "2023-06-01"  # the later one refuses `temperature`, and other servers of this API know only this one

_GENERATION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d)(?!\d))?")
_LEAST_BUDGET = 1024
_BUDGET_SHARES = {"low": 1 / 8, "medium": 1 / 2, "high": 3 / 4}  # of the output limit


def shape(request: Request, endpoint: Endpoint, quirks: Quirks) -> dict[str, Any]:
    spec, history = endpoint.spec, History.of(request)
    system = [text_block(request.system)] if request.system.strip() else []
    parts = {"tools": history.tools, "system": system, "messages": history.messages()}
    body: dict[str, Any] = {name: part for name, part in parts.items() if part}
    if "cache_control" not in quirks.dropped:
        _mark_for_caching(body, spec.params)
    body["max_tokens"] = request.max_output_tokens
    return body | _thinking(spec.name.lower(), spec.reasoning, body) if spec.reasoning else body


def _mark_for_caching(body: dict[str, Any], params: dict[str, Any]) -> None:
    """Place the four marks allowed: after the tools, the system prompt, the last request and this one.

    A mark finds an earlier entry only within 20 blocks, which a reply with many calls exceeds: hence the third.
    """
    if not (mark := params.get("cache_control", {"type": "ephemeral"})):
        return

    def marked(blocks: list[Block]) -> list[Block]:
        return [*blocks[:-1], blocks[-1] | {"cache_control": mark}]

    body |= {name: marked(body[name]) for name in ("tools", "system") if name in body}
    messages = body["messages"]
    ends = [-3] if len(messages) > 1 else []
    # Nothing follows a request such as a summary, so writing it to the cache would only cost more.
    if (ends or "tools" in body) and "cache_control" not in params:  # one in `params` marks the end itself
        ends.append(-1)
    for end in ends:
        messages[end] = messages[end] | {"content": marked(messages[end]["content"])}


def _thinking(model: str, level: str, body: dict[str, Any]) -> dict[str, Any]:
    """Up to Claude 4.5, and on other makers' models, thinking has a budget. Later ones take an effort."""
    found = _GENERATION.search(model)
    generation = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    always = "fable" in model or "mythos" in model or (generation >= (5, 5) and "haiku" not in model)
    if level == "off" and not always:
        return {"thinking": {"type": "disabled"}}
    if always or generation >= (4, 6):
        effort = "low" if level == "off" else level
        return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": effort}}
    budget = max(int(body["max_tokens"] * _BUDGET_SHARES[level]), _LEAST_BUDGET)
    if budget >= body["max_tokens"] or _began_without_thinking(body["messages"]):
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _began_without_thinking(messages: list[Message]) -> bool:
    """A thinking budget cannot be switched on in the middle of a run of tool calls."""
    index = len(messages) - 1
    while messages[index]["content"][0]["type"] == "tool_result":
        index -= 2
    return index < len(messages) - 1 and messages[index + 1]["content"][0]["type"] not in THINKING


def _headers(key: str) -> dict[str, str]:
    return {"anthropic-version": VERSION} | ({"x-api-key": key} if key else {})


def _with_own_names(call: Call, tools: tuple[Tool, ...]) -> Call:
    """The call with its arguments named as its command names them."""
    names = (name for tool in tools if tool.name == call.name for name in tool.parameters.get("properties", ()))
    own = {argument_name(name): name for name in names}
    return structs.replace(call, args={own.get(name, name): value for name, value in call.args.items()})


class _MessagesRemote(Remote):
    """Restores the names of a reply's arguments, and records which conversation its thinking belongs to."""

    async def send(self, post: PreparedPost, listener: Listener) -> Completion:
        completion = await super().send(post, listener)
        calls = tuple(_with_own_names(call, post.wire.tools) for call in completion.calls)
        completion = replace(completion, calls=calls)
        if "blocks" not in completion.extra:
            return completion
        fingerprint = History.of(post.wire).fingerprint(completion)
        return replace(completion, extra=completion.extra | {"fingerprint": fingerprint})


class _MessagesApi(HttpApi, frozen=True):
    def connect(self, endpoint: Endpoint) -> Remote:
        return _MessagesRemote(endpoint)


API = _MessagesApi(shape, MessagesReader, _headers)
