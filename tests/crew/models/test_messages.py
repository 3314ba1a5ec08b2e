"""Anthropic's Messages API, through the real transport."""

import contextlib
import json
import re

import pytest
from msgspec.structs import replace

from crew.models.provider import Adapted, Fatal, Overflow, Refused, Transient
from crew.protocols.conversation import Request, Tool, ToolResult
from crew.protocols.events import Replied
from crew.protocols.records import Call
from tests.support.messages_server import THINKING, MessagesServer, failure, stream_of
from tests.support.model_server import Raw, Say, call, named_events
from tests.support.teams import DONE

pytestmark = pytest.mark.anyio

TOOLS = (Tool("look", "Look at a thing.", {"type": "object", "properties": {"at": {"type": "string"}}}),)
RULES = "Keep every ledger tidy. " * 300
LOOK = [("look", {"at": "the sky"})]
THINK = Say("Looking.", LOOK, thoughts=("  First “this”.\n\n", None, ""))


@pytest.fixture
def server():
    with MessagesServer() as server:
        yield server


class Talk:
    """A conversation in which each call gets a result."""

    def __init__(self, provider, task="Do it."):
        self.provider, self.system, self.tools, self.turns, self.memo = provider, RULES, TOOLS, [task], {}
        self.heard = []

    async def step(self, limit=4000):
        request = Request(self.system, list(self.turns), self.tools, limit, memo=self.memo)
        reply = await self.provider.prepare(request).send(lambda *piece: self.heard.append(piece))
        self.turns.append(Replied(reply.text, reply.reasoning, reply.calls, reply.extra))
        self.turns += [ToolResult(made.id, "It is blue.") for made in reply.calls]
        return reply


def with_thinking(seen):
    return [reply[0]["type"] in THINKING for reply in seen.replies]


def message(*content, reason="end_turn", **more):
    usage = {"input_tokens": 50, "output_tokens": 7}
    return {"type": "message", "content": list(content), "stop_reason": reason, "usage": usage, **more}


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize("stream", [True, False])
async def test_thinking_goes_back_whole_and_is_stored_once(server, remote, stream):
    server.scripts["*"] = THINK
    talk = Talk(remote(stream=stream))
    reply = await talk.step()
    await talk.step()
    talk.memo.clear()  # as in a resume
    await talk.step()
    assert server.requests[2].replies == server.sent[:2]
    assert (reply.text, reply.reasoning, reply.calls[0].args) == ("Looking.", THINK.thoughts[0], LOOK[0][1])
    assert not any(words in json.dumps(reply.extra) for words in ("First", "Looking", "sky"))
    assert "".join(piece for kind, piece in talk.heard if kind == "reasoning") == THINK.thoughts[0] * 3


async def test_interleaved_blocks_keep_their_order(server, remote):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    use = {"type": "tool_use", "id": "toolu_a", "name": "look", "input": {}}
    blocks = [thought, text("One.\n"), use, thought | {"thinking": "So."}, text("Two."), use | {"id": "toolu_b"}]
    server.scripts["*"] = named_events(*stream_of(message(*blocks, text(" "), reason="tool_use")))
    talk = Talk(remote())
    await talk.step()
    body = json.loads(talk.provider.prepare(Request(RULES, talk.turns, TOOLS, 100)).body)
    assert body["messages"][1]["content"] == blocks


def drop_second_result(talk):
    talk.turns[4] = replace(talk.turns[4], text="[dropped]")


def mask_second_thought(talk):
    talk.turns[3] = replace(talk.turns[3], reasoning="[secret]")


CHANGES = {
    "a dropped result": (drop_second_result, [True, True, False]),
    "a masked secret": (mask_second_thought, [True, False, False]),
    "a summary": (lambda talk: talk.turns.insert(1, "Summary."), [False] * 3),
    "a context card": (lambda talk: setattr(talk, "system", "Another."), [False] * 3),
    "a new tool": (lambda talk: setattr(talk, "tools", (*TOOLS, Tool("b", "B.", {"type": "object"}))), [False] * 3),
}


@pytest.mark.parametrize("kind", CHANGES)
async def test_thinking_after_a_change_is_left_out_and_later_thinking_is_kept(server, remote, kind):
    change, kept = CHANGES[kind]
    server.scripts["*"] = THINK
    talk = Talk(remote())
    for _ in range(3):
        await talk.step()
    change(talk)
    await talk.step()
    await talk.step()
    assert with_thinking(server.requests[-1]) == [*kept, True] and not server.refused


