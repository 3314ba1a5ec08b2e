import json
import re
from dataclasses import replace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.models.apis import chat
from crew.models.apis.chat import GO_ON, shape
from crew.models.endpoint import Endpoint
from crew.models.json_calls import to_plain
from crew.models.loose_json import encode
from crew.models.provider import Fault
from crew.models.quirks import Quirks
from crew.protocols.conversation import Completion, Request, ToolResult
from crew.protocols.events import Replied
from crew.protocols.records import Call, Cost
from crew.teamfile.schema import ModelSpec
from tests.support.conversations import answered, ask, conversations, made, request
from tests.support.model_server import Raw, Say, call, check_shape, chunk, events, together

pytestmark = pytest.mark.anyio

ENDPOINT = Endpoint("default", ModelSpec(base_url="http://localhost/v1"), 8192, 1024, None)
HABITS = st.frozensets(st.sampled_from(["bridge", "alternate", "short_ids", "no_system"]))


def piece(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@given(conversations(), conversations(), HABITS)
def test_what_was_shaped_earlier_never_changes_a_request(requests, others, flags):
    memo = {}
    for each in [*requests, *others, *reversed(requests)]:
        kept, fresh = (encode(shape(replace(each, memo=used), ENDPOINT, Quirks(flags))) for used in (memo, {}))
        assert kept == fresh


@pytest.mark.parametrize("calls", [1, 20])
def test_a_long_conversation_is_sent_whole_with_its_cache_marks(calls, monkeypatch):
    claude = replace(ENDPOINT, spec=ModelSpec(name="claude", provider="openrouter", base_url="http://localhost/v1"))
    turns, memo = ["Go."], {}
    for step in range(30):
        ids = [f"c{step}-{number}" for number in range(calls)]
        turns += [Replied(calls=tuple(Call(id, "wait") for id in ids)), *(ToolResult(id, f'é "{id}"') for id in ids)]
        each = Request("System.", list(turns), (), 100, memo=memo)
        sent = encode(body := shape(each, claude, Quirks()))
        with monkeypatch.context() as patch:
            patch.setattr(chat, "_ENCODED_AT_ONCE", 10_000)
            assert sent == encode(shape(replace(each, memo={}), claude, Quirks()))
    assert sent.count(b"cache_control") == 3 and len(body["messages"]) < len(turns) / 2


@given(conversations(), HABITS, st.booleans())
def test_any_conversation_is_valid_and_grows_only_at_its_end(requests, flags, plain):
    before = []
    for each in requests:
        body = json.loads(encode(shape(to_plain(each) if plain else each, ENDPOINT, Quirks(flags))))
        check_shape(body)
        messages = body["messages"]
        roles = "".join(message["role"][0] for message in messages)
        assert "bridge" not in flags or "tu" not in roles
        assert "alternate" not in flags or not re.search("uu|tu", roles)
        assert "short_ids" not in flags or all(len(m["tool_call_id"]) == 9 for m in messages if m["role"] == "tool")
        assert "alternate" in flags or messages[: len(before)] == before
        before = messages[:-1] if messages[-1]["content"] == GO_ON else messages


@pytest.mark.parametrize("stream", [True, False])
async def test_a_reply_with_words_and_calls(server, remote, stream):
    calls = call("read_file", path="é"), call("wait")
    server.scripts["coder"] = together(*calls, text="Looking.", fields={"reasoning_content": "Hm."}, finish="stop")
    heard = {"text": "", "reasoning": ""}
    prepared = remote(stream=stream, params={"seed": 1}).prepare(request())
    reply = await prepared.send(lambda kind, words: heard.update({kind: heard[kind] + words}))
    [seen] = server.requests
    assert heard == {"text": reply.text, "reasoning": reply.reasoning} == {"text": "Looking.", "reasoning": "Hm."}
    assert made(reply) == [("read_file", {"path": "é"}), ("wait", {})]
    assert reply.usage == Cost(0, seen.input_tokens, 10) and prepared.size == seen.size
    assert seen.body.keys() - {"stream", "stream_options"} == {"model", "messages", "tools", "max_tokens", "seed"}
    assert seen.path == "/v1/chat/completions" and "authorization" not in seen.headers


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("read_file", '{"path": "a"}'), piece("read_file", '{"path": "b"}')],
        [
            piece("read_file"),
            piece(None, '{"path":'),
            piece(None, '"a"}'),
            piece("read_file"),
            piece(None, '{"path": "b"}'),
        ],
        [piece("read_file", {"path": "a"}, index=0, id="x"), piece("read_file", {"path": "b"}, index=0, id="y")],
        [
            piece("read_file", '{"path"', index=0),
            piece("read_file", '{"path": "b"}', index=1),
            piece("read_file", ':"a"}', index=0),
        ],
        [
            piece("read_file", id="x"),
            piece("read_file", id="y"),
            piece(None, {"path": "a"}, id="x"),
            piece(None, {"path": "b"}, id="y"),
        ],
        [
            piece("read_", index=0),
            piece("file", index=0),
            piece(None, {"path": "a"}, index=0),
            piece("read_file", {"path": "b"}, index=1),
        ],
        [
            piece("read_file", "{}", index=0),
            piece(None, {"path": "a"}, index=0),
            *[piece("read_file", {"path": "b"}, index=1, id="y")] * 2,
        ],
    ],
    ids=["no index", "no index, in pieces", "one index", "interleaved", "by id", "name in pieces", "repeats"],
)
async def test_streamed_calls_are_assembled(server, remote, pieces):
    server.scripts["*"] = events(*pieces, chunk("stop"))
    assert made(await ask(remote())) == [("read_file", {"path": "a"}), ("read_file", {"path": "b"})]


