"""A conversation with commands as plain text, for a model that chooses its own commands."""

from dataclasses import replace
from typing import Any

from crew.models.call_parsing import broken_call, make_call
from crew.models.embedded.generation import RETRY_TEMPERATURE, Generation
from crew.models.embedded.grammar import grammar_for, read_reply, write_reply
from crew.protocols.conversation import Completion, Request, Tool, ToolResult, Turn
from crew.protocols.events import Replied

TEMPERATURES = (0.2, RETRY_TEMPERATURE, 1.0)  # by the number of failures so far
_WRITTEN = "written"  # the reply word for word, since the engine reads again whatever differs from what it wrote


def generation(request: Request) -> Generation:
    tools = request.tools
    system = "\n\n".join([request.system, _manual(tools)]) if tools else request.system
    plain = replace(request, system=system, turns=_plain_turns(request.turns), tools=(), memo={})
    if not tools:
        return Generation(plain, TEMPERATURES[0])

    def read(reply: str) -> Completion:
        try:
            thought, name, arguments = read_reply(reply, tools)
        except ValueError as error:
            return Completion(calls=(broken_call("", f"It had {error}."),), extra={_WRITTEN: reply})
        return Completion(thought, calls=(make_call(name, arguments),), extra={_WRITTEN: reply})

    failures = request.earlier_attempts + sum(isinstance(turn, ToolResult) and not turn.ok for turn in request.turns)
    grammar = grammar_for(tools, terse=_has_just_written(request))
    return Generation(plain, TEMPERATURES[min(failures, 2)], grammar, read)


def _has_just_written(request: Request) -> bool:
    """Then there is nothing new to think about, and a small model would spend many seconds on repeating itself."""
    writers = {tool.name for tool in request.tools if tool.blocks}
    match request.turns:
        case [*_, Replied(calls=[call]), ToolResult(ok=True)]:
            return call.name in writers
    return False


def _manual(tools: tuple[Tool, ...]) -> str:
    listing = "\n".join(f"- {tool.name}({_signature(tool.parameters)}): {tool.description}" for tool in tools)
    return f"Reply with a thought of one sentence and one of these commands:\n{listing}"


def _signature(schema: dict[str, Any]) -> str:
    return ", ".join(f"{name}{_detail(value)}" for name, value in schema.get("properties", {}).items())


def _detail(schema: dict[str, Any]) -> str:
    """What the grammar alone would not make clear."""
    items = schema.get("items", {})
    shape = f": [{{{_signature(items)}}}]" if "properties" in items else ""
    return shape + (f" ({schema['description'].rstrip('.')})" if schema.get("description") else "")


def _plain_turns(turns: list[Turn]) -> list[Turn]:
    """The two sides take turns, as some chat templates insist."""
    plain: list[Turn] = []
    for turn in turns:
        if isinstance(turn, ToolResult) and turn.no_change and isinstance(plain[-1], Replied):
            plain.pop()  # a small model copies a reply that it can see, or gives up; without it, it draws a new one
        elif isinstance(turn, Replied):
            written = turn.extra.get(_WRITTEN) or "\n\n".join(write_reply(turn.text, call) for call in turn.calls)
            plain.append(Replied(written or turn.text))
        else:
            text = turn if isinstance(turn, str) else turn.text
            plain.append(f"{plain.pop()}\n\n{text}" if plain and isinstance(plain[-1], str) else text)
    return plain
