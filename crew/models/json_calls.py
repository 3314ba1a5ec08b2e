"""For a model without tool calling: translates commands and their results to and from plain text."""

import re
from dataclasses import replace
from typing import Any

from crew.models.call_parsing import broken_call, calls_in, calls_in_prose, make_call
from crew.models.loose_json import encode, read_at
from crew.protocols.conversation import Completion, Request, Tool, ToolResult, Turn
from crew.protocols.events import Replied
from crew.protocols.records import Call

FORMAT = '{"thoughts": {"text": "why, in a sentence"}, "command": {"name": "NAME", "args": {"ARGUMENT": "VALUE"}}}'

_OPENING = re.compile(r"""\{(?=[^{}]{0,2000}?(?<![\w`])["']?(?:thoughts|command)["']?\s*:)""")
_KEYS = re.compile(r"""["'](?:thoughts|command|args|arguments)["']\s*:\s*\{|\A\s*(?:```\w*\s*)?\{[^}]*\Z""")
_PROBLEM = f"That reply held no command that could be read, so nothing was run. Reply with one JSON object: {FORMAT}"


def to_plain(request: Request) -> Request:
    """The same request with no tools, no calls and no results: only texts and images."""
    names: dict[str, str] = {}
    turns: list[Turn] = []
    for turn in request.turns:
        if isinstance(turn, ToolResult):
            text = f"Result of {names[turn.call]}:\n{turn.text}" if turn.call in names else turn.text
            turn = ToolResult("", text, images=turn.images) if turn.images else text
        elif isinstance(turn, Replied) and turn.calls:
            names.update((call.id, call.name) for call in turn.calls)
            lines = [_as_json(call, "" if index else turn.text) for index, call in enumerate(turn.calls)]
            turn = Replied(text="\n".join(lines), reasoning=turn.reasoning, extra=turn.extra, model=turn.model)
        turns.append(turn)
    system = f"{request.system}\n\n{_command_list(request.tools)}" if request.tools else request.system
    return replace(request, system=system, turns=turns, tools=(), memo={})  # its turns are new each time


def read_reply(completion: Completion, tools: tuple[Tool, ...]) -> Completion:
    """The reply with its commands as calls. A failed attempt at one is a call with a `problem`, never an answer."""
    if not tools or completion.cut_off or completion.calls:
        return completion
    text, end = completion.text, 0
    words, calls = calls_in_prose(text, tools)
    if calls and not _OPENING.search(words):
        return replace(completion, text=words, calls=calls)
    thoughts: list[str] = []
    found: list[Call] = []
    while opening := _OPENING.search(text, end):
        try:
            reply, end = read_at(text, opening.start())
        except ValueError:
            return replace(completion, text="", calls=(broken_call(text, _PROBLEM),))
        thoughts.append(_words(reply.get("thoughts")))
        found += _commands(reply)
    if not thoughts and not _is_attempt(text, tools):
        return completion
    return replace(completion, text="\n".join(filter(None, thoughts)), calls=(*found,) or (broken_call("", _PROBLEM),))


def _is_attempt(text: str, tools: tuple[Tool, ...]) -> bool:
    """Whether a reply in some other form was meant as a command, such as {"action": "shell"} or shell("ls")."""
    names = "|".join(re.escape(tool.name) for tool in tools)
    return bool(
        _KEYS.search(text) or re.search(rf"""\{{\s*["']?\w+["']?\s*:\s*["'](?:{names})["']|\A\W*(?:{names})\(""", text)
    )


def _command_list(tools: tuple[Tool, ...]) -> str:
    listing = "\n".join(
        f"- {tool.name}: {tool.description}\n  args: {encode(tool.parameters).decode()}" for tool in tools
    )
    return (
        f"# Commands\n\nEach has a JSON Schema for its args.\n\n{listing}\n\n"
        f"To run a command, reply with one JSON object and nothing else. Its result comes back to you.\n{FORMAT}"
    )


def _as_json(call: Call, thoughts: str) -> str:
    return encode({"thoughts": {"text": thoughts}, "command": {"name": call.name, "args": call.args}}).decode()


def _commands(reply: dict[str, Any]) -> list[Call]:
    thoughts = reply.get("thoughts")
    command = reply.get("command") or (thoughts.get("command") if isinstance(thoughts, dict) else None)
    beside = reply.get("args", reply.get("arguments"))
    if isinstance(command, str):
        return [make_call(command, beside)]
    if isinstance(command, dict) and beside is not None:
        command = {"args": beside} | command
    return calls_in(command)


def _words(thoughts: Any) -> str:
    parts = thoughts.values() if isinstance(thoughts, dict) else [thoughts]
    return "\n".join(part for part in parts if isinstance(part, str) and part)
