"""OpenAI's Responses API, used without stored state."""

import io
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from crew.models.apis.chat import GO_ON, NO_OUTPUT, cache_key, call_id, function_schema
from crew.models.call_parsing import make_call
from crew.models.diagnosis import ServerError
from crew.models.endpoint import Endpoint
from crew.models.loose_json import encode
from crew.models.provider import Listener
from crew.models.quirks import Quirks
from crew.models.reader import ReplyReader, is_thinking, read_usage
from crew.models.reasoning import effort
from crew.models.remote import HttpApi
from crew.models.vision import data_url
from crew.protocols.conversation import Completion, Request, ToolResult
from crew.protocols.events import Replied
from crew.protocols.records import Call

Item = dict[str, Any]

_GAP = "\n\n"
_THOUGHT_PARTS = {"summary": "summary_text", "content": "reasoning_text"}


def shape(request: Request, endpoint: Endpoint, quirks: Quirks) -> dict[str, Any]:
    items: list[Item] = [{"role": "system", "content": request.system}] if request.system else []
    for turn in request.turns:
        if isinstance(turn, Replied):
            items += _reply_items(turn)
        elif isinstance(turn, ToolResult) and turn.call:
            output = _content(turn, request) or NO_OUTPUT
            items.append({"type": "function_call_output", "call_id": turn.call, "output": output})
        elif content := turn if isinstance(turn, str) else _content(turn, request):
            items.append({"role": "user", "content": content})
    for item in items:
        if "call_id" in item:
            item["call_id"] = call_id(item["call_id"], endpoint, quirks)
    body: dict[str, Any] = {
        "input": items or [{"role": "user", "content": GO_ON}],
        "max_output_tokens": request.max_output_tokens,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    if request.tools:
        # Strict is the default here, and would make every optional argument required.
        body["tools"] = [{"type": "function", **function_schema(t), "strict": False} for t in request.tools]
    if word := effort(endpoint.spec, quirks.efforts):
        body["reasoning"] = {"effort": word}
    return body | cache_key(request, endpoint)


def _content(turn: ToolResult, request: Request) -> str | list[Item]:
    if not turn.images:
        return turn.text
    images = ({"type": "input_image", "image_url": data_url(each, request), "detail": "auto"} for each in turn.images)
    return [{"type": "input_text", "text": turn.text}, *images]


def _without_reasoning(turn: Replied) -> Replied:
    """The other items lose their ids, since an item with an id is refused without the reasoning that led to it."""
    kept = [_pick(item, "type", "phase", "length") for item in turn.extra.get("outline", ())]
    return replace(turn, extra={"outline": [item for item in kept if item["type"] != "reasoning"]})


def _reply_items(turn: Replied) -> list[Item]:
    """Rebuild a reply's output items: `extra` has their order and ids, and the turn has their text and calls."""
    text, thoughts, calls = io.StringIO(turn.text), io.StringIO(turn.reasoning), list(turn.calls)
    items: list[Item] = []
    for item in turn.extra.get("outline", ()):
        if item["type"] == "reasoning":
            parts = {
                key: [{"type": kind, "text": _next(thoughts, length)} for length in item[key]]
                for key, kind in _THOUGHT_PARTS.items()
                if key in item
            }
            items.append({"summary": []} | item | parts)
        elif item["type"] == "function_call" and calls:
            items.append(item | _call_item(calls.pop(0)))
        elif item["type"] == "message" and (words := _next(text, item["length"])):
            content = [{"type": "output_text", "text": words, "annotations": []}]
            kept = {key: value for key, value in item.items() if key != "length"}
            said = {"status": "completed", "content": content} if "id" in item else {"content": words}
            items.append(kept | {"role": "assistant"} | said)
    while items and items[-1]["type"] == "reasoning":  # refused without the item that it led to
        items.pop()
    if rest := text.read():
        items.append({"role": "assistant", "content": rest})
    return items + [_call_item(call) for call in calls]


def _next(joined: io.StringIO, length: int) -> str:
    return joined.read(length + len(_GAP))[:length]


def _call_item(call: Call) -> Item:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": encode(call.args).decode()}


class ResponsesReader(ReplyReader):
    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._items: list[Item] = []
        self._response: dict[str, Any] = {}

    def feed(self, event: Any) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self.emit(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.emit(event["delta"], reasoning=True)
            case "response.output_item.added":
                self._begun = True
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._finish(event["response"])
            case "error":
                raise self.error_in_reply(event)
            case None:  # not streamed
                self._finish(event)

    def _finish(self, response: dict[str, Any]) -> None:
        self.usage = read_usage(response.get("usage"))
        if response.get("error"):
            raise self.error_in_reply(response)
        self._response, self.finished = response, True

    def completion(self) -> Completion:
        status = self._response.get("status", "completed" if "output" in self._response else "nothing")
        if status not in ("completed", "incomplete"):
            raise ServerError(f"the response ended with '{status}'", usage=self.usage)
        if (self._response.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise self.refusal()
        texts: list[str] = []
        thoughts: list[str] = []
        calls: list[Call] = []
        outline: list[Item] = []
        output = self._response.get("output") or self._items
        for item in output:
            if item["type"] == "reasoning":
                parts = {key: [part["text"] for part in item[key]] for key in _THOUGHT_PARTS if item.get(key)}
                thoughts += [thought for key in parts for thought in parts[key]]
                if item.get("encrypted_content") or item.get("content"):  # an id alone means nothing unless stored
                    lengths = {key: [len(thought) for thought in parts[key]] for key in parts}
                    outline.append(_pick(item, "type", "id", "encrypted_content") | lengths)
            elif item["type"] == "function_call":
                calls.append(make_call(item.get("name"), item.get("arguments"), item.get("call_id") or ""))
                outline.append(_pick(item, "type", "id"))
            elif item["type"] == "message" and (words := "".join(self._words(item))):
                texts.append(words)
                outline.append(_pick(item, "type", "id", "phase") | {"length": len(words)})
        text, reasoning = _GAP.join(texts), _GAP.join(thoughts)
        if not self._items and not self._begun:
            self.emit(reasoning, reasoning=True)
            self.emit(text)
        self.emit_rest()
        extra: dict[str, Any] = {"outline": outline} if outline else {}
        if not reasoning and any(item["type"] == "reasoning" for item in output):
            extra["reasoned"] = True
        return Completion(text, reasoning, tuple(calls), extra, self.usage, cut_off=status == "incomplete")

    def _words(self, message: Item) -> Iterator[str]:
        for part in message.get("content") or ():
            if part.get("type") == "refusal":
                raise self.refusal(part["refusal"])
            if not is_thinking(part):
                yield part.get("text") or ""


def _pick(item: Item, *keys: str) -> Item:
    return {key: item[key] for key in keys if item.get(key) is not None}


API = HttpApi(shape, ResponsesReader, without_reasoning=_without_reasoning)