async def test_a_providers_own_fields_go_back_after_a_resume(server, remote):
    signature = {"google": {"thought_signature": "c2ln"}}
    details = [{"type": "reasoning.text", "index": 0, "text": text} for text in ("a", "a")]
    thinking = [chunk(reasoning_content="Hm.", reasoning_details=[detail]) for detail in details]
    server.scripts["*"] = [events(*thinking, piece("wait", extra_content=signature), chunk("stop")), "Done."]
    reply, result = answered(await ask(remote()))
    stored = msgspec.json.encode(reply)
    await ask(remote(), "Hello.", msgspec.json.decode(stored, type=type(reply)), result)
    echo = server.requests[1].messages[2]
    assert echo["reasoning_content"] == "Hm.Hm." and stored.count(b"Hm.Hm.") == 1
    assert echo["reasoning_details"] == [details[0] | {"text": "aa"}]
    assert echo["tool_calls"][0]["extra_content"] == signature


async def test_a_broken_call_goes_back_as_valid_json(server, remote):
    server.scripts["*"] = [Say(calls=[("read file!", '{"path": "a')]), "Done."]
    reply = await ask(remote())
    assert reply.calls[0].problem
    assert (await ask(remote(), "Hello.", *answered(reply))).text == "Done."


async def test_a_cut_off_reply_has_no_calls(server, remote):
    server.scripts["*"] = together(call("wait"), finish="length", fields={"reasoning": "Hm."})
    reply = await ask(remote())
    assert reply.cut_off and not reply.calls and reply.reasoning == "Hm." and reply.usage


async def test_an_empty_reply_is_empty(server, remote):
    server.scripts["*"] = Say(" \n", usage=False)
    assert await ask(remote()) == Completion()


async def test_parts_and_think_tags_are_told_apart(server, remote):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Yes."}]
    tagged = [chunk(content=words) for words in ("<think>", "Hm.", "</think>Yes.")]
    server.scripts["*"] = [events(chunk("stop", content=parts)), events(*tagged)]
    for _ in range(2):
        heard = []
        reply = await ask(remote(), listener=lambda *told, heard=heard: heard.append(told))
        assert (reply.reasoning, reply.text, heard) == ("Hm.", "Yes.", [("reasoning", "Hm."), ("text", "Yes.")])


async def test_surrogates_are_joined_or_replaced(server, remote):
    halves = [chunk(content=half) for half in ("\ud83d", "\ude00", "\ud83d")]
    server.scripts["*"] = events(
        *halves, piece("wait", '{"a": "\udc00"}', id="\udc00", note="\udc00"), chunk(x="\udc00")
    )
    reply = await ask(remote(), "\udc80", listener=lambda kind, words: words.encode())
    assert reply.text == "😀\ufffd" and msgspec.json.encode(reply)


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        (None, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 30}, Cost(0, 9, 21)),
        (
            {"prompt_tokens": 9, "completion_tokens": 2, "completion_tokens_details": {"reasoning_tokens": 5}},
            Cost(0, 9, 7),
        ),
        (
            {"prompt_tokens": 9, "completion_tokens": 7, "completion_tokens_details": {"reasoning_tokens": 5}},
            Cost(0, 9, 7),
        ),
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}, Cost(0, 9, 2, 4)),
    ],
)
async def test_usage_in_a_plain_answer_to_a_streaming_request(server, remote, usage, cost):
    answer = {"choices": [{"message": {"content": "Yes."}}], "usage": usage}
    server.scripts["*"] = Raw("\n \n" + json.dumps(answer, indent=1))
    assert replace(await ask(remote()), extra={}) == Completion("Yes.", usage=cost)


@pytest.mark.parametrize("junk", [None, 7, "x", [7], {"a": 7}, [{"function": 7}], True])
@pytest.mark.parametrize("where", ["choices", "usage", "error", "delta", "content", "tool_calls", "finish_reason"])
async def test_junk_gives_a_reply_or_a_fault(server, remote, where, junk):
    server.scripts["*"] = events({"choices": [{"delta": {where: junk}, where: junk}], where: junk})
    try:
        assert isinstance((await ask(remote())).text, str)
    except Fault as fault:
        assert "scripted" in str(fault)
