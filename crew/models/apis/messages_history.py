"""A conversation in the form of Anthropic's Messages API.

Claude refuses a thinking block if it, or anything before it, has changed since it was written. So a reply with thinking
is recorded with a fingerprint of the conversation up to its end, and its thinking goes back only while that matches.
"""

import hashlib
import re
from typing import Any

from crew.models.apis.chat import GO_ON, NO_OUTPUT
from crew.models.apis.messages_reader import GAP, Block
from crew.models.loose_json import encode
from crew.models.vision import encoded
from crew.protocols.conversation import Completion, Request, ToolResult, Turn
from crew.protocols.events import Replied
from crew.protocols.records import Call, Image

Message = dict[str, Any]

_VALID_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_VALID_ARGUMENT = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


class History:
    """A conversation grows at its end, so this is kept between requests and shapes only the new turns."""

    def __init__(self, request: Request) -> None:
        self._head = request.system, request.tools
        self._turns: list[Turn] = []
        self._messages: list[Message] = []
        self.tools = [
            {"name": tool.name, "description": tool.description, "input_schema": _schema(tool.parameters)}
            for tool in request.tools
        ]
        self._hash = hashlib.sha256(encode([request.system, self.tools]))

    @classmethod
    def of(cls, request: Request) -> "History":
        history: History | None = request.memo.get(cls)
        if history is None or not history._leads_to(request):
            history = request.memo[cls] = cls(request)
        for turn in request.turns[len(history._turns) :]:
            history._add(turn, request)
        return history

    def messages(self) -> list[Message]:
        return [*self._messages, *self._user_turn_if_needed()]

    def fingerprint(self, reply: Replied | Completion) -> str:
        """Of the conversation with this reply, thinking included, as its next turn."""
        hashed = self._hash.copy()
        hashed.update(encode(_blocks(reply, reply.extra["blocks"])))
        return hashed.hexdigest()[:16]

    def _leads_to(self, request: Request) -> bool:
        return self._head == (request.system, request.tools) and request.turns[: len(self._turns)] == self._turns

    def _add(self, turn: Turn, request: Request) -> None:
        self._turns.append(turn)
        images = [_image_block(image, request) for image in turn.images] if isinstance(turn, ToolResult) else []
        if isinstance(turn, Replied):
            if turn.calls or turn.text.strip():
                recorded = turn.extra.get("fingerprint")
                outline = turn.extra["blocks"] if recorded and recorded == self.fingerprint(turn) else []
                self._messages += self._user_turn_if_needed()
                self._append("assistant", _blocks(turn, outline))
        elif isinstance(turn, ToolResult) and turn.call:
            text = turn.text if turn.text.strip() else NO_OUTPUT
            content = [text_block(text), *images] if images else text
            result: Block = {"type": "tool_result", "tool_use_id": _id(turn.call), "content": content}
            self._append("user", [result if turn.ok else result | {"is_error": True}])
        elif (text := turn if isinstance(turn, str) else turn.text).strip():
            self._append("user", [text_block(text), *images])

    def _append(self, role: str, blocks: list[Block]) -> None:
        self._hash.update(encode([role, blocks]))
        if self._messages and self._messages[-1]["role"] == role:
            blocks = self._messages.pop()["content"] + blocks
        self._messages.append({"role": role, "content": blocks})

    def _user_turn_if_needed(self) -> list[Message]:
        if self._messages and self._messages[-1]["role"] == "user":
            return []
        return [{"role": "user", "content": [text_block(GO_ON)]}]


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def _image_block(image: Image, request: Request) -> Block:
    source = {"type": "base64", "media_type": image.media_type, "data": encoded(image, request)}
    return {"type": "image", "source": source}


def _blocks(reply: Replied | Completion, outline: list[Block]) -> list[Block]:
    """Rebuild a reply: the outline has its blocks' order and signatures, and the reply has their text and calls."""
    thoughts, texts = _split(reply.reasoning, outline, "thinking"), _split(reply.text, outline, "text")
    if GAP.join(filter(None, texts)) != reply.text:  # a call or marked thinking was taken out of it
        texts = [reply.text]
    left = {"text": [text_block(text) for text in texts], "tool_use": [_tool_use(call) for call in reply.calls]}
    blocks: list[Block] = []
    for entry in outline:
        if entry["type"] == "thinking":
            blocks.append({"type": "thinking", "thinking": thoughts.pop(0), "signature": entry["signature"]})
        elif entry["type"] == "redacted_thinking":
            blocks.append(entry)
        elif left[entry["type"]]:
            blocks.append(left[entry["type"]].pop(0))
    blocks += left["text"] + left["tool_use"]
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]  # a blank one is refused


def _split(joined: str, outline: list[Block], kind: str) -> list[str]:
    """The text of each block of this kind."""
    texts, start = [], 0
    for length in (entry["length"] for entry in outline if entry["type"] == kind):
        texts.append(joined[start : start + length])
        start += length + len(GAP) if length else 0
    return texts


def _tool_use(call: Call) -> Block:
    return {"type": "tool_use", "id": _id(call.id), "name": call.name, "input": _renamed(call.args)}


def argument_name(name: str) -> str:
    """A name such as `$filter` or `page[size]` would get the whole request refused, so it goes under another."""
    if _VALID_ARGUMENT.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{'_'.join(_VALID_ARGUMENT.findall(name))[:57]}_{digest}"


def _renamed(arguments: dict[str, Any]) -> dict[str, Any]:
    return {argument_name(name): value for name, value in arguments.items()}


def _schema(parameters: dict[str, Any]) -> dict[str, Any]:
    properties = {"properties": _renamed(parameters["properties"])} if "properties" in parameters else {}
    required = {"required": [*map(argument_name, parameters["required"])]} if "required" in parameters else {}
    return parameters | properties | required


def _id(id: str) -> str:
    """Another provider's id, such as `functions.shell:0`, may have characters that this API refuses."""
    return id if _VALID_ID.fullmatch(id) else hashlib.sha256(id.encode()).hexdigest()[:24]
