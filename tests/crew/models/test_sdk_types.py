"""Holds Crew's requests, its readers and the scripted servers to the `openai` and `anthropic` packages' own types.

The packages are slow to import, so no other test file should.
"""

import collections.abc
import functools
import types
import typing

import anthropic
import openai
import pydantic
import pytest
import typing_extensions
from anthropic import types as claude
from anthropic.types.message_create_params import MessageCreateParams
from openai.types import chat, responses
from openai.types.chat.completion_create_params import CompletionCreateParams
from openai.types.responses.response_create_params import ResponseCreateParams

from crew.protocols.conversation import Request, ToolResult
from crew.protocols.events import Replied
from crew.protocols.records import Call, Image
from tests.support import messages_server, responses_server
from tests.support.images import picture, sizes_in
from tests.support.messages_server import MessagesServer
from tests.support.model_server import ModelServer, Raw, Say, call, events, named_events
from tests.support.responses_server import ResponsesServer
from tests.support.teams import DONE

APIS = {
    "chat": (ModelServer, CompletionCreateParams, "gpt-6.1-terra"),
    "responses": (ResponsesServer, ResponseCreateParams, "gpt-6.1-terra"),
    "messages": (MessagesServer, MessageCreateParams, "claude-sonnet-5-5"),
}
ARGUMENTS, ENCODED = {"path": "a.txt"}, '{"path": "a.txt"}'
SAY = Say("Reading.", [("read_file", ARGUMENTS)], thoughts=("Hm.", None))
HELLO = [{"role": "user", "content": "Hello."}]


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def server(api):
    with APIS[api][0]() as server:
        yield server


@functools.cache
def fields(typed_dict):
    """The type of each key, and the keys that are required."""
    hints = typing_extensions.get_type_hints(typed_dict, include_extras=True)
    required = {key for key, hint in hints.items() if typing.get_origin(hint) is typing.Required}
    return typing_extensions.get_type_hints(typed_dict), required


def misfits(value, kind, path="body"):
    """Where JSON departs from a request type. Pydantic would pass unknown keys, and leave an `Iterable` unchecked."""
    origin, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        found = [misfits(value, option, path) for option in inner]
        return [] if [] in found else [misfit for each in found for misfit in each]
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        hints, required = fields(kind)
        if odd := (value.keys() - hints.keys()) | (required - value.keys()):
            return [f"{path}: {kind.__name__} and {sorted(odd)}"]
        return [misfit for key, item in value.items() for misfit in misfits(item, hints[key], f"{path}.{key}")]
    if origin is dict and isinstance(value, dict):
        return [misfit for key, item in value.items() for misfit in misfits(item, inner[1], f"{path}.{key}")]
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        if not isinstance(value, list):
            return [f"{path}: not a list"]
        return [misfit for n, item in enumerate(value) for misfit in misfits(item, inner[0], f"{path}.{n}")]
    if origin is typing.Literal:
        fits = value in inner
    else:
        fits = origin in (object, typing.Any, type(value)) or (origin is float and type(value) is int)
    return [] if fits else [f"{path}: not {kind}"]


