import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.models.call_parsing import make_call, understand
from crew.protocols.conversation import Completion
from tests.support.conversations import answered, made, request

READ = '{"name": "read_file", "arguments": {"path": "a"}}'


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        *[(nothing, {}) for nothing in (None, "", " ", "null", "[]", '""')],
        ({"a": 1}, {"a": 1}),
        (json.dumps('{"a": 1}'), {"a": 1}),
        ('[{"a": 1}]', {"a": 1}),
        ('```json\n{"a": [1,],}\n```', {"a": [1]}),
        ("{a: 'it\\'s \"so\"', b: True, // why\n c: None}", {"a": 'it\'s "so"', "b": True, "c": None}),
        ('{"a": "one\ntwo \\d, }"}}', {"a": "one\ntwo \\d, }"}),
        ('{"a": {"b": "c"}', {"a": {"b": "c"}}),
        ('{"a": "\\ud83d"}', {"a": "\ufffd"}),
    ],
)
def test_arguments_whose_meaning_is_clear(arguments, meant):
    call = make_call("x", arguments)
    assert (call.args, call.problem) == (meant, "")


@pytest.mark.parametrize(
    "arguments",
    [
        '{"command": "rm -r build/tm',
        '{"timeout": 1',
        '{"paths": ["a"',
        '{"a": "b",',
        '{"a"',
        '{"text": "print("hi")"}',
        '{"a": 1}{"a": 2}',
        "sure, here it is",
        "[1, 2]",
        "7",
        pytest.param('{"a":' * 200 + "1" + "}" * 200, id="deep"),
        pytest.param("[" * 100_000, id="deeper"),
    ],
)
def test_other_arguments_are_never_guessed(arguments):
    call = make_call("x", arguments)
    assert call.problem and call.args == {}


@given(st.dictionaries(st.text(), st.text() | st.integers() | st.lists(st.text()), min_size=1), st.data())
def test_cut_arguments_never_yield_a_value_that_was_not_written(arguments, data):
    text = json.dumps(arguments)
    call = make_call("x", text[: data.draw(st.integers(1, len(text)))])
    assert all(arguments[key] == value for key, value in call.args.items())


@pytest.mark.parametrize(
    ("name", "meant"),
    [("functions.wait", "wait"), ("wait<|channel|>commentary", "wait"), ("a.b c", "a_b_c"), (None, "unnamed")],
)
def test_names_are_fit_to_send_back(name, meant):
    assert make_call(name, None).name == meant


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"Looking.\n<tool_call>\n{READ}\n</tool_call>", "Looking."),
        (f"<tool_call>{READ}", ""),
        (f"[TOOL_CALLS][{READ}]", ""),
        (READ.replace("arguments", "parameters"), ""),
        (f"I will read it:\n```json\n{READ}\n```", "I will read it:"),
        (f'{{"type": "function", "function": {READ}}}', ""),
        ("<tool_call>\n<function=read_file>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>", ""),
    ],
)
def test_a_call_left_in_the_prose(text, words):
    reply = understand(Completion(text), request())
    assert (reply.text, made(reply)) == (words, [("read_file", {"path": "a"})])


def test_tagged_arguments_take_their_schemas_types():
    text = "<function=read_file><parameter=path>1</parameter><parameter=lines>2</parameter></function>"
    assert made(understand(Completion(text), request())) == [("read_file", {"path": "1", "lines": 2})]


@pytest.mark.parametrize(
    "text", [f"<tool_call>{READ[:-4]}", READ[:-4], "Now:<tool_call>", "<function=read_file><param"]
)
def test_a_broken_call_in_the_prose_is_not_an_answer(text):
    [call] = understand(Completion(text), request()).calls
    assert call.problem


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ada", "arguments": 3}',
        f"It sent {READ} twice.",
        "Qwen writes a `<tool_call>` tag.",
        "Strip </think>.",
    ],
)
def test_an_answer_stays_an_answer(text):
    assert understand(Completion(text), request()) == Completion(text)


def test_no_call_is_found_without_tools_or_in_a_cut_off_reply():
    assert not understand(Completion(READ), request(tools=())).calls
    assert not understand(Completion(READ, cut_off=True), request()).calls


@pytest.mark.parametrize(
    ("text", "answer"), [("<think>Hm.</think>\nYes.", "Yes."), ("Hm.\n</think>\n\nYes.", "Yes."), ("<think>Hm.", "")]
)
def test_thinking_is_not_the_answer(text, answer):
    assert understand(Completion(text), request()) == Completion(answer, "Hm.")


def test_ids_are_unique_in_the_conversation():
    raw = Completion(calls=(make_call("wait", {}, "call_0"), make_call("wait", {}, "call_0"), make_call("wait", {})))
    first = understand(raw, request())
    second = understand(raw, request("Hello.", *answered(first)))
    ids = [call.id for call in first.calls + second.calls]
    assert ids[0] == "call_0" and len(set(ids)) == 6 and all(ids)
