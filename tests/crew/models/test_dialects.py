"""What each provider is sent on Chat Completions and Responses, and what it is never sent."""

import json

import pytest

from crew.models.provider import Adapted, Fault
from crew.models.reasoning import has_reasoned
from crew.protocols.conversation import ToolResult
from crew.protocols.events import Replied
from crew.protocols.records import Call
from tests.support.conversations import answered, ask
from tests.support.model_server import Raw, chunk, error, events

pytestmark = pytest.mark.anyio

FOREIGN = ["Hello.", Replied(calls=(Call("functions.wait:" + "0" * 60, "wait"),))]
FOREIGN.append(ToolResult(FOREIGN[1].calls[0].id, "ok"))
KEY = {"environ": {"K": "key"}, "api_key_env": "K"}


async def persist(provider, *turns):
    for _ in range(6):
        try:
            return await ask(provider, *turns)
        except Adapted:
            continue
    raise AssertionError("it never settled")


def sealed(number):
    said = {"type": "message", "id": f"msg_{number}", "phase": "commentary", "content": [{"text": "So."}]}
    made = {"type": "function_call", "id": f"fc_{number}", "call_id": f"c{number}", "name": "wait", "arguments": "{}"}
    return Raw(
        {"output": [{"type": "reasoning", "id": f"rs_{number}", "encrypted_content": f"seal-{number}"}, said, made]}
    )


def effort_in(seen):
    return seen.body.get("reasoning_effort") or seen.body.get("reasoning", {}).get("effort")


@pytest.mark.parametrize(
    ("provider", "level", "fields"),
    [
        ("openai", "off", {"reasoning_effort": "none", "max_completion_tokens": 100}),
        ("openrouter", "low", {"reasoning": {"effort": "low"}, "max_tokens": 100}),
        ("deepseek", "medium", {"reasoning_effort": "high", "max_tokens": 100}),
    ],
)
async def test_each_provider_is_asked_in_its_own_words(server, remote, provider, level, fields):
    server.scripts["*"] = "Yes."
    await ask(remote(provider=provider, api="chat", reasoning=level, **KEY))
    body = server.requests[0].body
    assert {name: body[name] for name in body if name.startswith(("reasoning", "max_"))} == fields
    assert ("prompt_cache_key" in body) == (provider == "openai")


@pytest.mark.parametrize(
    ("accepted", "message", "tried"),
    [
        ("low", "Unsupported value: 'none' is not supported. Supported values are: 'low', 'high'.", ["none", "low"]),
        ("low", "Reasoning is mandatory for this endpoint and cannot be disabled.", ["none", "minimal", "low"]),
        (None, "Unrecognized request argument supplied: reasoning_effort", ["none", None]),
    ],
)
async def test_off_is_the_least_that_the_model_allows(server, remote, accepted, message, tried):
    server.scripts["*"] = lambda seen: "Yes." if effort_in(seen) == accepted else error(400, message)
    provider = remote(reasoning="off")
    await persist(provider)
    await ask(provider)
    assert [effort_in(seen) for seen in server.requests] == [*tried, accepted]


async def test_a_model_that_needs_responses_is_asked_that_way_from_then_on(server, remote):
    refusal = error(
        400, "Function tools with reasoning_effort are not supported here. Please use /v1/responses instead."
    )
    server.scripts["*"] = lambda seen: sealed(0) if seen.path.endswith("responses") else refusal
    provider = remote(params={"reasoning_effort": "high"})
    reply = await persist(provider)
    await ask(provider, "Hello.", *answered(reply))
    last = server.requests[2].body
    assert has_reasoned(reply) and "seal-0" in str(last) and last["reasoning"] == {"effort": "high"}


@pytest.mark.parametrize(("bad", "refusals", "kept"), [("seal-0", 1, True), ("seal-", 2, False)])
async def test_refused_reasoning_is_left_out_and_newer_goes_back_if_it_may(server, remote, bad, refusals, kept):
    turns, provider = ["Hello."], remote(api="responses")
    refusal = error(400, "The encrypted content gAAA could not be verified.")
    server.scripts["*"] = lambda seen: refusal if bad in str(seen.body) else sealed(len(turns) // 2)
    for _ in range(5):
        turns += answered(await persist(provider, *turns))
    last = json.dumps(server.requests[-1].body)
    assert len(server.requests) == 5 + refusals and ("seal-3" in last) == kept
    assert "fc_0" not in last and "msg_0" not in last and last.count("commentary") == 4


async def test_a_refusal_that_leaving_reasoning_out_does_not_mend_is_reported(server, remote):
    server.scripts["*"] = error(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    with pytest.raises(Fault, match="signature"):
        await persist(remote(), *FOREIGN)
    assert len(server.requests) == 2


@pytest.mark.parametrize("tool_calls", ["native", "json"])
async def test_fields_go_back_only_to_the_model_that_wrote_them_whatever_the_entry(server, remote, tool_calls):
    server.scripts["*"] = events(chunk("stop", content="Yes.", reasoning_content="Hm.", seal="mine"))
    turns = ["Hello.", *answered(await ask(remote(tool_calls=tool_calls))), "And?"]
    await ask(remote(tool_calls=tool_calls), *turns)
    await ask(remote(tool_calls=tool_calls, name="another"), *turns)
    same, other = (seen.messages[2] for seen in server.requests[1:])
    assert same == other | {"reasoning_content": "Hm.", "seal": "mine"} and other.keys() == {"role", "content"}


DEMANDS = {
    "gemini": ("Function call is missing a thought_signature.", lambda said: "extra_content" in said["tool_calls"][0]),
    "deepseek": (
        "Missing `reasoning_content` field in the assistant message.",
        lambda said: "reasoning_content" in said,
    ),
    "mistral": ("Tool call id was x but must have a length of 9.", lambda said: len(said["tool_calls"][0]["id"]) == 9),
    "azure": (
        "Invalid 'messages[2].tool_calls[0].id': string too long.",
        lambda said: len(said["tool_calls"][0]["id"]) < 41,
    ),
}


@pytest.mark.parametrize("provider", DEMANDS)
async def test_what_a_provider_demands_is_filled_in_and_behind_a_gateway_it_is_learnt(server, remote, provider):
    message, met = DEMANDS[provider]
    server.scripts["*"] = lambda seen: "Yes." if met(seen.messages[2]) else error(400, message)
    await ask(remote(provider=provider, **KEY), *FOREIGN)
    await persist(remote(), *FOREIGN)
    assert len(server.requests) == 3


async def test_mistral_gets_its_thinking_back_as_a_part(server, remote):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Yes."}]
    server.scripts["*"] = events(chunk("stop", content=parts))
    provider = remote(provider="mistral", **KEY)
    await ask(provider, "Hello.", *answered(await ask(provider)), "And?")
    assert server.requests[1].messages[2]["content"] == parts


@pytest.mark.parametrize(("name", "marked"), [("anthropic/claude-sonnet-4.6", [0, 3, 5]), ("openai/gpt-6-sol", [])])
async def test_claude_through_openrouter_has_cache_marks_that_move_on(server, remote, name, marked):
    server.scripts["*"] = "Yes."
    await ask(remote(provider="openrouter", name=name, **KEY), *FOREIGN, Replied("Done."), "And?")
    assert [n for n, message in enumerate(server.requests[0].messages) if "cache_control" in str(message)] == marked
