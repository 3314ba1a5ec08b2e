"""Each provider's errors, as its docs and its users' reports word them."""

import pytest

from crew.models.diagnosis import ServerError, diagnose
from crew.models.provider import Exhausted, Fatal, Overflow, Transient
from crew.models.resolve import resolve
from crew.teamfile.schema import ModelSpec


def plain(message, code=None):
    return {"error": {"message": message, "code": code}}


def anthropic(kind, message):
    return {"type": "error", "error": {"type": f"{kind}_error", "message": message}}


def gemini(quota):
    details = [{"violations": [{"quotaId": f"GenerateRequests{quota}PerProjectPerModel"}]}, {"retryDelay": "41s"}]
    return [
        {"error": {"message": "You exceeded your current quota", "status": "RESOURCE_EXHAUSTED", "details": details}}
    ]


def groq(words):
    return plain(
        f"{words} Upgrade to Dev Tier today at https://console.groq.com/settings/billing", "rate_limit_exceeded"
    )


def limited(wait=0):
    return Transient, {"shared": True, "retry_after": wait}


def at_most(tokens):
    return Exhausted, {"most_output": tokens, "lasting": True}


SPENT = Exhausted, {"most_output": None, "allowance": 0}
BAD = "invalid_request"
ERRORS = [
    (429, anthropic("rate_limit", "40,000 input tokens per minute. Please reduce the prompt length."), limited()),
    (429, plain("Limit of 30,000 tokens per minute. Reduce the length of the prompt."), limited()),
    (529, anthropic("overloaded", "Overloaded"), (Transient, {"shared": False})),
    (400, anthropic(BAD, "Your credit balance is too low to access the Anthropic API."), SPENT),
    (400, anthropic(BAD, "You have reached your specified API usage limits."), SPENT),
    (429, anthropic("rate_limit", "You have reached your specified workspace API usage limits."), SPENT),
    (400, anthropic(BAD, "prompt is too long: 210000 tokens > 200000 maximum"), (Overflow, {"window": 200_000})),
    (
        400,
        anthropic(BAD, "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000"),
        (Overflow, {"window": 200_000}),
    ),
    (400, anthropic(BAD, "max_tokens: 32000 > 8192, which is the maximum allowed number of output"), at_most(8192)),
    (429, gemini("PerMinute"), limited(41)),
    (429, gemini("PerDay"), SPENT),
    (429, plain("Resource has been exhausted (e.g. check quota).") | {"status": "RESOURCE_EXHAUSTED"}, limited()),
    (429, plain("You exceeded your current quota, please check your plan.", "insufficient_quota"), SPENT),
    (
        429,
        plain("Request too large for gpt-4o on tokens per min (TPM): Limit 30,000, Requested 40,000."),
        (Exhausted, {"allowance": 30_000, "excess": 10_000}),
    ),
    (400, plain("max_tokens is too large: 32000. This model supports at most 16384 completion"), at_most(16384)),
    (
        413,
        groq("Request too large on tokens per minute (TPM): Limit 6000, Requested 7000."),
        (Exhausted, {"allowance": 6000, "excess": 1000}),
    ),
    (
        429,
        groq("On tokens per minute (TPM): Limit 6000, Used 5000, Requested 2000. Try again in 1m2.5s."),
        limited(62.5),
    ),
    (429, groq("On tokens per day (TPD): Limit 100000, Used 97050, Requested 3619. Try again in 9m38.016s."), SPENT),
    (400, plain("`max_completion_tokens` must be less than or equal to `8192`, the maximum value"), at_most(8192)),
    (
        402,
        plain("This request requires more credits, or fewer max_tokens. You can only afford 3919.", 402),
        (Exhausted, {"most_output": 3919, "lasting": False}),
    ),
    (402, plain("Prompt tokens limit exceeded: 230799 > 91442.", 402), SPENT),
    (429, plain("Rate limit exceeded: free-models-per-min", 429), limited()),
    (429, plain("Rate limit exceeded: free-models-per-day. Add 10 credits", 429), SPENT),
    (402, plain("Insufficient Balance"), SPENT),
    (400, plain("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"), at_most(8192)),
    (400, plain("max_tokens (384000) exceeds model's maximum output tokens (65536)"), at_most(65536)),
    (429, {"object": "error", "message": "Rate limit exceeded", "type": "rate_limited"}, limited()),
    (429, plain("Exceeded token rate limit. Please retry after 60 seconds. aka.ms/oai/quotaincrease"), limited(60)),
    (429, plain("Exceeded token rate limit of your current pricing tier. aka.ms/oai/quotaincrease"), limited()),
    (400, plain("Invalid schema for function 'monthly_sales_per_day'"), (Fatal, {})),
]


@pytest.mark.parametrize(("status", "body", "expected"), ERRORS)
def test_a_providers_error_is_taken_for_what_it_is(status, body, expected):
    entry = ModelSpec(name="m", base_url="http://model.invalid", price={"input": 1, "output": 1}, context_tokens=9000)
    fault = diagnose(ServerError(body, status), resolve("default", entry, {}), untried=True)
    assert (type(fault), {name: getattr(fault, name) for name in expected[1]}) == expected
