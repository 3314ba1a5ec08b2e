"""Limits, costs and token counts, as a run and `crew doctor` meet them."""

import json

import pytest

from crew.cli.model_trial import try_model
from crew.models.prices import CachingCost, Meter, Rates
from crew.models.reader import read_usage
from crew.models.resolve import resolve
from crew.teamfile.schema import ModelSpec
from tests.support.model_server import Raw, Say, _Handler, call, error
from tests.support.teams import DONE, write


@pytest.fixture
def usage(server, monkeypatch):
    """Takes a function from a request to fields that replace those of its reply's usage."""

    def report(fields):
        render = server._render

        def changed(say, seen):
            seen.body["stream"] = False
            answer = render(say, seen)
            answer.body["usage"] |= fields(seen)
            return answer

        monkeypatch.setattr(server, "_render", changed)

    return report


@pytest.fixture
def pages(monkeypatch):
    """The JSON that the server has for a GET, by path."""
    found = {}

    def get(handler):
        body = json.dumps(found.get(handler.path, {})).encode()
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    monkeypatch.setattr(_Handler, "do_GET", get, raising=False)
    return found


def reading(project, server, files):
    for n in range(files):
        (project.work / f"{n}.txt").write_text("".join(f"Line {i} of part {n} says little.\n" for i in range(120)))
    server.housekeeping = "A summary."
    return [*(call("read_file", path=f"{n}.txt") for n in range(files)), DONE]


def allow(server, monkeypatch, tokens):
    step = server._step

    def limited(seen):
        asked = seen.input_tokens + seen.limit
        said = f"Request too large on tokens per minute (TPM): Limit {tokens}, Requested {asked}"
        return error(413, said, "rate_limit_exceeded") if asked > tokens else step(seen)

    monkeypatch.setattr(server, "_step", limited)


def test_a_run_fits_itself_into_a_minutes_allowance(project, server, monkeypatch):
    allow(server, monkeypatch, 8000)
    project.solo(reading(project, server, 8), model={"max_output_tokens": 16_000})
    assert project.run().status == "done" and len(server.requests) == 9


def test_an_allowance_that_nothing_fits_stops_the_run_and_says_how_to_resume(project, server, monkeypatch):
    allow(server, monkeypatch, 1200)
    project.solo(DONE)
    result = project.run()
    assert result.status == "stopped" and "1,200 tokens a minute" in result.reason and "-f FILE" in result.reason


def test_a_spent_quota_goes_to_the_fallback_at_once(project, server):
    def script(seen):
        return DONE if seen.body["model"] == "spare" else error(429, "Rate limit exceeded: free-models-per-day")

    project.solo(script, model={"fallback": "spare"}, models={"spare": server.model | {"name": "spare"}})
    assert project.run().status == "done" and len(server.requests) == 2


def test_a_stated_wait_outlasts_retry_seconds_but_not_for_ever(project, server):
    project.solo(error(429, "Try again in 10ms."), model={"retry_seconds": 0})
    assert project.run().status == "stopped" and len(server.requests) == 4


@pytest.mark.parametrize("price", [{"input": 0.2, "output": 1}, {"input": 0, "output": 0}])
def test_a_reported_cost_above_the_price_raises_later_reservations(project, server, usage, price):
    usage(lambda seen: {"cost": (seen.input_tokens * 2 + 10 * 10) / 1e6})
    project.solo(lambda seen: write(f"f{seen.turn}"), model={"price": price, "max_output_tokens": 100})
    result = project.run(usd=0.02)
    assert result.status == "stopped" and 0.01 < result.spend.usd == pytest.approx(server.usd) and server.usd <= 0.02