async def test_another_model_under_the_same_entry_gets_no_thinking(server, remote):
    server.scripts["*"] = THINK
    talk = Talk(remote())
    await talk.step()
    talk.provider = remote(name="another")
    await talk.step()
    assert with_thinking(server.requests[-1]) == [False]


async def test_thinking_that_is_refused_all_the_same_is_left_out(server, remote):
    refusal = failure(400, "invalid_request_error", "messages.1.content.0: Invalid `signature` in `thinking` block")
    server.scripts["*"] = [THINK, refusal, THINK]
    talk = Talk(remote())
    await talk.step()
    with pytest.raises(Adapted):
        await talk.step()
    await talk.step()
    await talk.step()
    assert with_thinking(server.requests[-1]) == [False, True]


async def test_a_server_that_takes_no_thinking_back_gets_none(server, remote):
    refusal = failure(400, "invalid_request_error", "messages.1.content.0: Invalid `signature` in `thinking` block")
    server.scripts["*"] = lambda seen: refusal if any(with_thinking(seen)) else THINK
    talk = Talk(remote())
    for _ in range(7):
        with contextlib.suppress(Adapted):
            await talk.step()
    assert with_thinking(server.requests[-1]) == [False] * 4


async def test_the_cache_hits_after_many_calls_and_across_agents(server, remote):
    server.scripts["*"] = Say(calls=LOOK * 30)
    provider = remote()
    talk = Talk(provider)
    usages = [(await talk.step()).usage for _ in range(3)]
    assert [usage.cached_tokens for usage in usages] == [0, usages[0].input_tokens, usages[1].input_tokens]
    assert [usage.input_tokens for usage in usages] == [bill["input"] for bill in server.bills]
    assert [usage.written_tokens for usage in usages] == [bill["written"] for bill in server.bills]
    assert (await Talk(provider, "Another task.").step()).usage.cached_tokens > len(RULES) // 4


async def test_a_summary_is_not_written_to_the_cache(server, remote):
    server.scripts["*"] = "In short."
    await remote().prepare(Request("Summarise.", [RULES], (), 100)).send(print)
    assert server.billed["written"] == 0


@pytest.mark.parametrize(("mark", "count"), [({"type": "ephemeral", "ttl": "5m"}, 4), (None, 0)])
async def test_params_can_set_the_marks_or_remove_them(server, remote, mark, count):
    server.scripts["*"] = Say(calls=LOOK)
    talk = Talk(remote(params={"cache_control": mark, "top_k": 5}))
    await talk.step()
    await talk.step()
    seen = server.requests[-1]
    assert len(seen.marks) == count and seen.body["top_k"] == 5
    assert all(block.get("cache_control", mark) == mark for block in seen.blocks)


def adaptive(effort):
    return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": effort}}


@pytest.mark.parametrize(
    ("name", "level", "limit", "fields"),
    [
        ("claude-opus-5-5", None, 4000, {}),
        ("claude-opus-5-5", "off", 4000, adaptive("low")),
        ("claude-fable-5", "off", 4000, adaptive("low")),
        ("claude-haiku-5-5", "off", 4000, {"thinking": {"type": "disabled"}}),
        ("anthropic/claude-sonnet-4.6", "high", 4000, adaptive("high")),
        ("claude-opus-4-20250514", "medium", 4000, {"thinking": {"type": "enabled", "budget_tokens": 2000}}),
        ("claude-haiku-4-5-20251001", "low", 4000, {"thinking": {"type": "enabled", "budget_tokens": 1024}}),
        ("claude-haiku-4-5", "high", 1024, {}),
    ],
)
async def test_reasoning_is_asked_for_as_each_generation_takes_it(server, remote, name, level, limit, fields):
    server.scripts["*"] = "Yes."
    await Talk(remote(name=name, reasoning=level)).step(limit)
    assert {key: value for key, value in server.requests[0].body.items() if key in adaptive("")} == fields


async def test_a_thinking_budget_is_not_switched_on_amid_tool_calls(server, remote):
    server.scripts["*"] = [THINK, Say(calls=LOOK)]
    talk = Talk(remote(name="claude-haiku-4-5", reasoning="low"))
    for _ in range(3):
        await talk.step()
    talk.system = "Another."
    await talk.step()
    assert ["thinking" in seen.body for seen in server.requests] == [True, True, True, False]


