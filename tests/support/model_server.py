"""A scripted model server on loopback, which refuses the conversations that real providers refuse.

    with ModelServer() as server:
        server.scripts["manager"] = [call("plan", tasks=[...]), call("finish", summary="Done.", achieved=True)]
        server.scripts["coder/parser"] = [error(500), call("write_file", path="a", text="b"), "All done."]
        server.scripts["coder"] = lambda seen: "Yes." if "ready?" in seen.news else call("wait")
        ...  # run a team whose model entry is `server.model`
        assert "ready?" in server.seen("coder")[0].text

A script is found under "agent/task", "agent" or "*". It is a step, or a list of steps that each conversation goes
through, the last one repeating. A step is a text, a `Say`, a `Raw`, or a function from the `Seen` request to one.
Leaving the `with` block fails the test if a request was malformed or had no script, or a script raised.
"""

import itertools
import json
import re
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

PRICE = {"input": 2.0, "output": 10.0}
PATIENCE = 30  # seconds


class Gate:
    """Holds a step back until the test opens it."""

    def __init__(self):
        self._reached, self._opened = threading.Event(), threading.Event()

    @property
    def reached(self):
        return self._reached.is_set()

    def wait_until_reached(self):
        assert self._reached.wait(PATIENCE), "no request reached the gate"

    def open(self):
        self._opened.set()

    def hold(self, closing):
        self._reached.set()
        while not self._opened.wait(0.05) and not closing.is_set():
            pass


@dataclass
class Say:
    """A model's reply."""

    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments); arguments given as text are sent as they are
    finish: str = ""
    tokens: int = 10  # of output, up to the request's limit
    usage: bool = True  # whether it is reported; it is billed either way
    fields: dict = field(default_factory=dict)  # added to the message
    delay: float = 0
    gate: Gate | None = None
    thoughts: tuple = ()  # for the Responses and Messages servers: signed thinking; None is a redacted block


@dataclass
class Raw:
    """An HTTP answer, unbilled. The body is JSON, text or bytes."""

    body: object = b""
    status: int = 200  # 0 hangs up
    headers: dict = field(default_factory=dict)  # a Content-Length that is too great cuts the answer short
    delay: float = 0
    gate: Gate | None = None


HANG_UP = Raw(status=0)


def call(name, /, **arguments):
    return Say(calls=[(name, arguments)])


def together(*steps, **options):
    """One reply with the calls of several."""
    return Say(calls=[made for step in steps for made in step.calls], **options)


