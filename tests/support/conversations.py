"""Requests for the tests of model providers."""

from hypothesis import strategies as st

from crew.models.call_parsing import make_call, understand
from crew.protocols.conversation import Completion, Request, Tool, ToolResult
from crew.protocols.events import Replied

PROPERTIES = {"path": {"type": "string"}, "lines": {"type": "integer"}}
TOOLS = (
    Tool("read_file", "Read a file.", {"type": "object", "properties": PROPERTIES}),
    Tool("wait", "Wait.", {"type": "object", "properties": {}}),
)


def request(*turns, tools=TOOLS):
    return Request("Be useful.", list(turns) or ["Hello."], tools, 100, {"X-Crew-Agent": "coder"})


async def ask(provider, *turns, listener=lambda kind, piece: None, tools=TOOLS):
    return await provider.prepare(request(*turns, tools=tools)).send(listener)


def answered(completion):
    """A reply and the results of its calls, as turns."""
    reply = Replied(
        text=completion.text, reasoning=completion.reasoning, calls=completion.calls, extra=completion.extra
    )
    return [reply, *(ToolResult(call.id, "ok") for call in completion.calls)]


def made(completion):
    return [(call.name, call.args) for call in completion.calls]


_texts = st.text(st.characters() | st.sampled_from("\ud83d \n"), max_size=8)
_arguments = _texts | st.none() | st.dictionaries(_texts, _texts | st.floats(), max_size=2)
_calls = st.builds(make_call, _texts, _arguments, st.sampled_from(["", "call_0", "functions.wait:0"]))
_replies = st.builds(Completion, text=_texts, calls=st.lists(_calls, max_size=3).map(tuple), cut_off=st.booleans())


@st.composite
def conversations(draw):
    """Each request of one conversation, whatever the model and the people wrote."""
    turns, requests = [], []
    for step in draw(st.lists(_texts | _replies, min_size=1, max_size=8)):
        turns += [step] if isinstance(step, str) else answered(understand(step, request(*turns)))
        requests.append(request(*turns))
    return requests
