"""A Chat Completions answer, put together from its chunks."""

from dataclasses import dataclass, field
from typing import Any

from crew.models.diagnosis import Complaint
from crew.models.loose_json import decode, encode
from crew.models.near_misses import make_call
from crew.models.provider import Listener
from crew.models.reader import Reader, read_usage
from crew.protocols.conversation import Completion

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_MESSAGE_FIELDS = {"role", "content", "tool_calls", "function_call", "refusal", "annotations", "audio", "index", "name"}
_MESSAGE_FIELDS.update(_REASONING_FIELDS)
_CALL_FIELDS = {"index", "id", "type", "function"}


@dataclass(slots=True)
class _Draft:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    def is_whole(self) -> bool:
        if not self.pieces or not self.pieces[-1].rstrip().endswith("}"):
            return False
        try:
            decode("".join(self.pieces).encode(errors="replace"))
        except ValueError:
            return False
        return True


class ChatReader(Reader):
    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field = self._refusal = self._reason = ""
        self._fields: dict[str, Any] = {}
        self._drafts: list[_Draft] = []
        self._open: dict[Any, _Draft] = {}  # by the server's index, which may be missing
        self._has_choice = False

    def take(self, event: Any) -> None:
        if usage := event.get("usage"):
            self.usage = read_usage(usage) or self.usage
        if event.get("error") or event.get("object") == "error":
            raise self.complaint(event)
        if progress := event.get("prompt_progress"):  # llama.cpp
            self._listener("status", f"Reading the prompt: {progress['processed']:,} of {progress['total']:,} tokens")
        if not (choices := event.get("choices")):
            return
        choice, self._has_choice = choices[0], True
        if delta := choice.get("delta"):
            self._take_message(delta, whole=False)
        elif (message := choice.get("message")) and not (self._text or self._drafts):
            self._take_message(message, whole=True)
        if choice.get("error"):
            raise Complaint(choice, usage=self.usage)
        if reason := choice.get("finish_reason"):
            self._reason, self.finished = reason.lower(), True

    def completion(self) -> Completion:
        if not self._has_choice:
            raise Complaint("the answer had no choices", usage=self.usage)
        if self._reason in ("error", "abort", "insufficient_system_resource") or "malformed" in self._reason:
            raise Complaint(f"the reply ended with '{self._reason}'", usage=self.usage)
        if self._refusal or self._reason.startswith(("content_filter", "safety", "refusal")):
            raise self.refusal(self._refusal)
        cut_off = self._reason in ("length", "max_tokens", "model_length")
        drafts = [] if cut_off else [draft for draft in self._drafts if draft.name or draft.pieces]
        calls = tuple(make_call(draft.name, "".join(draft.pieces), draft.id, draft.extra) for draft in drafts)
        extra = {"reasoning_field": self._reasoning_field, "fields": self._fields}
        extra = {key: value for key, value in extra.items() if value}
        return Completion("".join(self._text), "".join(self._reasoning), calls, extra, self.usage, cut_off)

    def _take_message(self, message: dict[str, Any], whole: bool) -> None:
        for name in _REASONING_FIELDS:
            if isinstance(thought := message.get(name), str) and (thought or not self._reasoning_field):
                self._reasoning_field = name
                self._take_content(thought, reasoning=True)
                if thought:  # vLLM sends it under both names
                    break
        if content := message.get("content"):
            self._take_content(content)
        for piece in message.get("tool_calls") or ():
            self._take_call(piece, whole)
        if (legacy := message.get("function_call")) and not message.get("tool_calls"):
            self._take_call({"function": legacy}, whole)
        self._refusal += message.get("refusal") or ""
        if not message.keys() <= _MESSAGE_FIELDS:
            _merge(self._fields, message, _MESSAGE_FIELDS)

    def _take_content(self, content: Any, reasoning: bool = False) -> None:
        if isinstance(content, list):
            for part in content:
                self._take_content(part, reasoning)
        elif isinstance(content, dict):
            self._take_content(content.get("thinking"), reasoning=True)
            self._take_content(content.get("text"), reasoning)
        elif content:
            self.tell(content, reasoning)
            (self._reasoning if reasoning else self._text).append(content)

    def _take_call(self, piece: dict[str, Any], whole: bool) -> None:
        function = piece.get("function") or {}
        index, id, name = piece.get("index"), str(piece.get("id") or ""), function.get("name") or ""
        arguments = function.get("arguments")
        text = "" if arguments is None else arguments if isinstance(arguments, str) else encode(arguments).decode()
        draft = None if whole else self._open.get(index)
        if index is None and id and not name:
            draft = next((earlier for earlier in reversed(self._drafts) if earlier.id == id), draft)
        if draft and not name and draft.pieces == ["{}"] and text.strip():  # a placeholder for what now follows
            draft.pieces.clear()
        if (
            draft
            and id
            and id == draft.id
            and text.startswith("{")
            and draft.is_whole()
            and text == "".join(draft.pieces)
        ):
            return  # a closing chunk that repeats the call
        if draft is None or _begins_another(draft, id, name, text):
            draft = _Draft(name=name or (draft.name if draft else ""))
            self._drafts.append(draft)
        self._open[index] = self._open[None] = draft
        self._begun = True
        draft.id = draft.id or id
        if name != draft.name:
            draft.name += name
        if text:
            draft.pieces.append(text)
        if not piece.keys() <= _CALL_FIELDS:
            _merge(draft.extra, piece, _CALL_FIELDS)


def _begins_another(draft: _Draft, id: str, name: str, text: str) -> bool:
    """Some servers give every call the same index or none, so that only the content tells them apart."""
    if (
        name
        and draft.name
        and ((id and draft.id and id != draft.id) or (name != draft.name and (draft.pieces or text)))
    ):
        return True
    return text.startswith("{") and draft.is_whole()


def _merge(kept: dict[str, Any], given: dict[str, Any], standard: set[str]) -> None:
    """Add a chunk's share of the provider's own fields."""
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
