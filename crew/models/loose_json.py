"""Reads the faulty JSON of servers and models. Only punctuation is fixed: no value is completed or guessed."""

import json
import re
from typing import Any

import msgspec

from crew.protocols.patterns import compile_later

MAX_DEPTH = 50

_TOKEN = compile_later(
    r"""(?:\s|//[^\n]*)*+("(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[\w.+-]+|[{}\[\]:,]|```|</|\Z)""", re.DOTALL
)
_ESCAPE = compile_later(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])|(\\\'|\\|")')
_FIXED_ESCAPES = {"\\'": "'", "\\": "\\\\", '"': '\\"'}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


def encode(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(well_formed(value))


def decode(data: bytes) -> Any:
    """Parse JSON, allowing broken Unicode, as a stream may split a surrogate pair. Raises ValueError."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        return json.loads(data.decode("utf-8-sig", "replace"), strict=False)


def well_formed(value: Any) -> Any:
    """The value without lone surrogates, which UTF-8 cannot hold."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    return [well_formed(item) for item in value] if isinstance(value, list) else value


def read_at(text: str, start: int) -> tuple[Any, int]:
    """The object or list that opens at `start`, and where it ends. Raises ValueError.

    It may have single quotes, bare keys, spare commas, comments, raw line breaks, or lack its last braces.
    """
    tokens: list[str] = []
    opened: list[str] = []
    while opened or not tokens:
        if not (match := _TOKEN.match(text, start)) or len(opened) > MAX_DEPTH:
            raise ValueError("a string is not closed, or the text is not JSON")
        token = match[1]
        if token in ("", "```", "</"):
            if "[" in opened or not tokens or tokens[-1][-1] not in '"}]':
                raise ValueError("it stops short")
            tokens.append("}" * len(opened))
            break
        start = match.end()
        if token in ("{", "["):
            opened.append(token)
        elif token in ("}", "]") and opened:
            opened.pop()
            if tokens[-1] == ",":
                tokens.pop()
        elif token == ":" and tokens and tokens[-1].isidentifier():
            tokens[-1] = f'"{tokens[-1]}"'
        elif token[0] in "\"'":
            token = '"' + _ESCAPE.sub(lambda found: _FIXED_ESCAPES.get(found[1], found[0]), token[1:-1]) + '"'
        tokens.append(_PYTHON_WORDS.get(token, token))
    return well_formed(json.loads(" ".join(tokens), strict=False)), start
