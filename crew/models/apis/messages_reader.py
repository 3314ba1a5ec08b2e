"""Assembles a reply of Anthropic's Messages API from its events."""

from collections import defaultdict
from typing import Any

from crew.models.call_parsing import make_call
from crew.models.diagnosis import ServerError
from crew.models.loose_json import well_formed
from crew.models.provider import Listener
from crew.models.reader import ReplyReader, read_usage
from crew.protocols.conversation import Completion
from crew.protocols.records import Call, Cost

Block = dict[str, Any]

GAP = "\n\n"  # between the texts of two blocks
THINKING = ("thinking", "redacted_thinking")

_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_PROMPT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# An error in a stream comes under HTTP 200. Those of other types may pass.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
}


class MessagesReader(ReplyReader):
    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._blocks: dict[int, Block] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)  # by block and field
        self._counts: dict[str, Any] = {}
        self._ending: dict[str, Any] = {}

    def feed(self, event: Any) -> None:
        if error := event.get("error"):
            status = _STATUSES.get(error.get("type", "")) if isinstance(error, dict) else None
            if not self._blocks:  # later, the output so far is unknown
                self.usage = self._usage()
            raise self.error_in_reply(error | {"code": status} if status else event)
        match event.get("type"):
            case "message_start":
                self._count(event["message"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_delta" if field := _DELTAS.get(event["delta"]["type"]):
                self._read(event["index"], field, event["delta"][field])
            case "message_delta":
                self._count(event)
                self._finish(event["delta"])
            case "message" | None:  # not streamed
                for index, block in enumerate(event["content"]):
                    self._start(index, block)
                self._count(event)
                self._finish(event)

    def completion(self) -> Completion:
        reason = self._ending.get("stop_reason")
        if reason == "refusal":
            raise self.refusal((self._ending.get("stop_details") or {}).get("explanation") or "")
        if reason == "model_context_window_exceeded":
            error = {"code": "context_length_exceeded", "message": "the window filled up during the reply"}
            raise ServerError(error, usage=self.usage)
        has_calls = any(block["type"] == "tool_use" for block in self._blocks.values())
        # The text of a paused reply is not the model's answer, so it is asked again.
        if reason == "schema_enforcement_failed" or (reason == "pause_turn" and not has_calls):
            raise ServerError(f"the reply ended with '{reason}'", usage=self.usage)
        self.emit_rest()
        return self._assemble(cut_off=reason == "max_tokens")

    def _assemble(self, cut_off: bool) -> Completion:
        """A reply with thinking also gets an outline of its blocks, which repeats none of their text."""
        words: dict[str, list[str]] = {"text": [], "thinking": []}
        calls: list[Call] = []
        outline: list[Block] = []
        for index, block in self._blocks.items():
            kind = block["type"]
            if kind in words:
                words[kind].append(text := self._joined(index, kind))
                signed = {"signature": self._joined(index, "signature")} if kind == "thinking" else {}
                outline.append({"type": kind, "length": len(text), **signed})
            elif kind == "redacted_thinking":
                outline.append({"type": kind, "data": block["data"]})
            elif kind == "tool_use" and not cut_off:
                arguments = self._joined(index, "partial_json") or block.get("input")
                calls.append(make_call(block.get("name"), arguments, block.get("id") or ""))
                outline.append({"type": kind})
        text, reasoning = (GAP.join(filter(None, texts)) for texts in words.values())
        thought = any(block["type"] in THINKING for block in outline)
        extra = {"blocks": outline, "reasoned": True} if thought else {}
        return Completion(text, reasoning, tuple(calls), extra, self.usage, cut_off)

    def _start(self, index: int, block: Block) -> None:
        self._blocks[index], self._begun = block, True
        for field in ("text", "thinking", "signature"):
            if block.get(field):
                self._read(index, field, block[field])

    def _read(self, index: int, field: str, piece: str) -> None:
        self._pieces[index, field].append(piece)
        if field in ("text", "thinking"):
            self.emit(piece, reasoning=field == "thinking")

    def _joined(self, index: int, field: str) -> str:
        return str(well_formed("".join(self._pieces[index, field])))

    def _count(self, source: dict[str, Any]) -> None:
        """Later counts are totals, and may leave out what has not changed."""
        self._counts |= {name: count for name, count in (source.get("usage") or {}).items() if count}

    def _usage(self) -> Cost | None:
        """Here `input_tokens` leaves out what was read from the cache or written to it."""
        return read_usage(self._counts | {"input_tokens": sum(self._counts.get(name, 0) for name in _PROMPT_COUNTS)})

    def _finish(self, ending: dict[str, Any]) -> None:
        if ending.get("stop_reason") or "content" in ending:
            self._ending, self.finished = ending, True
        if self.finished:
            self.usage = self._usage()
