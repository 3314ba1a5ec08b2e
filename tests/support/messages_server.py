"""The scripted server, speaking Anthropic's Messages API, with its cache and its checks on thinking."""

import json
import re

from tests.support.model_server import ModelServer, Raw, Seen, halves, named_events
from tests.support.prefix_cache import PrefixCache, prefixes

THINKING = ("thinking", "redacted_thinking")


def failure(status, kind, message):
    return Raw({"type": "error", "error": {"type": kind, "message": message}}, status)


def _listed(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _unmarked(block):
    return {key: value for key, value in block.items() if key != "cache_control"}


class SeenMessages(Seen):
    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def blocks(self):
        """The prompt, in the order in which the model reads it."""
        said = (block for message in self.messages for block in _listed(message["content"]))
        return [*self.body.get("tools", []), *_listed(self.body.get("system", [])), *said]

    @property
    def marks(self):
        blocks = self.blocks
        found = [index for index, block in enumerate(blocks) if "cache_control" in block]
        return found + [len(blocks) - 1] * bool(self.body.get("cache_control"))

    @property
    def replies(self):
        return [message["content"] for message in self.messages if message["role"] == "assistant"]

    @property
    def text(self):
        return "\n".join(block.get("text") or block.get("content") or "" for block in self.blocks)

    @property
    def results(self):
        return [block["content"] for block in self.blocks if block.get("type") == "tool_result"]


def check_shape(seen):
    assert seen.headers.get("anthropic-version") and seen.limit, "the version or the output limit is missing"
    assert re.fullmatch("u(au)*", "".join(message["role"][0] for message in seen.messages)), "bad order of roles"
    assert len(seen.marks) <= 4, "more than four cache marks"
    unanswered = []
    for blocks in (_listed(message["content"]) for message in seen.messages):
        assert blocks and all(block["text"].strip() for block in blocks if block["type"] == "text"), "blank text"
        results = [block for block in blocks if block["type"] == "tool_result"]
        assert results == blocks[: len(results)], "text before a result"
        assert [block["tool_use_id"] for block in results] == unanswered, "calls and results do not pair up"
        unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
        assert all(re.fullmatch(r"[\w-]+", id, re.ASCII) for id in unanswered), f"a bad id: {unanswered}"


class MessagesServer(ModelServer):
    request_type = SeenMessages

    def __init__(self, scripts=None):
        super().__init__(scripts)
        self.model["api"] = "messages"
        self.sent, self.refused = [], []  # the blocks of each reply; the requests whose thinking was refused
        self._cache, self._signed = PrefixCache(), set()

    def _refusal(self, seen):
        check_shape(seen)
        if self.window and seen.input_tokens > self.window:
            message = f"prompt is too long: {seen.input_tokens} tokens > {self.window} maximum"
            return failure(400, "invalid_request_error", message)
        if not self._thinking_in(seen.blocks) <= self._signed:
            self.refused.append(seen)
            return failure(
                400, "invalid_request_error", "messages.1.content.0: Invalid `signature` in `thinking` block"
            )
        return None

    @staticmethod
    def _thinking_in(blocks):
        """The digest of each thinking block with all that comes before it."""
        found = zip(blocks, prefixes(map(_unmarked, blocks)), strict=True)
        return {digest for block, (digest, _) in found if block.get("type") in THINKING}

    def _render(self, say, seen):
        content = [self._thought(text) for text in say.thoughts] + (_listed(say.text) if say.text else [])
        for name, given in say.calls:
            content.append({"type": "tool_use", "id": f"toolu_{next(self._ids)}", "name": name, "input": given})
        with self._lock:
            self._signed |= self._thinking_in(seen.blocks + content) if say.thoughts else set()
            self.sent.append(content)
            prompt = self._cache.marked(map(_unmarked, seen.blocks), seen.marks)
        spent = self._bill(say, seen, **prompt)
        usage = {
            "input_tokens": spent["input"] - spent["read"] - spent["written"],
            "cache_read_input_tokens": spent["read"],
            "cache_creation_input_tokens": spent["written"],
            "output_tokens": spent["output"],
        }
        head = {"id": f"msg_{next(self._ids)}", "type": "message", "role": "assistant", "model": seen.body["model"]}
        reason = say.finish or ("tool_use" if say.calls else "end_turn")
        message = head | {"content": content, "stop_reason": reason, "usage": usage}
        return named_events(*stream_of(message)) if seen.body.get("stream") else Raw(message)

    def _thought(self, text):
        if text is None:
            return {"type": "redacted_thinking", "data": f"sealed-{next(self._ids)}"}
        return {"type": "thinking", "thinking": text, "signature": f"signed-{next(self._ids)}"}


def stream_of(message):
    """The events in which a message is streamed."""
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        empty, deltas = {}, []
        for field in ("text", "thinking"):
            if field in block:
                empty[field] = ""
                deltas += [{"type": f"{field}_delta", field: half} for half in halves(block[field])]
        if "signature" in block:
            empty["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        if "input" in block:
            empty["input"] = {}
            pieces = ["", *halves(json.dumps(block["input"]) if block["input"] else "")]
            deltas += [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {key: message[key] for key in ("stop_reason", "stop_details") if key in message}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": message["usage"]["output_tokens"]}}
    yield {"type": "message_stop"}
