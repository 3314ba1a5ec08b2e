"""The scripted server, speaking OpenAI's Responses API, with its automatic cache."""

import json

from tests.support.model_server import ModelServer, Raw, Seen, halves, named_events
from tests.support.prefix_cache import PrefixCache


class SeenResponses(Seen):
    @property
    def items(self):
        return self.body["input"]

    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def limit(self):
        return self.body.get("max_output_tokens")

    @property
    def results(self):
        return [item["output"] for item in self.items if item.get("type") == "function_call_output"]


class ResponsesServer(ModelServer):
    request_type = SeenResponses

    def __init__(self, scripts=None):
        super().__init__(scripts)
        self.model["api"] = "responses"
        self._cache = PrefixCache()

    def _refusal(self, seen):
        assert seen.limit, "there is no output limit"
        made, answered = (
            [item["call_id"] for item in seen.items if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
        assert made == answered, "calls and results do not pair up"
        return super()._refusal(seen)

    def _render(self, say, seen):
        with self._lock:
            prompt = self._cache.automatic([*seen.body.get("tools", []), *seen.items])
        spent = self._bill(say, seen, **prompt)
        response = {
            "id": f"resp_{next(self._ids)}",
            "object": "response",
            "created_at": 1,
            "model": seen.body["model"],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "status": say.finish or "completed",
            "output": list(self._output(say)),
            "usage": {
                "input_tokens": spent["input"],
                "input_tokens_details": {"cached_tokens": spent["read"], "cache_write_tokens": spent["written"]},
                "output_tokens": spent["output"],
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": spent["input"] + spent["output"],
            },
        }
        return named_events(*stream_of(response)) if seen.body.get("stream") else Raw(response)

    def _output(self, say):
        for thought in say.thoughts:
            n, summary = next(self._ids), [{"type": "summary_text", "text": thought}] if thought else []
            yield {"type": "reasoning", "id": f"rs_{n}", "summary": summary, "encrypted_content": f"sealed-{n}"}
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": []}]
            head = {"type": "message", "id": f"msg_{next(self._ids)}", "role": "assistant", "status": "completed"}
            yield head | {"content": content}
        for name, given in say.calls:
            n = next(self._ids)
            head = {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}"}
            yield head | {"name": name, "arguments": json.dumps(given)}


def stream_of(response):
    """The events in which a response is streamed."""
    opening = {"status": "in_progress", "output": [], "usage": None}
    events = [{"type": "response.created", "response": response | opening}]
    for index, item in enumerate(response["output"]):
        is_message = item["type"] == "message"
        empty = item | {"content": []} if is_message else item
        events.append({"type": "response.output_item.added", "output_index": index, "item": empty})
        for number, part in enumerate(item["content"] if is_message else []):
            place = {"item_id": item["id"], "output_index": index, "content_index": number}
            events.append({"type": "response.content_part.added", "part": part | {"text": ""}} | place)
            for half in halves(part["text"]):
                events.append({"type": "response.output_text.delta", "delta": half, "logprobs": []} | place)
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{response['status']}", "response": response})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]