def error(status, message="Something went wrong.", code=None, retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": retry_after}
    return Raw({"error": {"message": message, "code": code}}, status, headers)


def events(*items, done=True):
    """A stream of these JSON events."""
    lines = [*map(json.dumps, items), *["[DONE]"] * done]
    return Raw("".join(f"data: {line}\n\n" for line in lines), headers={"Content-Type": "text/event-stream"})


def named_events(*items):
    """A stream in which each event is named after its type."""
    lines = (f"event: {item['type']}\ndata: {json.dumps(item)}\n\n" for item in items)
    return Raw("".join(lines), headers={"Content-Type": "text/event-stream"})


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


@dataclass
class Seen:
    """A request as it arrived."""

    path: str
    headers: dict  # with lower-case names
    body: dict
    size: int
    time: float = field(default_factory=time.monotonic)
    turn: int = 0  # how many came before it from this agent and task

    @property
    def agent(self):
        return unquote(self.headers.get("x-crew-agent", ""))

    @property
    def task(self):
        return unquote(self.headers.get("x-crew-task", ""))

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def limit(self):
        return self.body.get("max_tokens") or self.body.get("max_completion_tokens")

    @property
    def input_tokens(self):
        return self.size // 4

    @property
    def text(self):
        """The words of the whole conversation."""
        return "\n".join(message["content"] or "" for message in self.messages)

    @property
    def news(self):
        """The words since the model last spoke."""
        latest = itertools.takewhile(lambda message: message["role"] != "assistant", reversed(self.messages))
        return "\n".join(reversed([message["content"] for message in latest]))

    @property
    def results(self):
        """What each command so far gave back."""
        return [message["content"] for message in self.messages if message["role"] == "tool"]


def check_shape(body):
    """Assert what a strict provider demands of a request."""
    assert body.get("max_tokens") or body.get("max_completion_tokens"), "there is no output limit"
    assert body.get("tools") != [], "the list of tools is empty"
    roles = "".join(message["role"][0] for message in body["messages"])
    assert re.fullmatch(r"s?u[uat]*", roles) and "aa" not in roles and roles[-1] != "a", f"bad order of roles: {roles}"
    functions = [tool["function"] for tool in body.get("tools", [])]
    ids, unanswered = [], []
    for message in body["messages"]:
        assert message["content"] or message.get("tool_calls"), f"an empty message: {message}"
        if message["role"] == "tool":
            assert unanswered[:1] == [message["tool_call_id"]], f"a result without its call: {message}"
            del unanswered[0]
            continue
        assert not unanswered, f"calls without results: {unanswered}"
        for made in message.get("tool_calls", []):
            assert isinstance(json.loads(made["function"]["arguments"]), dict), f"bad arguments: {made}"
            functions.append(made["function"])
            unanswered.append(made["id"])
        ids += unanswered
    assert not unanswered, f"calls without results: {unanswered}"
    assert all(ids) and len(set(ids)) == len(ids), f"missing or repeated call ids: {ids}"
    for function in functions:
        assert re.fullmatch(r"[\w-]{1,64}", function["name"], re.ASCII), f"a bad name: {function['name']}"


class ModelServer(ThreadingHTTPServer):
    """Speaks Chat Completions. `responses_server` and `messages_server` have the other APIs."""

    request_queue_size = 1024
    request_type = Seen

    def __init__(self, scripts=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.model = {"name": "scripted", "base_url": self.url, "price": dict(PRICE), "context_tokens": 128_000}
        self.scripts = scripts or {}
        self.housekeeping = None  # a step for requests that offer no tools, which then stay out of `requests`
        self.window = None  # in tokens; a longer request overflows
        self.requests, self.chores, self.problems = [], [], []
        self.billed = Counter()  # calls, input and output; with a cache, also the input that was read and written
        self.bills = []  # the same, for each call
        self.in_flight = self.most_in_flight = 0
        self._turns, self._ids = Counter(), itertools.count(1)
        self._lock, self._closing = threading.Lock(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, failed, *_):
        self._closing.set()
        self.shutdown()
        self.server_close()
        assert failed or not self.problems, self.problems

    @property
    def usd(self):
        return (self.billed["input"] * PRICE["input"] + self.billed["output"] * PRICE["output"]) / 1e6

    def seen(self, who):
        """The requests of "agent" or of "agent/task"."""
        return [seen for seen in self.requests if who in (seen.agent, f"{seen.agent}/{seen.task}")]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # clients are free to hang up
            self.problems.append(repr(sys.exception()))

    def respond(self, seen):
        with self._lock:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            step = self._step(seen)
            answer = step if isinstance(step, Raw) else self._render(step, seen)  # billed even if the client leaves
            if step.gate:
                step.gate.hold(self._closing)
            self._closing.wait(step.delay)
            return answer
        except Exception as problem:  # noqa: BLE001 - raised in the test's own thread, on leaving the `with` block
            self.problems.append(f"{seen.agent}/{seen.task}: {problem!r}")
            return error(400, repr(problem))
        finally:
            with self._lock:
                self.in_flight -= 1

    def _refusal(self, seen):
        if "messages" in seen.body:
            check_shape(seen.body)
        if self.window and seen.input_tokens + seen.limit > self.window:
            return error(400, f"The maximum context length is {self.window} tokens.", "context_length_exceeded")
        return None

    def _step(self, seen):
        if refusal := self._refusal(seen):
            return refusal
        if self.housekeeping is not None and not seen.tools:
            self.chores.append(seen)
            step = self.housekeeping
        else:
            who = f"{seen.agent}/{seen.task}"
            with self._lock:
                seen.turn = self._turns[who]
                self._turns[who] += 1
                self.requests.append(seen)
            step = next((self.scripts[key] for key in (who, seen.agent, "*") if key in self.scripts), None)
            assert step is not None, "there is no script"
        while callable(step) or isinstance(step, list):
            step = step(seen) if callable(step) else step[min(seen.turn, len(step) - 1)]
        return Say(step) if isinstance(step, str) else step

    def _bill(self, say, seen, **prompt):
        spent = Counter({"input": seen.input_tokens, "output": min(say.tokens, seen.limit)} | prompt)
        with self._lock:
            self.billed.update(spent, calls=1)
            self.bills.append(spent)
        return spent

    def _render(self, say, seen):
        spent = self._bill(say, seen)
        counts = {"prompt_tokens": spent["input"], "completion_tokens": spent["output"], "total_tokens": spent.total()}
        usage = counts if say.usage else None
        head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": seen.body.get("model")}
        calls = [
            {
                "id": f"call_{next(self._ids)}",
                "type": "function",
                "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
            }
            for name, given in say.calls
        ]
        finish = say.finish or ("tool_calls" if calls else "stop")
        if not seen.body.get("stream"):
            message = {"role": "assistant", "content": say.text or None, "tool_calls": calls or None, **say.fields}
            return Raw(head | {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage})
        chunks = [chunk(role="assistant", **say.fields), *(chunk(content=half) for half in halves(say.text))]
        for index, made in enumerate(calls):
            chunks.append(chunk(tool_calls=[made | {"index": index, "function": {"name": made["function"]["name"]}}]))
            for half in halves(made["function"]["arguments"]):
                chunks.append(chunk(tool_calls=[{"index": index, "function": {"arguments": half}}]))
        chunks.append(chunk(finish))
        if usage and seen.body.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        return events(*(head | {"object": "chat.completion.chunk"} | each for each in chunks))


def halves(text):
    return filter(None, [text[: len(text) // 2], text[len(text) // 2 :]])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        data = self.rfile.read(size)
        headers = {name.lower(): value for name, value in self.headers.items()}
        server = self.server
        raw = HANG_UP
        if len(data) == size:
            raw = server.respond(server.request_type(self.path, headers, json.loads(data), size))
        self.close_connection = not raw.status or "Content-Length" in raw.headers
        if not raw.status:
            return
        body = raw.body if isinstance(raw.body, str | bytes) else json.dumps(raw.body)
        body = body if isinstance(body, bytes) else body.encode()
        self.send_response(raw.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **raw.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
