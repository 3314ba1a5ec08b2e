import time
from email.utils import formatdate

import pytest

from crew.models.diagnosis import retry_after
from crew.models.provider import Fatal, Overflow, Refused, Transient
from crew.protocols.records import Cost
from tests.support.conversations import ask
from tests.support.model_server import Raw, Say, chunk, error, events

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (error(500, "boom"), Transient, "boom"),
        (Raw("<html>Bad gateway</html>", 502), Transient, "(HTTP 502)"),
        (Raw({"error": {"code": 502, "message": "upstream failed"}}), Transient, "upstream"),
        (Raw('error: {"code": 503, "message": "Loading"}\n\n'), Transient, "Loading"),
        (error(400, "Failed to call a function.", "tool_use_failed"), Transient, "function"),
        (error(401, "No."), Fatal, "key"),
        (Raw([{"error": {"message": "API key not valid."}}], 400), Fatal, "refused the key"),
        (error(429, "Pay up.", "insufficient_quota"), Fatal, "quota"),
        (Raw({"error": {"code": 402, "message": "Pay up."}}), Fatal, "quota"),
        (error(400, "Your credit balance is too low."), Fatal, "quota"),
        (Raw({"error": "model 'x' not found"}, 404), Fatal, "model 'x' not found"),
        (error(400, "gemma does not support tools"), Fatal, "tool_calls: json"),
        (error(400, "max_tokens is too large: 100"), Fatal, "max_output_tokens"),
        (error(400, "Filtered.", "content_filter"), Refused, "content filter"),
    ],
)
async def test_an_error_is_free_and_says_what_to_do(server, remote, answer, kind, words):
    server.scripts["*"] = answer
    with pytest.raises(kind) as raised:
        await ask(remote())
    assert words in str(raised.value) and raised.value.usage == Cost()


@pytest.mark.parametrize(
    ("answer", "kind", "billed"),
    [
        (Say("Half", finish="error"), Transient, True),
        (Say("Half", finish="content_filter"), Refused, True),
        (Say(fields={"refusal": "I cannot."}), Refused, True),
        (Raw({"choices": []}), Transient, False),
        (events(chunk(content="Half"), {"error": "gone"}), Transient, False),
    ],
)
async def test_a_failed_reply_is_not_free(server, remote, answer, kind, billed):
    server.scripts["*"] = answer
    with pytest.raises(kind) as raised:
        await ask(remote())
    assert raised.value.usage == (Cost(0, server.billed["input"], 10) if billed else None)


@pytest.mark.parametrize(
    ("status", "fields", "window"),
    [
        (400, {"message": "This model's maximum context length is 8192 tokens. However, you requested 9000."}, 8192),
        (
            400,
            {"message": "Too long.", "type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 4096},
            4096,
        ),
        (400, {"message": "prompt is too long: 210000 tokens > 200000 maximum"}, 200_000),
        (400, {"message": "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."}, 8192),
        (
            400,
            {"message": "Prompt contains 40000 tokens, too large for model with 32768 maximum context length"},
            32768,
        ),
        (400, {"message": "The model is loaded with context length of only 4096 tokens"}, 4096),
        (400, {"message": "Your input exceeds the context window of this model."}, None),
        (413, {}, None),
    ],
)
async def test_an_overflow_gives_the_stated_window(server, remote, status, fields, window):
    server.scripts["*"] = Raw({"error": fields}, status)
    with pytest.raises(Overflow) as raised:
        await ask(remote())
    assert raised.value.window == window


@pytest.mark.parametrize(
    ("answer", "wait"),
    [(error(429, retry_after=2), 2), (error(429, "You exceeded your current quota. Please retry in 1.5s."), 1.5)],
)
async def test_a_rate_limit_is_shared(server, remote, answer, wait):
    server.scripts["*"] = answer
    with pytest.raises(Transient) as raised:
        await ask(remote())
    assert raised.value.shared and raised.value.retry_after == wait


def test_the_forms_of_retry_after():
    assert retry_after({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert 3000 < retry_after({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert [retry_after({"retry-after": junk}) for junk in ("soon", "-1", "nan", "inf", "")] == [0] * 5


async def test_a_bad_request_blames_the_set_up_until_something_has_worked(server, remote):
    server.scripts["*"] = [error(400), "Yes.", error(400)]
    provider = remote()
    with pytest.raises(Fatal):
        await ask(provider)
    await ask(provider)
    with pytest.raises(Refused):
        await ask(provider)


async def test_a_message_is_one_short_line_without_the_key(server, remote):
    server.scripts["*"] = lambda seen: error(401, f"Bad\n\x1b[2J{seen.headers['authorization']} \ud83d" + "x" * 9000)
    with pytest.raises(Fatal, match="MY_KEY") as raised:
        await ask(remote({"MY_KEY": "hunter22"}, api_key_env="MY_KEY"))
    message = str(raised.value)
    assert "Bearer ***" in message and message.isprintable() and len(message) < 400