def test_the_check_finds_an_unknown_key_at_any_depth():
    block = {"type": "text", "text": "Hello."}

    def body(block, **more):
        return {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": [block]}], **more}

    assert not misfits(body(block), MessageCreateParams)
    for bad in (body(block, seed=1), body(block | {"name": "x"}), body({"type": "text"}), body(block | {"text": 1})):
        assert misfits(bad, MessageCreateParams)


@pytest.mark.parametrize(("reasoning", "stream"), [("high", True), ("off", False)])
def test_every_request_of_a_run_has_the_sdks_type(project, server, api, reasoning, stream):
    _, request_type, name = APIS[api]
    for n in range(6):
        (project.work / f"{n}.txt").write_text(f"A line of chapter {n}, which is about a lighthouse.\n" * 150)
    reads = [Say("Reading.", call("read_file", path=f"{n}.txt").calls, thoughts=SAY.thoughts) for n in range(7)]
    server.housekeeping = "The chapters were read."
    model = {"name": name, "reasoning": reasoning, "stream": stream, "context_tokens": 12_000}
    project.solo([*reads, DONE], model=model | {"max_output_tokens": 1500})
    assert project.run().status == "done" and server.chores
    for seen in server.requests + server.chores:
        assert not misfits(seen.body, request_type)


@pytest.mark.parametrize("api", ["messages"])
@pytest.mark.parametrize("reasoning", ["off", "medium"])
@pytest.mark.anyio
async def test_an_older_claudes_thinking_has_the_sdks_type(server, remote, reasoning):
    server.scripts["*"] = "Yes."
    await remote(name="claude-haiku-4-5", reasoning=reasoning).prepare(Request("", ["Hello."], (), 4000)).send(print)
    assert server.requests[0].body["thinking"] and not misfits(server.requests[0].body, MessageCreateParams)


@pytest.mark.anyio
async def test_images_have_the_sdks_type(server, remote, api):
    _, request_type, name = APIS[api]
    attached, read = (Image(str(side), "image/png", side, side) for side in (8, 9))
    calls = Replied(calls=(Call("c1", "read_file"), Call("c2", "list_files")))
    results = ToolResult("c1", "An image.", images=(read,)), ToolResult("c2", "a.png")
    turns = ["Hello.", ToolResult("", "Attached.", images=(attached,)), calls, *results, "Go on."]
    server.scripts["*"] = "Yes."
    request = Request("", turns, (), 100, images={"8": picture(8, 8), "9": picture(9, 9)})
    await remote(name=name).prepare(request).send(print)
    assert sizes_in(server.requests[0]) == [(8, 8), (9, 9)] and not misfits(server.requests[0].body, request_type)


def dump(model):
    return model.model_dump(mode="json", by_alias=True)


def chat_reply(stream):
    made = {"id": "c1", "type": "function", "function": {"name": "read_file", "arguments": ENCODED}}
    counts = {"prompt_tokens": 100, "completion_tokens": 9, "total_tokens": 109}
    head = {"id": "r", "created": 1, "model": "m", "usage": counts | {"prompt_tokens_details": {"cached_tokens": 60}}}
    said, choice = {"role": "assistant", "content": "Reading."}, {"index": 0, "finish_reason": "tool_calls"}
    if stream:
        choices = [choice | {"delta": said | {"tool_calls": [made | {"index": 0}]}}]
        return events(dump(chat.ChatCompletionChunk(**head, object="chat.completion.chunk", choices=choices)))
    choices = [choice | {"message": said | {"tool_calls": [made]}}]
    return Raw(dump(chat.ChatCompletion(**head, object="chat.completion", choices=choices)))


def responses_reply(stream):
    words = responses.ResponseOutputText(type="output_text", text="Reading.", annotations=[])
    output = [
        responses.ResponseReasoningItem(type="reasoning", id="rs", summary=[], encrypted_content="sealed"),
        responses.ResponseOutputMessage(type="message", id="m", role="assistant", status="completed", content=[words]),
        responses.ResponseFunctionToolCall(type="function_call", call_id="c1", name="read_file", arguments=ENCODED),
    ]
    usage = responses.ResponseUsage(
        input_tokens=100,
        input_tokens_details={"cached_tokens": 60, "cache_write_tokens": 30},
        output_tokens=9,
        output_tokens_details={"reasoning_tokens": 2},
        total_tokens=109,
    )
    head = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    tools = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    whole = dump(responses.Response(**head, **tools, output=output, usage=usage))
    return typed_events(responses.ResponseStreamEvent, responses_server.stream_of(whole)) if stream else Raw(whole)


def messages_reply(stream):
    content = [
        claude.ThinkingBlock(type="thinking", thinking="Hm.", signature="signed"),
        claude.RedactedThinkingBlock(type="redacted_thinking", data="sealed"),
        claude.TextBlock(type="text", text="Reading."),
        claude.ToolUseBlock(type="tool_use", id="c1", name="read_file", input=ARGUMENTS),
    ]
    usage = claude.Usage(input_tokens=10, cache_read_input_tokens=60, cache_creation_input_tokens=30, output_tokens=9)
    head = {"id": "r", "type": "message", "role": "assistant", "model": "m"}
    whole = dump(claude.Message(**head, content=content, stop_reason="tool_use", usage=usage))
    return typed_events(claude.RawMessageStreamEvent, messages_server.stream_of(whole)) if stream else Raw(whole)


def typed_events(union, items):
    adapter = pydantic.TypeAdapter(union)
    return named_events(*(dump(adapter.validate_python(item)) for item in items))


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.anyio
async def test_a_reply_built_from_the_sdks_types_is_read(server, remote, api, stream):
    server.scripts["*"] = {"chat": chat_reply, "responses": responses_reply, "messages": messages_reply}[api](stream)
    reply = await remote(stream=stream).prepare(Request("", ["Hello."], (), 100)).send(print)
    assert reply.text == "Reading." and [(c.id, c.name, c.args) for c in reply.calls] == [
        ("c1", "read_file", ARGUMENTS)
    ]
    assert (reply.usage.input_tokens, reply.usage.cached_tokens, reply.usage.output_tokens) == (100, 60, 9)


def client(package, server, url):
    """It fails on a reply that does not have its type."""
    server.scripts["*"] = SAY
    return package(base_url=url, api_key="none", max_retries=0, _strict_response_validation=True)


@pytest.mark.parametrize("api", ["chat"])
def test_openais_client_accepts_the_chat_server(server):
    asked = {"model": "m", "messages": HELLO, "max_tokens": 50}
    with client(openai.OpenAI, server, server.url) as sdk:
        whole = sdk.chat.completions.create(**asked)
        with sdk.chat.completions.stream(**asked, stream_options={"include_usage": True}) as stream:
            streamed = stream.get_final_completion()
    for reply in (whole, streamed):
        said = reply.choices[0].message
        assert (said.content, said.tool_calls[0].function.arguments) == ("Reading.", ENCODED)
        assert reply.usage.completion_tokens == SAY.tokens


@pytest.mark.parametrize("api", ["responses"])
def test_openais_client_accepts_the_responses_server(server):
    asked = {"model": "m", "input": HELLO, "max_output_tokens": 50}
    with client(openai.OpenAI, server, server.url) as sdk:
        whole = sdk.responses.create(**asked)
        with sdk.responses.stream(**asked) as stream:
            streamed = stream.get_final_response()
    for reply in (whole, streamed):
        assert (reply.output_text, reply.output[-1].arguments) == ("Reading.", ENCODED)
        assert reply.usage.output_tokens == SAY.tokens


@pytest.mark.parametrize("api", ["messages"])
def test_anthropics_client_accepts_the_messages_server(server):
    asked = {"model": "m", "messages": HELLO, "max_tokens": 50}
    with client(anthropic.Anthropic, server, server.url.removesuffix("/v1")) as sdk:
        whole = sdk.messages.create(**asked)
        with sdk.messages.stream(**asked) as stream:
            streamed = stream.get_final_message()
    for reply, sent in zip((whole, streamed), server.sent, strict=True):
        assert [block.model_dump(exclude_none=True) for block in reply.content] == sent
        assert reply.usage.output_tokens == SAY.tokens
