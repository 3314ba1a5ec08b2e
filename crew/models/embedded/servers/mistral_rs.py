"""Serves a folder of safetensors with mistral.rs, for weights that Crew cannot convert to GGUF."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import UnixStreamServer
from typing import Any

import mistralrs

FRAME_TOKENS = 8  # what a chat template puts around a message
LEAST_REPLY_TOKENS = 32
PASSED_ON = ("messages", "grammar", "temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty")


def generate(runner: mistralrs.Runner, window: int, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The chunks of a streamed answer."""
    length = sum(len(runner.tokenize_text(each["content"], False, None)) + FRAME_TOKENS for each in body["messages"])
    if window - length < LEAST_REPLY_TOKENS:
        yield {"error": {"code": 400, "type": "exceed_context_size_error", "message": "too long", "n_ctx": window}}
        return
    request = mistralrs.ChatCompletionRequest(
        model="default",
        stream=True,
        enable_thinking=False,
        max_tokens=min(body["max_tokens"], window - length),
        grammar_type="lark" if "grammar" in body else None,
        repetition_penalty=body.get("repeat_penalty"),
        **{name: body[name] for name in PASSED_ON if name in body},
    )
    chunks: Any = runner.send_chat_completion_request(request)
    for chunk in chunks:
        choice = chunk.choices[0]
        yield {"choices": [{"delta": {"content": choice.delta.content}, "finish_reason": choice.finish_reason}]}
        if choice.finish_reason:
            yield {"usage": {name: getattr(chunk.usage, name) for name in ("prompt_tokens", "completion_tokens")}}
            return


def serve(weights: str, socket: Path, window: int, threads: int) -> None:
    os.environ.update(
        RAYON_NUM_THREADS=str(threads), CANDLE_NUM_THREADS=str(threads), RUST_LOG="error", HF_HUB_OFFLINE="1"
    )
    which: Any = mistralrs.Which.Plain(weights)
    runner = mistralrs.Runner(which, prefix_cache_n=4)
    limit = min(window, runner.max_sequence_length() or sys.maxsize)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            try:
                for chunk in generate(runner, limit, body):
                    self.send(chunk)
            except (ValueError, TypeError) as error:
                self.send({"error": {"code": 400, "message": str(error)}})

        def send(self, chunk: dict[str, Any]) -> None:
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    threading.Thread(target=UnixStreamServer(str(socket), Handler).serve_forever, daemon=True).start()
