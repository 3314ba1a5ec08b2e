import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.models.embedded import text_calls
from crew.models.embedded.grammar import read_reply, write_reply
from crew.protocols.conversation import Request, ToolResult
from crew.protocols.events import Replied
from crew.protocols.records import Call
from crew.roles.catalog import BUILTINS

TOOLS = tuple(BUILTINS[name].short_tool for name in ("read_file", "write_file", "edit_file", "shell", "plan"))


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ("read_file\npath: `a b.py`\n\nend_line: 7\n", {"path": "a b.py", "end_line": 7}),
        ("shell\ncommand: 'a' | grep 'b'", {"command": "'a' | grep 'b'"}),
        ("shell\ncommand:\n```sh\ncd a\nls\n```", {"command": "cd a\nls"}),
        (
            "edit_file\npath: a\nold:\n```py\n  x = 1\n```\nnew:\n```\n```",
            {"path": "a", "old": "  x = 1", "new": ""},
        ),
        ("edit_file\npath: a\nold:\n```\nnew:\n```\nnew:\n```\nb\n```", {"path": "a", "old": "new:", "new": "b"}),
        ("write_file\npath: a\ntext:\n```md\n```sh\nls\n```\nend\n```", {"path": "a", "text": "```sh\nls\n```\nend\n"}),
        ('plan\ntasks: [{"id": "a"}]\nthen_finish: true', {"tasks": [{"id": "a"}], "then_finish": True}),
    ],
)
def test_a_reply_is_read(written, arguments):
    assert read_reply(f"Thought: Why.\nCommand: {written}", TOOLS) == ("Why.", written.split()[0], arguments)


@given(st.lists(st.sampled_from(["```", "```py", "`", "", " x", "text:", "Command: shell", "é\r"]), min_size=1))
def test_any_file_survives_being_written_and_read_back(lines):
    arguments = {"path": "a", "text": "\n".join(lines) + "\n"}
    assert read_reply(write_reply("So.", Call("1", "write_file", arguments)), TOOLS)[2] == arguments


def test_a_reply_goes_back_word_for_word_and_a_failure_raises_the_temperature():
    first = text_calls.generation(Request("Prompt.", ["Brief."], TOOLS, 100))
    reply = first.read(written := "Thought: Look.\n\nCommand: read_file\npath: 'a'\n")
    turns = [
        "Brief.",
        Replied(reply.text, "", reply.calls, reply.extra),
        ToolResult("1", "No file.", ok=False),
        "Hurry.",
    ]
    second = text_calls.generation(Request("Prompt.", turns, TOOLS, 100))
    assert second.request.system == first.request.system
    assert [getattr(turn, "text", turn) for turn in second.request.turns] == ["Brief.", written, "No file.\n\nHurry."]
    assert second.temperature > first.temperature


def test_a_reply_in_another_form_is_a_mistake_and_never_an_answer():
    [call] = text_calls.generation(Request("", ["Brief."], TOOLS, 100)).read("All done!").calls
    assert call.problem


@pytest.mark.parametrize(
    ("name", "ok", "thinks"), [("write_file", True, False), ("write_file", False, True), ("shell", True, True)]
)
def test_no_thought_follows_a_write_that_worked(name, ok, thinks):
    turns = ["Brief.", Replied(calls=(Call("1", name, {}),)), ToolResult("1", "Result.", ok=ok)]
    assert ('"Thought:"' in text_calls.generation(Request("", turns, TOOLS, 100)).grammar) == thinks


def test_an_edit_that_changed_nothing_is_drawn_again_from_the_same_prompt():
    turns = ["Brief.", Replied(calls=(Call("1", "edit_file", {}),)), ToolResult("1", "Same.", ok=False, no_change=True)]
    first, second = (text_calls.generation(Request("", each, TOOLS, 100)) for each in (turns[:1], turns))
    assert second.request == first.request and second.temperature > first.temperature