@pytest.mark.parametrize(
    ("fields", "usd"),
    [
        ({"cost": 0}, 0),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.1),
        ({"cost": 0.1, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.1}}, 0.1),
        *(({"cost": junk}, 4) for junk in (-1, "free", True, float("nan"), {})),
        ({"cache_creation_input_tokens": 10**6}, 5),
        ({"cache_creation_input_tokens": 10**6, "cache_creation": {"ephemeral_1h_input_tokens": 500_000}}, 6.5),
    ],
)
def test_what_a_call_is_charged(fields, usd):
    meter = Meter(Rates(4, 20, 0.4, 4), {}, claude=True)
    assert meter.charge(read_usage({"prompt_tokens": 10**6} | fields)).usd == pytest.approx(usd)


def test_a_reservation_covers_writes_to_the_longer_cache():
    meter = Meter(Rates(4, 20, 0.4, 5), {"cache_control": {"type": "ephemeral", "ttl": "1h"}})
    assert meter.ceiling(10**6, 0) == meter.charge(CachingCost(0, 10**6, 0, 0, 10**6, 10**6)).usd == 8


def test_cache_reads_count_a_tenth_against_the_budget(project, server, usage):
    usage(lambda seen: {"prompt_tokens_details": {"cached_tokens": seen.input_tokens}})
    project.solo([*(write(f"f{n}") for n in range(12)), DONE], model={"max_output_tokens": 100})
    assert project.run(tokens=12_000).status == "done" and server.billed["input"] > 12_000


@pytest.mark.parametrize("cached", [0, 100])
def test_a_provider_that_should_cache_and_does_not_is_reported_once(project, server, usage, cached):
    usage(lambda seen: {"prompt_tokens_details": {"cached_tokens": cached}})
    project.solo(reading(project, server, 9), model={"provider": "openai", "api": "chat"})
    assert ["prompt cache" in warning for warning in project.run().warnings] == ([] if cached else [True])


def test_a_count_that_stops_growing_is_reported(project, server, usage):
    usage(lambda seen: {"prompt_tokens": min(seen.input_tokens, 6000)})
    project.solo(reading(project, server, 7))
    [warning] = project.run().warnings
    assert "6,000 tokens" in warning and "context_tokens" in warning


def test_conversations_are_kept_under_ollamas_loaded_window(project, server, pages):
    pages["/api/ps"] = {"models": [{"name": "scripted:latest", "context_length": 8192}]}
    project.solo(reading(project, server, 9), model={"provider": "ollama"})
    assert project.run().status == "done" and max(seen.input_tokens for seen in server.requests) < 8192


async def examine(server, **entry):
    found = await try_model(resolve("m", ModelSpec(**server.model | entry), {}))
    return {part.removeprefix("model m").removeprefix(", "): (works, text) for part, works, text in found}


@pytest.mark.anyio
async def test_doctor_tries_each_feature_and_says_what_it_cost(server, pages):
    pages["/v1/models"] = {"data": [{"id": "claude-sonnet-4-6", "max_model_len": 32_000}]}
    server.scripts["doctor"] = [DONE, Say("One, two, three.")]
    found = await examine(server, name="claude-sonnet-4-6", price=None)
    assert [part for part, (works, _) in found.items() if not works] == ["caching", "window"]
    assert "2 pieces" in found["streaming"][1] and "`context_tokens: 32000`" in found["window"][1]
    assert f"{server.billed['input'] + server.billed['output']:,} tokens, $0.0" in found["cost"][1]


@pytest.mark.anyio
async def test_doctor_finds_a_server_that_cuts_prompts(server, usage):
    usage(lambda seen: {"prompt_tokens": min(seen.input_tokens, 4096)})
    server.scripts["doctor"] = [DONE, Say("One.")]
    works, text = (await examine(server))["window"]
    assert not works and "OLLAMA_CONTEXT_LENGTH" in text


@pytest.mark.anyio
async def test_doctor_stops_at_a_refused_key(server):
    server.scripts["doctor"] = Raw({"error": "No."}, 401)
    [(works, text)] = (await examine(server)).values()
    assert not works and "key" in text and len(server.requests) == 1
