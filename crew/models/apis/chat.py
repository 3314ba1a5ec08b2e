"""The Chat Completions API: builds its requests. `chat_reader` reads its replies."""

import hashlib
from typing import Any

from crew.models.apis.chat_reader import ChatReader
from crew.models.endpoint import Endpoint
from crew.models.loose_json import encode
from crew.models.quirks import Quirks
from crew.models.remote import HttpApi
from crew.protocols.conversation import Request, Tool, ToolResult, Turn
from crew.protocols.events import Replied

GO_ON = "Go on."
NO_OUTPUT = "(no output)"

Message = dict[str, Any]


def shape(request: Request, endpoint: Endpoint, quirks: Quirks) -> dict[str, Any]:
    # A server silently ignores the name that it does not know, so send the likelier one.
    openai = endpoint.provider.limit_field == "max_completion_tokens"
    limit = "max_completion_tokens" if openai != ("other_limit" in quirks.flags) else "max_tokens"
    body: dict[str, Any] = {"messages": _messages(request, quirks), limit: request.max_output_tokens}
    if request.tools:
        body["tools"] = [{"type": "function", "function": function_schema(tool)} for tool in request.tools]
    return body


def function_schema(tool: Tool) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def _messages(request: Request, quirks: Quirks) -> list[Message]:
    """A conversation grows at its end, so only the turns since the last request need shaping."""
    wanted = [request.system, *request.turns]
    shaped, messages = request.memo.pop(quirks, ([], []))
    if not shaped or wanted[: len(shaped)] != shaped:
        role = "user" if "no_system" in quirks.flags else "system"
        shaped, messages = wanted[:1], [{"role": role, "content": request.system}] if request.system else []
    for turn in wanted[len(shaped) :]:
        _add(messages, turn, quirks)
    request.memo[quirks] = wanted, messages
    return [*messages, *_user_turn_if_needed(messages)]


def _add(messages: list[Message], turn: Turn, quirks: Quirks) -> None:
    if isinstance(turn, Replied):
        if turn.calls or turn.text.strip():
            messages += [*_user_turn_if_needed(messages), _assistant(turn, quirks)]
    elif isinstance(turn, ToolResult) and turn.call:
        messages.append({"role": "tool", "tool_call_id": _id(turn.call, quirks), "content": turn.text or NO_OUTPUT})
    elif (text := turn if isinstance(turn, str) else turn.text).strip():
        last = messages[-1]["role"] if messages else ""
        if last == "tool" and quirks.flags & {"alternate", "bridge"}:
            messages.append({"role": "assistant", "content": "Noted."})
        elif last == "user" and "alternate" in quirks.flags:
            text = f"{messages.pop()['content']}\n\n{text}"
        messages.append({"role": "user", "content": text})


def _user_turn_if_needed(messages: list[Message]) -> list[Message]:
    """Servers want a user or tool message before each assistant message."""
    return [] if messages and messages[-1]["role"] in ("user", "tool") else [{"role": "user", "content": GO_ON}]


def _assistant(turn: Replied, quirks: Quirks) -> Message:
    message: Message = {"role": "assistant", "content": turn.text or None}
    if turn.extra:
        message |= _without(turn.extra.get("fields", {}), quirks)
        if name := turn.extra.get("reasoning_field"):
            message |= _without({name: turn.reasoning}, quirks)
    if turn.calls:
        message["tool_calls"] = [
            {
                "id": _id(call.id, quirks),
                "type": "function",
                "function": {"name": call.name, "arguments": encode(call.args).decode()},
                **_without(call.extra, quirks),
            }
            for call in turn.calls
        ]
    return message


def _without(fields: dict[str, Any], quirks: Quirks) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in quirks.dropped} if quirks.dropped else fields


def _id(id: str, quirks: Quirks) -> str:
    if "short_ids" not in quirks.flags or (len(id) == 9 and id.isascii() and id.isalnum()):
        return id
    return hashlib.sha256(id.encode()).hexdigest()[:9]


API = HttpApi(shape, ChatReader, stream_fields={"stream_options": {"include_usage": True}})
