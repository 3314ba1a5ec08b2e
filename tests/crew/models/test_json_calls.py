import pytest

from crew.models.json_calls import read_reply, to_plain
from crew.protocols.conversation import Completion
from tests.support.conversations import TOOLS, answered, ask, made, request

COMMAND = '{"name": "read_file", "args": {"path": "a"}}'
REPLY = f'{{"thoughts": {{"text": "Look."}}, "command": {COMMAND}}}'


@pytest.mark.parametrize(
    "text",
    [
        REPLY,
        f"Sure {{!}}\n```json\n{REPLY[:-1]},}}\n```\nDone.",
        REPLY[:-1],
        REPLY.replace('"', "'"),
        f'{{"command": {COMMAND}, "thoughts": "Look."}}',
        '{"command": "read_file", "args": {"path": "a"}}',
        '{"command": {"name": "read_file", "path": "a"}}',
        f"<tool_call>{COMMAND}</tool_call>",
        COMMAND,
    ],
)
def test_a_command_is_read(text):
    reply = read_reply(Completion(text), TOOLS)
    assert made(reply) == [("read_file", {"path": "a"})] and not reply.calls[0].problem


@pytest.mark.parametrize(
    "text",
    [
        REPLY[:-5],
        REPLY[:8],
        REPLY[1:],
        '{"thoughts": {"text": "Hm."}}',
        '{"thoughts": {}, "command": {"args": {}}}',
        '{"action": "read_file", "path": "a"}',
        'read_file(path="a")',
    ],
)
def test_a_failed_attempt_is_not_an_answer(text):
    [call] = read_reply(Completion(text), TOOLS).calls
    assert call.problem and not call.args


@pytest.mark.parametrize(
    "reply", [Completion("It is {a, b}."), Completion('{"n": 4}'), Completion(REPLY, cut_off=True)]
)
def test_other_replies_are_left_alone(reply):
    assert read_reply(reply, TOOLS) == reply


def test_a_call_quoted_in_the_arguments_is_only_text():
    text = REPLY.replace('"a"', "\"<tool_call>{'name': 'wait'}\"")
    assert made(read_reply(Completion(text), TOOLS)) == [("read_file", {"path": "<tool_call>{'name': 'wait'}"})]


def test_the_model_sees_its_commands_as_it_should_write_them():
    reply = read_reply(Completion(REPLY + REPLY), TOOLS)
    plain = to_plain(request("Hello.", *answered(reply)))
    assert not plain.tools and "read_file: Read a file." in plain.system
    assert made(read_reply(Completion(plain.turns[1].text), TOOLS)) == made(reply) != []
    assert plain.turns[2:] == ["Result of read_file:\nok"] * 2


def test_housekeeping_is_offered_no_command():
    assert to_plain(request(tools=())) == request(tools=())
    assert not read_reply(Completion(REPLY), ()).calls


@pytest.mark.anyio
async def test_no_tools_go_to_the_server(server, remote):
    server.scripts["*"] = REPLY
    reply = await ask(remote(tool_calls="json"))
    assert (reply.text, made(reply)) == ("Look.", [("read_file", {"path": "a"})])
    assert "tools" not in server.requests[0].body
