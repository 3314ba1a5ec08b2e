"""Recovers tool calls that a model wrote in nearly the right form, or left in its text."""

import contextlib
import re
import secrets
from typing import Any

import msgspec

from crew.models.loose_json import MAX_DEPTH, read_at, well_formed
from crew.models.thinking import split_thinking
from crew.protocols.conversation import Completion, Request, Tool
from crew.protocols.events import Replied
from crew.protocols.patterns import compile_later
from crew.protocols.records import Call
from crew.protocols.text import one_line

_NAME_NOISE = compile_later(r"^(?:functions?|tools?|default_api)[.:/]|(?:<\||:\d+$|\(\)$).*", re.DOTALL)
_NAME_FIELD = compile_later(r"""name["']?\s*:\s*["']([^"']{1,80})["']""")
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "input")
_CALL_MARKER = compile_later(r"(?:<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>)(?:(?=\s*[{\[<\n])|\s*\Z)|(?=<function=)")
_BARE = compile_later(
    r"""(?:```\w*\s*)?(?P<json>(?:\[\s*)?\{\s*(?:"type"\s*:\s*"function"\s*,\s*)?["']?(?:name|function|arguments)\b)"""
)
_XML_CALL = compile_later(r"\s*<function=([^>]+)>(.*?)</function>", re.DOTALL)
_XML_ARGUMENT = compile_later(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", re.DOTALL)


def understand(raw: Completion, request: Request) -> Completion:
    """Normalise a reply: separate its reasoning, find calls in its text, and make their ids unique."""
    text, thought = split_thinking(well_formed(raw.text))
    calls = () if raw.cut_off else raw.calls
    if request.tools and not calls and not raw.cut_off:
        text, calls = calls_in_prose(text, request.tools)
    if calls:
        taken = {call.id for turn in request.turns if type(turn) is Replied for call in turn.calls}
        calls = tuple(_with_unique_id(call, taken) for call in calls)
    reasoning = well_formed(raw.reasoning) + thought
    return Completion(text, reasoning, calls, well_formed(raw.extra), raw.usage, raw.cut_off)


def make_call(name: Any, arguments: Any, id: str = "", extra: dict[str, Any] | None = None) -> Call:
    """Make a call whose id, name and arguments any server will accept in later requests."""
    args, problem = _read_arguments(arguments)
    return Call(well_formed(id) or _new_id(), valid_name(name), args, problem, well_formed(extra or {}))


def broken_call(attempt: str, problem: str) -> Call:
    """An attempt at a call that cannot be read. It goes back to the model as a mistake, and never runs."""
    named = _NAME_FIELD.search(attempt)
    return Call(_new_id(), valid_name(named and named[1]), problem=problem)


def valid_name(name: Any) -> str:
    if isinstance(name, str) and name.isascii() and name.isidentifier():
        return name[:64]
    bare = _NAME_NOISE.sub("", name.strip()) if isinstance(name, str) else ""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", bare)[:64] or "unnamed"


def call_from(value: Any) -> Call | None:
    """The call in an object such as {"name": …, "arguments": …}."""
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    beside = {key: item for key, item in value.items() if key not in ("name", "type")}
    return make_call(value["name"], next((value[key] for key in _ARGUMENT_KEYS if key in value), beside))


def calls_in_prose(text: str, tools: tuple[Tool, ...]) -> tuple[str, tuple[Call, ...]]:
    """Split a reply into its text and the calls that the server left in that text."""
    words, *marked = _CALL_MARKER.split(text)
    if marked:
        attempts = [attempt for attempt in marked if attempt.strip()] or [""]
        return words.strip(), tuple(call for attempt in attempts for call in _marked_calls(attempt, tools))
    return _bare_calls(text, {tool.name for tool in tools})


def _marked_calls(attempt: str, tools: tuple[Tool, ...]) -> list[Call]:
    if xml := _XML_CALL.match(attempt):
        return [_xml_call(valid_name(xml[1]), xml[2], tools)]
    with contextlib.suppress(ValueError):
        if calls := calls_in(read_at(attempt, 0)[0]):
            return calls
    return [broken_call(attempt, "The call could not be read. Make it again, with whole JSON arguments.")]


def _bare_calls(text: str, offered: set[str]) -> tuple[str, tuple[Call, ...]]:
    """Only JSON that opens or closes a reply counts: in mid-sentence it is a quotation."""
    calls: list[Call] = []
    first = end = 0
    while match := _BARE.search(text, end):
        try:
            value, after = read_at(text, match.start("json"))
        except ValueError:
            found = [broken_call(text[match.start() :], "The call was not valid JSON. Make it again.")]
            after = len(text)
        else:
            found = calls_in(value)
        if not found or any(call.name not in offered for call in found):
            return text, ()
        first, end = first if calls else match.start(), after
        calls += found
    before, rest = text[:first].strip(), text[end:].strip("` \r\n")
    return (before or rest, tuple(calls)) if calls and not (before and rest) else (text, ())


def calls_in(value: Any) -> list[Call]:
    return [call for item in (value if isinstance(value, list) else [value]) if (call := call_from(item))]


def _xml_call(name: str, body: str, tools: tuple[Tool, ...]) -> Call:
    pairs = _XML_ARGUMENT.findall(body)
    if not pairs or len(pairs) != body.count("<parameter="):
        return make_call(name, body)
    schemas: dict[str, Any] = next((tool.parameters.get("properties", {}) for tool in tools if tool.name == name), {})
    arguments = dict(pairs)
    for key, text in arguments.items():
        schema = schemas.get(key, {})
        if not {option.get("type") for option in schema.get("anyOf", [schema])} & {"string", None}:
            with contextlib.suppress(ValueError):
                arguments[key] = msgspec.json.decode(text)
    return make_call(name, arguments)


def _read_arguments(given: Any) -> tuple[dict[str, Any], str]:
    value = well_formed(given)
    with contextlib.suppress(ValueError, RecursionError):
        for _ in range(3):  # some servers encode them twice
            if isinstance(value, str):
                value = _parse(value)
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not _is_shallow(value, MAX_DEPTH):
        return {}, f"The arguments are nested more than {MAX_DEPTH} deep, so nothing was run. Flatten them."
    if value is None or value == [] or isinstance(value, dict):
        return value or {}, ""
    shown = one_line(well_formed(str(given)), 200)
    return {}, f"The arguments were cut short or were not a JSON object, so nothing was run. They began: {shown}"


def _is_shallow(value: Any, room: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    return room > 0 and all(_is_shallow(v, room - 1) for v in (value.values() if isinstance(value, dict) else value))


def _parse(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except ValueError:
        text = re.sub(r"^```\w*", "", text.strip())
    if not text:
        return None
    value, end = read_at(text, 0)
    if text[end:].strip("`} \r\n"):
        raise ValueError("more follows")
    return value


def _with_unique_id(call: Call, taken: set[str]) -> Call:
    while call.id in taken:
        call = msgspec.structs.replace(call, id=_new_id())
    taken.add(call.id)
    return call


def _new_id() -> str:
    return secrets.token_hex(5)[:9]  # the one form that every server takes
