import json

import pytest

from crew.models.call_parsing import understand
from crew.models.json_calls import read_reply
from crew.models.thinking import ThinkingStream, split_thinking
from crew.protocols.conversation import Completion
from tests.support.conversations import made, request

IDEA = 'I could send <tool_call>{"name": "read_file", "arguments": {"path": "a"}}</tool_call> but no.'
MARKS = [
    *((f"<{tag}>", f"</{tag}>") for tag in ("think", "Thinking", "thought", "reasoning", "seed:think")),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]


@pytest.mark.parametrize(("opening", "closing"), MARKS)
def test_thinking_is_neither_answer_nor_call(opening, closing):
    def read(text):
        return understand(Completion(text), request())

    assert read(f"{opening}{IDEA}{closing}Yes.") == read(f"{IDEA}{closing}Yes.") == Completion("Yes.", IDEA)
    assert read(f"\n{opening}{IDEA}") == Completion("", IDEA)
    assert read(f"{opening}Hm.{closing}Yes.\n{opening}{IDEA}{closing}So.") == Completion("Yes.\nSo.", f"Hm.\n\n{IDEA}")


@pytest.mark.parametrize(("opening", "closing"), MARKS)
def test_marks_may_be_split_across_chunks(opening, closing):
    stream = ThinkingStream()
    shown = [part for letter in f" {opening}a < b{closing}Yes." for part in stream.feed(letter)]
    assert ["".join(text for kind, text in shown if kind is wanted) for wanted in (True, False)] == ["a < b", "Yes."]


@pytest.mark.parametrize(("opening", "closing"), MARKS)
def test_a_mention_stays_whole(opening, closing):
    block = f"a\n{opening}\nb\n{closing}\nc"
    for text in (f"See:\n```\n{block}\n```\n", f"`{closing}` ends it.", f"It strips {opening}...{closing} now."):
        assert split_thinking(text) == (text, "")
    for text in (
        f"<tool_call>{json.dumps({'name': 'read_file', 'arguments': {'path': block}})}</tool_call>",
        f"It has {opening} marks. <function=read_file><parameter=path>{block}</parameter></function>",
        f'{opening}Hm.{closing}{{"name": "read_file", "arguments": {{"path": "{block}"}}}}',
    ):
        assert made(understand(Completion(text), request())) == [("read_file", {"path": block})]


@pytest.mark.parametrize(
    "text",
    [
        "analysisHm.assistantfinalYes.",
        "<think>Is `</think>` a mark?</think><answer>Yes.</answer>",
        "<|channel|>final<|message|>Yes.<|return|>",
        f"{IDEA} It stays </think> Yes.",
        "Yes.\n<think>But",
        f"Yes.<think>{IDEA}",
        "They ask about <think> tags.</think>Yes.",
    ],
)
def test_other_forms(text):
    assert split_thinking(text)[0] == "Yes."


@pytest.mark.parametrize("text", ["```md\n```py\nx\n```\n<think>a</think>\n```", "**<think>** and **</think>** go."])
def test_marks_in_markdown_stay(text):
    assert split_thinking(text) == (text, "")


def test_the_command_after_the_thinking_is_the_one_that_runs():
    idea, meant = (json.dumps({"command": {"name": "read_file", "args": {"path": path}}}) for path in "ab")
    reply = read_reply(understand(Completion(f"Maybe {idea}</think>{meant}"), request(tools=())), request().tools)
    header = "<|start|>assistant<|channel|>commentary to=functions.read_file <|constrain|>json<|message|>"
    harmony = f'<|channel|>analysis<|message|>{IDEA}<|end|>{header}{{"path": "b"}}<|call|>'
    assert made(reply) == made(understand(Completion(harmony), request())) == [("read_file", {"path": "b"})]
