import anyio
import pytest

from crew.models.provider import Adapted, Fatal, Overflow
from crew.protocols.conversation import ToolResult
from crew.protocols.events import Replied
from crew.protocols.records import Call, Cost
from tests.support.conversations import ask
from tests.support.model_server import Raw, chunk, error, events

pytestmark = pytest.mark.anyio

REPLY = Replied(reasoning="Hm.", calls=(Call("call_1", "wait"),), extra={"reasoning_field": "reasoning_content"})
TURNS = ["Hello.", "Be brief.", REPLY, ToolResult("call_1", "ok"), "Go."]


def roles(seen):
    return "".join(message["role"][0] for message in seen.messages)


DEMANDS = {
    "Unexpected role 'user' after role 'tool'": lambda seen: "tu" not in roles(seen),
    "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.": lambda seen: (
        "call_1" not in str(seen.body)
    ),
    "Conversation roles must alternate user/assistant": lambda seen: "uu" not in roles(seen),
    "System role not supported": lambda seen: "s" not in roles(seen),
    "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.": lambda seen: "max_tokens" not in seen.body,
    "Unsupported value: 'temperature' does not support 0.2": lambda seen: "temperature" not in seen.body,
    "Unrecognized request argument supplied: stream_options": lambda seen: "stream_options" not in seen.body,
    "property 'reasoning_content' is unsupported": lambda seen: "reasoning_content" not in str(seen.body),
    "Your organization must be verified to stream this model.": lambda seen: "stream" not in seen.body,
}


async def persist(provider):
    for adapted in range(len(DEMANDS) + 1):
        try:
            assert (await ask(provider, *TURNS)).text == "Yes."
        except Adapted as fault:
            assert fault.usage == Cost()
        else:
            return adapted
    raise AssertionError("it never settled")


@pytest.mark.parametrize("message", DEMANDS)
async def test_a_demand_is_learnt_once_by_one_provider(server, remote, message):
    server.scripts["*"] = lambda seen: "Yes." if DEMANDS[message](seen) else error(400, message)
    provider, other = remote(params={"temperature": 0.2}), remote(params={"temperature": 0.2})
    assert [await persist(provider), await persist(provider), await persist(other)] == [1, 0, 1]
    assert all(seen.limit == 100 and "Be brief." in seen.text and "Go." in seen.text for seen in server.requests)


async def test_many_calls_learn_every_demand_at_once(server, remote):
    server.scripts["*"] = lambda seen: next(
        (error(400, said) for said, met in DEMANDS.items() if not met(seen)), "Yes."
    )
    provider = remote(params={"temperature": 0.2})
    async with anyio.create_task_group() as group:
        for _ in range(20):
            group.start_soon(persist, provider)
    assert await persist(provider) == 0


async def test_the_limit_is_never_dropped(server, remote):
    server.scripts["*"] = error(400, "Unsupported parameter: max_tokens, max_completion_tokens")
    with pytest.raises(Fatal, match="max_output_tokens"):
        await persist(remote())
    assert [seen.limit for seen in server.requests] == [100, 100]


async def test_housekeeping_sends_no_parameter_about_tools(server, remote):
    server.scripts["*"] = "Yes."
    await ask(remote(params={"parallel_tool_calls": False}), tools=())
    assert not server.requests[0].body.keys() & {"tools", "parallel_tool_calls", "tool_choice", "response_format"}


def counted(tokens):
    return events(chunk("stop", content="Yes."), {"usage": {"prompt_tokens": tokens, "completion_tokens": 1}})


@pytest.mark.parametrize(
    ("tokens", "text"),
    [(4096, "some words " * 4000), (2050, "ab cd " * 4000), (4096, "x1" * 20_000), (2050, "x1" * 20_000)],
    ids=range(4),
)
async def test_a_silently_cut_prompt_is_noticed(server, remote, tokens, text):
    server.scripts["*"] = counted(tokens)
    with pytest.raises(Fatal, match="OLLAMA_CONTEXT_LENGTH") as raised:
        await ask(remote(), text)
    assert raised.value.usage == Cost(0, tokens, 1)
    with pytest.raises(Overflow):  # the entry is right already, so a shorter conversation will do
        await ask(remote(context_tokens=4096), text)


@pytest.mark.parametrize(
    ("tokens", "text"),
    [(900, "word " * 50_000), (4096, "word " * 4000), (1500, "-" * 90_000), (4096, " " * 90_000)],
    ids=range(4),
)
async def test_a_low_count_alone_raises_no_alarm(server, remote, tokens, text):
    server.scripts["*"] = counted(tokens)
    assert (await ask(remote(), text + ".")).text == "Yes."


async def test_a_demand_inside_a_validation_report_is_learnt(server, remote):
    report = {"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]}
    server.scripts["*"] = lambda seen: Raw(report, 422) if "stream_options" in seen.body else "Yes."
    assert await persist(remote()) == 1