async def test_another_providers_conversation_is_made_acceptable(server, remote):
    server.scripts["*"] = "Yes."
    calls = (Call("functions.look:0", "look", {}), Call("functions.look.0", "look", {}))
    results = [ToolResult(calls[0].id, " \n"), ToolResult(calls[1].id, "Error: no.", ok=False)]
    turns = [" ", Replied("\n", "Hm.", calls), *results, "", Replied("One."), Replied(" "), Replied("Two.")]
    await remote().prepare(Request("", turns, TOOLS, 100)).send(print)
    results = [block for block in server.requests[0].blocks if block.get("type") == "tool_result"]
    assert [(block["content"], "is_error" in block) for block in results] == [
        ("(no output)", False),
        ("Error: no.", True),
    ]
    assert results[0]["tool_use_id"] != results[1]["tool_use_id"]


async def test_a_reply_that_is_cut_off_has_no_calls(server, remote):
    server.scripts["*"] = Say("So", LOOK, finish="max_tokens")
    reply = await Talk(remote()).step()
    assert reply.cut_off and not reply.calls


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("reason", "fault"),
    [
        ("refusal", Refused),
        ("model_context_window_exceeded", Overflow),
        ("pause_turn", Transient),
        ("schema_enforcement_failed", Transient),
    ],
)
async def test_an_unfinished_reply_is_no_answer_but_is_paid_for(server, remote, reason, fault, stream):
    whole = message(text("Half"), reason=reason, stop_details={"type": "refusal", "explanation": "Too risky."})
    server.scripts["*"] = named_events(*stream_of(whole)) if stream else Raw(whole)
    with pytest.raises(fault) as caught:
        await Talk(remote()).step()
    assert caught.value.usage.tokens == 57 and ("Too risky." in str(caught.value)) == (reason == "refusal")


@pytest.mark.parametrize(
    ("before", "kind", "fault", "tokens"),
    [
        (0, "overloaded_error", Transient, 0),
        (1, "overloaded_error", Transient, 51),
        (3, "api_error", Transient, None),
        (3, None, Transient, None),
        (0, "authentication_error", Fatal, 0),
    ],
)
async def test_a_stream_that_breaks_is_a_fault_and_never_undercounted(server, remote, before, kind, fault, tokens):
    ending = [failure(200, kind, "No.").body] if kind else []
    server.scripts["*"] = named_events(*list(stream_of(message(text("Half"))))[:before], *ending)
    with pytest.raises(fault) as caught:
        await Talk(remote()).step()
    assert (caught.value.usage and caught.value.usage.tokens) == tokens


async def test_the_key_goes_in_anthropics_header(server, remote):
    server.scripts["*"] = "Yes."
    await Talk(remote({"KEY": "k-123456"}, api_key_env="KEY")).step()
    [seen] = server.requests
    assert (seen.path, seen.headers["x-api-key"]) == (
        "/v1/messages",
        "k-123456",
    ) and "authorization" not in seen.headers


def test_thinking_survives_the_journal_and_a_resume(project, server):
    think = Say(calls=call("list_files").calls, thoughts=THINK.thoughts)
    project.solo([think, failure(401, "authentication_error", "invalid x-api-key"), DONE])
    assert project.run().status == "stopped"
    project.resume()
    assert server.requests[-1].replies == server.sent[:1] and project.state().tasks["a"].status == "done"


async def test_an_argument_whose_name_claude_refuses_goes_under_another(server, remote):
    odd = ["$filter", "page[size]", "page_size", "年"]
    talk = Talk(remote())
    talk.tools = (Tool("look", "Look.", {"type": "object", "properties": {n: {} for n in odd}, "required": odd}),)

    def as_offered(seen):
        schema = seen.body["tools"][0]["input_schema"]
        assert schema["required"] == list(schema["properties"])
        return Say(calls=[("look", dict.fromkeys(schema["required"], 1))], thoughts=("Hm.",))

    server.scripts["*"] = [as_offered, Say("Done.")]
    assert (await talk.step()).calls[0].args == dict.fromkeys(odd, 1)
    await talk.step()
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in server.sent[0][-1]["input"])
    assert server.requests[1].replies == server.sent[:1] and not server.refused
