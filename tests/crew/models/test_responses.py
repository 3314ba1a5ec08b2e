"""The requests are held to the SDK's parameter types, and the answers are built from its models."""

import json
from typing import get_args, get_type_hints

import pytest
from hypothesis import given
from openai.types import responses as sdk
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from openai.types.responses.response_input_param import FunctionCallOutput
from pydantic import TypeAdapter

from crew.models.apis.responses import shape
from crew.models.loose_json import encode
from crew.models.provider import Overflow, Refused, Transient
from crew.models.quirks import Quirks
from crew.models.resolve import resolve
from crew.protocols.conversation import Completion
from crew.teamfile.schema import ModelSpec
from tests.support.conversations import answered, ask, conversations, made
from tests.support.model_server import Raw, events

pytestmark = pytest.mark.anyio

ENDPOINT = resolve("default", ModelSpec(reasoning="low"), {"OPENAI_API_KEY": "k"})
PARAMS = {
    None: sdk.EasyInputMessageParam,
    "message": sdk.ResponseOutputMessageParam,
    "reasoning": sdk.ResponseReasoningItemParam,
    "function_call": sdk.ResponseFunctionToolCallParam,
    "function_call_output": FunctionCallOutput,
    "function": sdk.FunctionToolParam,
}
ADAPTERS = {kind: TypeAdapter(param) for kind, param in PARAMS.items()}
USAGE = sdk.ResponseUsage(
    input_tokens=50,
    input_tokens_details={"cached_tokens": 20, "cache_write_tokens": 10},
    output_tokens=9,
    output_tokens_details={"reasoning_tokens": 4},
    total_tokens=59,
)
SUMMARY = [{"type": "summary_text", "text": text} for text in ("First.", "Second.")]
REASONING = sdk.ResponseReasoningItem(id="rs_1", type="reasoning", summary=SUMMARY, encrypted_content="opaque")
CALL = sdk.ResponseFunctionToolCall(id="fc_1", type="function_call", call_id="c1", name="wait", arguments="{}")


def message(text, phase="commentary", part=None):
    content = [part or {"type": "output_text", "text": text, "annotations": []}]
    return sdk.ResponseOutputMessage(
        id=f"msg_{phase}", type="message", role="assistant", status="completed", phase=phase, content=content
    )


def response(*output, status="completed", **fields):
    fixed = {"id": "r", "created_at": 1, "model": "m", "object": "response", "tool_choice": "auto", "tools": []}
    return sdk.Response(output=output, status=status, usage=USAGE, parallel_tool_calls=True, **fixed, **fields)


def streamed(whole, last=True):
    items = []
    for index, item in enumerate(whole.output):
        if item.type == "message" and item.content[0].type == "output_text":
            place = {"item_id": item.id, "output_index": index, "content_index": 0, "logprobs": []}
            items.append({"type": "response.output_text.delta", "delta": item.content[0].text, **place})
        items.append({"type": "response.output_item.done", "output_index": index, "item": item})
    items += [{"type": f"response.{whole.status}", "response": whole}] * last
    kinds = {
        get_args(kind.model_fields["type"].annotation)[0]: kind
        for kind in (
            sdk.ResponseTextDeltaEvent,
            sdk.ResponseOutputItemDoneEvent,
            sdk.ResponseCompletedEvent,
            sdk.ResponseIncompleteEvent,
            sdk.ResponseFailedEvent,
        )
    }
    return events(
        *(kinds[item["type"]](**item, sequence_number=n).to_dict() for n, item in enumerate(items)), done=False
    )


def check(body):
    assert body.keys() <= get_type_hints(ResponseCreateParamsStreaming).keys()
    assert body["store"] is False and set(body["include"]) <= set(get_args(sdk.ResponseIncludable))
    for item in body["input"] + body["tools"]:
        valid = ADAPTERS[item.get("type")].validate_python(item)
        assert json.loads(json.dumps(valid, default=list)) == item  # nested lists are checked only when read
    calls, results = (
        [i["call_id"] for i in body["input"] if i.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    assert calls == results and len(set(calls)) == len(calls)


@given(conversations())
def test_any_conversation_is_valid(requests):
    check(json.loads(encode(shape(requests[-1], ENDPOINT, Quirks()))))


@pytest.mark.parametrize("stream", [True, False])
async def test_the_output_goes_back_as_it_came(server, remote, stream):
    whole = response(REASONING, message("Looking."), CALL, message("Found.", "final_answer"))
    server.scripts["*"] = streamed(whole) if stream else Raw(whole.to_dict())
    provider, heard = remote(api="responses", stream=stream), []
    reply = await ask(provider, listener=lambda kind, words: heard.append(words))
    assert (reply.text, reply.reasoning, made(reply)) == ("Looking.\n\nFound.", "First.\n\nSecond.", [("wait", {})])
    assert (reply.usage.tokens, reply.usage.cached_tokens, reply.usage.written_tokens) == (59, 20, 10)
    assert "Found." in heard[-1] and "First." not in str(reply.extra) and "Found." not in str(reply.extra)
    await ask(provider, "Hello.", *answered(reply))
    seen = server.requests[1]
    check(seen.body)
    assert seen.body["input"][2:-1] == [item.to_dict() for item in whole.output]
    assert seen.path == "/v1/responses" and seen.body["max_output_tokens"] == 100


async def test_an_incomplete_response_is_cut_off_and_its_reasoning_stays_behind(server, remote):
    details = {"reason": "max_output_tokens"}
    server.scripts["*"] = streamed(response(REASONING, CALL, status="incomplete", incomplete_details=details))
    reply = await ask(remote(api="responses"))
    assert reply.cut_off and not reply.calls
    await ask(remote(api="responses"), "Hello.", *answered(reply), "Be shorter.")
    assert [item["role"] for item in server.requests[1].body["input"]] == ["system", "user", "user"]


async def test_an_empty_response_is_empty(server, remote):
    server.scripts["*"] = streamed(response())
    reply = await ask(remote(api="responses"))
    assert reply == Completion(usage=reply.usage)


TOO_LONG = sdk.ResponseErrorEvent(type="error", code="context_length_exceeded", message="No.", sequence_number=0)


@pytest.mark.parametrize(
    ("answer", "kind", "tokens"),
    [
        (streamed(response(status="failed", error={"code": "server_error", "message": "Oops."})), Transient, 59),
        (streamed(response(status="failed", error={"code": "invalid_prompt", "message": "No."})), Refused, 59),
        (streamed(response(status="incomplete", incomplete_details={"reason": "content_filter"})), Refused, 59),
        (streamed(response(message("", part={"type": "refusal", "refusal": "No."}))), Refused, 59),
        (streamed(response(CALL), last=False), Transient, None),
        (events(TOO_LONG.to_dict()), Overflow, 0),
        (Raw({"choices": []}), Transient, None),
    ],
)
async def test_a_failure_keeps_its_cost(server, remote, answer, kind, tokens):
    server.scripts["*"] = answer
    with pytest.raises(kind) as raised:
        await ask(remote(api="responses"))
    assert (raised.value.usage and raised.value.usage.tokens) == tokens
