"""The mock answers as the openai SDK's types and X's quickstart for posts describe."""

import base64
import json
import threading
import wave
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import crew
from crew.protocols.events import CallEnded, CallStarted
from crew.teamfile.setup import X_KEYS
from crew.tools import x_posts
from tests.support.model_server import call, together
from tests.support.teams import DONE, eventually

PNG = b"\x89PNG\r\n\x1a\n"
IMAGE = {
    "created": 1,
    "data": [{"b64_json": base64.b64encode(PNG).decode()}],
    "usage": {"input_tokens": 10, "output_tokens": 1000, "total_tokens": 1010},
}
DRAW = call("generate_image", prompt="A kite.", path="art/kite.png")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        status, answer = self.server.answers.pop(0)
        if status:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as service:
        service.requests, service.answers, service.url = [], [], f"http://127.0.0.1:{service.server_port}"
        monkeypatch.setattr(x_posts, "URL", f"{service.url}/2/tweets")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{service.url}/v1")
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        yield service
        service.shutdown()


def give(project, *calls, **team):
    project.solo([together(*calls), DONE], agent={"commands": [step.calls[0][0] for step in calls]}, **team)


def charges(project, entry):
    """What each call reserved, and what it cost."""
    events = project.events()
    costs = {event.call: event.cost and event.cost.usd for event in events if isinstance(event, CallEnded)}
    return [(e.reserved.usd, costs[e.call]) for e in events if isinstance(e, CallStarted) and e.model == entry]


def test_an_image_is_saved_and_charged_at_its_list_price(project, service):
    service.answers = [(200, IMAGE)]
    give(project, DRAW)
    assert project.run().status == "done" and (project.work / "art/kite.png").read_bytes() == PNG
    [(path, headers, body)], [(reserved, cost)] = service.requests, charges(project, "image")
    assert (path, headers["X-Crew-Task"], json.loads(body)["quality"]) == ("/v1/images/generations", "a", "medium")
    assert reserved > cost == pytest.approx((10 * 5 + 1000 * 30) / 1e6)


def test_a_bad_path_costs_nothing(project, server, service):
    paths = ["../out.png", "kept.png", "notes.txt"]
    give(project, *(call("generate_image", prompt="A kite.", path=path) for path in paths), protect=["kept.png"])
    assert project.run().status == "done" and not service.requests
    for result, words in zip(server.requests[1].results, ["outside", "protected", ".png"], strict=True):
        assert words in result


def test_an_image_beyond_the_budget_is_not_ordered(project, service):
    give(project, DRAW, models={"image": {"name": "dear", "price": {"per_image": 5}}})
    assert "budget ran out" in project.run().reason and not service.requests


def test_a_refusal_is_free_and_a_lost_answer_is_not(project, server, service):
    service.answers = [(400, {"error": {"message": "Not that."}}), (0, None), (200, {"data": []})]
    calls = [call("generate_image", prompt=word, path=f"{word}.png") for word in ("kite", "boat", "tree")]
    give(project, *calls, models={"image": {"name": "flat", "price": {"per_image": 0.1}}})
    assert project.run().status == "done" and "Not that." in server.requests[1].results[0]
    assert charges(project, "image") == [(0.1, 0), (0.1, None), (0.1, 0.1)]


def test_audio_is_charged_by_its_length(project, server, service):
    with wave.open(str(project.work / "talk.wav"), "wb") as audio:
        audio.setparams((1, 1, 8000, 0, "NONE", ""))
        audio.writeframes(bytes(8000 * 90))
    service.answers = [(200, {"text": "Good morning.", "usage": {"type": "duration", "seconds": 90}})]
    priced = {"transcription": {"price": {"per_minute": 0.01}}}
    give(project, call("transcribe_audio", path="talk.wav"), call("transcribe_audio", path="no.mp3"), models=priced)
    assert project.run().status == "done" and server.requests[1].results[0] == "Good morning."
    [(path, _, body)] = service.requests
    assert path == "/v1/audio/transcriptions" and b"gpt-transcribe" in body and b"RIFF" in body
    assert charges(project, "transcription") == [pytest.approx((0.02, 0.015))]


@pytest.mark.parametrize(
    ("command", "models", "words"),
    [
        ("generate_image", {"image": {"name": "unlisted"}}, "`price"),
        ("generate_image", {"image": {"params": {"quality": "max"}}}, "`price"),
        ("transcribe_audio", {"transcription": {"name": "gpt-4o-transcribe"}}, "`price"),
        ("transcribe_audio", {"transcription": {"price": {"input": 1, "output": 1}}}, "needs 'per_minute'"),
        ("generate_image", {"other": {"price": {"per_image": 1}}}, "entry named 'image'"),
        ("generate_image", {"image": {"api_key_env": "NOT_SET"}}, "NOT_SET"),
        ("post_tweet", {}, "X_ACCESS_TOKEN"),
    ],
)
def test_a_missing_price_or_key_is_found_first(project, service, monkeypatch, command, models, words):
    monkeypatch.delenv("X_ACCESS_TOKEN", raising=False)
    give(project, call(command), models=models)
    with pytest.raises(crew.CrewError, match=words):
        project.run()


def test_a_post_needs_approval_and_is_never_sent_twice(project, server, service, monkeypatch):
    for number, name in enumerate(X_KEYS):
        monkeypatch.setenv(name, f"hush-hush-{number}")
    service.answers = [(401, {"detail": "Bad hush-hush-2"}), (201, {"data": {"id": "77", "text": "One"}}), (0, None)]
    give(project, *(call("post_tweet", text=text) for text in ["No", "One", "One", "Two", "One ", "Two"]))
    running = project.start()
    for number in range(1, 7):
        eventually(lambda id=f"w{number}": server.requests and id in project.state().questions)
        project.answer("no" if number == 1 else "yes")
    assert running.result().status == "done"
    expected = ["refused this", "HTTP 401", "status/77", "may have been posted", "already", "already"]
    for result, words in zip(server.requests[1].results, expected, strict=True):
        assert words in result
    assert [json.loads(body)["text"] for *_, body in service.requests] == ["One", "One", "Two"]
    signature = service.requests[0][1]["Authorization"]
    assert 'oauth_consumer_key="hush-hush-0"' in signature and 'oauth_token="hush-hush-2"' in signature
    assert "hush-hush" not in str(project.events())
