"""The form in which an embedded model writes a command: as a grammar that holds it to that form, and read back.

    Thought: The sign is wrong.
    Command: edit_file
    path: calc.py
    old:
    ```python
    return a - b
    ```
    new:
    …

Small models write better code in a code block than in a JSON string, and it takes fewer tokens.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from crew.protocols.conversation import Tool
from crew.protocols.records import Call

Schema = dict[str, Any]

# A line of three backticks ends a block, unless it closes an inner one that named its language.
_LINE = r"(`{0,2}([^`\n][^\n]*)?\n)"
_BLOCK = rf"```[a-zA-Z+]{{0,12}}\n({_LINE}|```[^`\n]+\n{_LINE}*```\n)*```"
_LONG_BLOCK = r"````[a-zA-Z+]{0,12}\n(`{0,3}([^`\n][^\n]*)?\n)*````"
_DOCSTRING = r"def [^\n]*:\s+r?[\"']"  # copying one would take longer than writing the function
_TERMINALS = rf"""
THOUGHT: / [^\n]{{1,400}}/
TEXT: / [^\n]{{1,2000}}/
BLOCK: /\n({_BLOCK}|{_LONG_BLOCK})/
FUNCTIONS: /\n```python\n(def|async|class|import|from|@)[^\n]*\n{_LINE}+```/ & ~/(?s:.*){_DOCSTRING}(?s:.*)/
GAP: /\n\n?/
"""
_VALUE = re.compile(rf" (?P<line>[^\n]*)|\n(?P<block>{_LONG_BLOCK}|{_BLOCK})")
# Free white space would let a model pad its JSON for ever.
_JSON_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_ENFORCEABLE = ("type", "enum", "const", "required", "minimum", "maximum", "minItems", "maxItems")


def grammar_for(tools: tuple[Tool, ...], terse: bool = False) -> str:
    """A terse reply has no thought and no optional arguments."""
    commands = "\n  | ".join(" ".join([json.dumps(f" {tool.name}"), *_argument_rules(tool, terse)]) for tool in tools)
    thought = "" if terse else '"Thought:" THOUGHT GAP '
    return f'start: {thought}"Command:" command GAP?\ncommand: {commands}{_TERMINALS}'


def read_reply(reply: str, tools: tuple[Tool, ...]) -> tuple[str, str, dict[str, Any]]:
    """The thought, the command's name and its arguments. Raises `ValueError` for a reply in another form."""
    start = re.match(r"\s*(?:Thought: (.*)\n+)?Command: (\S+)", reply)
    tool = next((tool for tool in tools if start and tool.name == start[2]), None)
    if not start or not tool:
        raise ValueError("no command")
    arguments, position = {}, start.end()
    for name, schema in _parameters(tool).items():
        if label := re.compile(rf"\n+{re.escape(name)}:").match(reply, position):
            if not (value := _VALUE.match(reply, label.end())):
                raise ValueError(f"no value for {name}")
            if value["block"]:
                lines = value["block"].split("\n")[1:-1]
                arguments[name] = "\n".join(lines) + (tool.blocks.get(name, "") if lines else "")
            else:
                arguments[name] = _unquoted(value["line"]) if _is_text(schema) else json.loads(value["line"])
            position = value.end()
    return (start[1] or "").strip(), tool.name, arguments


def write_reply(thought: str, call: Call) -> str:
    """A command that another model gave, in this form."""
    lines = [f"Thought: {' '.join(thought.split())}", f"Command: {call.name}"]
    for name, value in call.args.items():
        if not isinstance(value, str):
            lines.append(f"{name}: {json.dumps(value, ensure_ascii=False)}")
        elif "\n" in value:
            fence = "````" if "```" in value else "```"
            lines += [f"{name}:", fence, value.removesuffix("\n"), fence]
        else:
            lines.append(f"{name}: {value}")
    return "\n".join(lines)


def _parameters(tool: Tool) -> dict[str, Schema]:
    return dict(tool.parameters.get("properties", {}))


def _argument_rules(tool: Tool, terse: bool) -> Iterator[str]:
    for name, schema in _parameters(tool).items():
        if name in tool.blocks:
            value = "FUNCTIONS" if schema.get("contentMediaType") == "text/x-python" else "BLOCK"
        elif not _is_text(schema):
            value = f'" " %json {json.dumps(_enforceable(schema) | {"x-guidance": _JSON_LAYOUT})}'
        elif options := schema.get("enum"):
            value = f"({' | '.join(json.dumps(f' {option}') for option in options)})"
        else:
            value = "(TEXT | BLOCK)"
        rule = f"GAP {json.dumps(f'{name}:')} {value}"
        if name in tool.parameters.get("required", ()):
            yield rule
        elif not terse:
            yield f"({rule})?"


def _is_text(schema: Schema) -> bool:
    return schema.get("type") == "string"


def _unquoted(line: str) -> str:
    """Models often put quotes or backticks round a whole value."""
    quoted = re.fullmatch(r"""(["'`])((?:(?!\1).)*)\1""", line.strip())
    return quoted[2] if quoted else line.strip()


def _enforceable(schema: Any) -> Schema:
    """A schema without the keywords that the engine refuses. The command checks those itself."""
    if not isinstance(schema, dict):
        return {}
    shape = {key: schema[key] for key in _ENFORCEABLE if key in schema}
    if options := schema.get("anyOf") or schema.get("oneOf"):
        shape["anyOf"] = [_enforceable(option) for option in options]
    if "items" in schema:
        shape["items"] = _enforceable(schema["items"])
    if "properties" in schema:
        shape["properties"] = {name: _enforceable(value) for name, value in schema["properties"].items()}
        shape["additionalProperties"] = False
    return shape
