"""Assembles a Chat Completions reply from its chunks."""

from typing import Any

from msgspec import Struct, field

from crew.models.call_parsing import make_call
from crew.models.diagnosis import ServerError
from crew.models.loose_json import decode, encode
from crew.models.provider import Listener
from crew.models.reader import ReplyReader, is_thinking, read_usage
from crew.protocols.conversation import Completion

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_MESSAGE_FIELDS = {"role", "content", "tool_calls", "function_call", "refusal", "annotations", "audio", "index", "name"}
_MESSAGE_FIELDS.update(_REASONING_FIELDS)
_CALL_FIELDS = {"index", "id", "type", "function"}


class _PartialCall(Struct):
    """A tool call whose pieces are still arriving."""

    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def is_complete(self) -> bool:
        if not self.pieces or not self.pieces[-1].rstrip().endswith("}"):
            return False
        try:
            decode(self.arguments.encode(errors="replace"))
        except ValueError:
            return False
        return True


class ChatReader(ReplyReader):
    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field = self._refusal = self._reason = ""
        self._fields: dict[str, Any] = {}
        self._calls: list[_PartialCall] = []
        self._open: dict[Any, _PartialCall] = {}  # by the server's index, which may be missing
        self._has_choice = False
        self._has_thinking_part = False  # Mistral's form, in which it wants the thinking back
        self._hid_reasoning = False

    def feed(self, event: Any) -> None:
        if usage := event.get("usage"):
            self.usage = read_usage(usage) or self.usage
            details = usage.get("completion_tokens_details") if isinstance(usage, dict) else None
            self._hid_reasoning |= isinstance(details, dict) and bool(details.get("reasoning_tokens"))
        if event.get("error") or event.get("object") == "error":
            raise self.error_in_reply(event)
        if progress := event.get("prompt_progress"):  # llama.cpp
            self._listener("status", f"Reading the prompt: {progress['processed']:,} of {progress['total']:,} tokens")
        if not (choices := event.get("choices")):
            return
        choice, self._has_choice = choices[0], True
        if delta := choice.get("delta"):
            self._read_message(delta, whole=False)
        elif (message := choice.get("message")) and not (self._text or self._calls):
            self._read_message(message, whole=True)
        if choice.get("error"):
            raise ServerError(choice, usage=self.usage)
        if reason := choice.get("finish_reason"):
            self._reason, self.finished = reason.lower(), True

    def completion(self) -> Completion:
        if not self._has_choice:
            raise ServerError("the answer had no choices", usage=self.usage)
        if self._reason in ("error", "abort", "insufficient_system_resource") or "malformed" in self._reason:
            raise ServerError(f"the reply ended with '{self._reason}'", usage=self.usage)
        if self._refusal or self._reason.startswith(("content_filter", "safety", "refusal")):
            raise self.refusal(self._refusal)
        self.emit_rest()
        cut_off = self._reason in ("length", "max_tokens", "model_length")
        partial = [] if cut_off else [call for call in self._calls if call.name or call.pieces]
        calls = tuple(make_call(call.name, call.arguments, call.id, call.extra) for call in partial)
        extra: dict[str, Any] = {"reasoning_field": self._reasoning_field, "fields": self._fields}
        extra |= {"thinking_part": self._has_thinking_part, "reasoned": self._hid_reasoning and not self._reasoning}
        extra = {key: value for key, value in extra.items() if value}
        return Completion("".join(self._text), "".join(self._reasoning), calls, extra, self.usage, cut_off)

    def _read_message(self, message: dict[str, Any], whole: bool) -> None:
        for name in _REASONING_FIELDS:
            if isinstance(thought := message.get(name), str) and (thought or not self._reasoning_field):
                self._reasoning_field = name
                self._read_content(thought, reasoning=True)
                if thought:  # vLLM sends it under both names
                    break
        if content := message.get("content"):
            self._read_content(content)
        for piece in message.get("tool_calls") or ():
            self._read_call(piece, whole)
        if (legacy := message.get("function_call")) and not message.get("tool_calls"):
            self._read_call({"function": legacy}, whole)
        self._refusal += message.get("refusal") or ""
        _merge(self._fields, message, _MESSAGE_FIELDS)

    def _read_content(self, content: Any, reasoning: bool = False) -> None:
        if isinstance(content, list):
            for part in content:
                self._read_content(part, reasoning)
        elif isinstance(content, dict):
            self._has_thinking_part |= isinstance(content.get("thinking"), list)
            self._read_content(content.get("thinking"), reasoning=True)
            self._read_content(content.get("text"), reasoning or is_thinking(content))
        elif content:
            self.emit(content, reasoning)
            (self._reasoning if reasoning else self._text).append(content)

    def _read_call(self, piece: dict[str, Any], whole: bool) -> None:
        function = piece.get("function") or {}
        index, id, name = piece.get("index"), str(piece.get("id") or ""), function.get("name") or ""
        arguments = function.get("arguments")
        text = "" if arguments is None else arguments if isinstance(arguments, str) else encode(arguments).decode()
        call = None if whole else self._open.get(index)
        if index is None and id and not name:
            call = next((earlier for earlier in reversed(self._calls) if earlier.id == id), call)
        if call and not name and call.pieces == ["{}"] and text.strip():  # a placeholder for what now follows
            call.pieces.clear()
        if call and id and id == call.id and text.startswith("{") and call.is_complete() and text == call.arguments:
            return  # a closing chunk that repeats the call
        if call is None or _begins_another(call, id, name, text):
            call = _PartialCall(name=name or (call.name if call else ""))
            self._calls.append(call)
        self._open[index] = self._open[None] = call
        self._begun = True
        call.id = call.id or id
        if name != call.name:
            call.name += name
        if text:
            call.pieces.append(text)
        _merge(call.extra, piece, _CALL_FIELDS)


def _begins_another(call: _PartialCall, id: str, name: str, text: str) -> bool:
    """Some servers give every call the same index or none, so that only the content tells them apart."""
    if name and call.name and ((id and call.id and id != call.id) or (name != call.name and (call.pieces or text))):
        return True
    return text.startswith("{") and call.is_complete()


def _merge(kept: dict[str, Any], given: dict[str, Any], standard: set[str]) -> None:
    """Merge a chunk's non-standard fields into those kept so far."""
    for name, value in given.items():
        if name in standard or value in (None, "", [], {}):
            continue
        old = kept.get(name)
        if isinstance(old, list) and isinstance(value, list):
            for item in value:
                _extend(old, item)
        elif isinstance(old, dict) and isinstance(value, dict):
            _merge(old, value, set())
        elif isinstance(old, str) and isinstance(value, str) and (name in ("text", "summary") or old != value):
            kept[name] = old + value
        else:
            kept[name] = value


def _extend(items: list[Any], item: Any) -> None:
    """OpenRouter streams each block of `reasoning_details` in pieces, and wants it back whole."""
    last = items[-1] if items else None
    if (
        isinstance(last, dict)
        and isinstance(item, dict)
        and item.get("type") in ("reasoning.text", "reasoning.summary")
        and all(last.get(key) == item.get(key) for key in ("type", "index"))
    ):
        _merge(last, item, set())
    else:
        items.append(item)
