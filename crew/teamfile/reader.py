"""Converts a parsed document to the schema's types. It reports every fault, not only the first."""

import math
import os
import re
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import ValidationError

from crew.protocols.errors import CrewError
from crew.protocols.lenient import Spec
from crew.protocols.text import one_line, plain_name, suggest
from crew.teamfile.document import Document, Items, Map, Unquoted, Where
from crew.teamfile.schema import AgentSpec, BudgetSpec, TeamFileSpec, TeamSpec
from crew.teamfile.variables import expand

_NUMBER = re.compile(r"[-+]?(\d[\d_]{0,40}(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_SECTIONS: dict[str, type[Spec]] = {
    "the file": TeamFileSpec,
    "a team": TeamSpec,
    "an agent": AgentSpec,
    "a budget": BudgetSpec,
}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Reader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.mcp_files: dict[Where, str] = {}  # by team, where `mcp` is a path in place of servers
        self._invalid: set[Where] = set()

    def read(self) -> TeamFileSpec | None:
        """The file without its faulty parts, or None if nothing is left."""
        spec: TeamFileSpec | None = self._spec(self.document.root, TeamFileSpec, ())
        return spec

    def fault(self, where: Where, text: str) -> None:
        """Record a fault, unless it may just result from an invalid part that was left out."""
        if where not in self._invalid:
            self.document.fault(where, text)

    def _reject(self, where: Where, text: str) -> None:
        self.document.fault(where, text)
        self._invalid.update(where[:end] for end in range(len(where) + 1))

    def _read(self, value: Any, annotation: Any, where: Where) -> Any:
        kind, args = _parts(annotation)
        if kind is Any:
            return _as_json(value)
        if isinstance(kind, type) and issubclass(kind, Spec):
            return self._spec(value, kind, where)
        if value is None:
            return None
        if kind is dict:
            return self._named(value, args[1], where)
        if kind is list:
            return self._list(value, args[0], where)
        if not isinstance(value, str):
            text = self.document.advice("text. Put it in quotes if it starts with { or [, or has a colon", "a string")
            wanted = text if kind is str else "one value"
            self._reject(where, f"{_label(where)} must be {wanted}.")
            return None
        return str(value) if kind is str else self._number_or_choice(value, kind, args, where)

    def _number_or_choice(self, text: str, kind: Any, choices: tuple[Any, ...], where: Where) -> Any:
        if where[0] == "models" or where[2:3] == ("mcp",):  # numbers and choices are not secret: expand them now
            try:
                text = expand(text, os.environ, _label(where))
            except CrewError as error:
                self._reject(where, str(error))
                return None
        word = plain_name(text)
        number = _number(word)
        if kind is Literal:
            word = "off" if "off" in choices and _BOOLEANS.get(word) is False else word
            chosen = next((choice for choice in choices if choice in (word, number)), None)
            if chosen is None:
                nearest = suggest(word, map(str, choices))
                self._reject(where, f"{_label(where)} cannot be '{one_line(text, 20)}'. {nearest}")
            return chosen
        if kind is bool:  # with other choices, it may be a text instead
            if word not in _BOOLEANS and not choices:
                self._reject(where, f"{_label(where)} must be true or false.")
            return _BOOLEANS.get(word, str(text).strip() if choices else None)
        if number is None:
            self._reject(where, f"{_label(where)} must be a plain number, such as 2.5, 2_000_000 or 1e6.")
        return number

    def _entries(self, value: Any, where: Where, exact: bool = False) -> dict[str, tuple[Any, int]]:
        """A mapping's values with their lines."""
        if not isinstance(value, Map):
            if value is not None and value != []:
                wanted = self.document.advice("hold 'key: value' pairs. Check the colons and indentation", "be a dict")
                self._reject(where, f"{_label(where)} must {wanted}.")
            return {}
        seen: dict[str, int] = {}
        for key, line in value.lines.items():
            name = key.strip() if exact else plain_name(key)
            if name in seen:
                other = self.document.mention(seen[name])
                self.document.faults.append((line, f"'{key}' is repeated: it is {other} too. Keep one."))
            seen[name] = line
        return {key.strip(): (item, value.lines[key]) for key, item in value.items()}

    def _named(self, value: Any, annotation: Any, where: Where) -> dict[str, Any]:
        if annotation is AgentSpec and not isinstance(value, Map):
            value = self._agents_as_map(value, where)
        named = {}
        exact = where[-1] in ("env", "params", "schema", "output")
        for key, (item, line) in self._entries(value, where, exact).items():
            name = plain_name(key) if where[-1] in ("agents", "models", "teams") else key
            self.document.lines[*where, name] = line
            read = self._read(item, annotation, (*where, name))
            if not name:
                self._reject((*where, name), f"A name under {_label(where)} is empty.")
            elif where[-1] in ("env", "headers"):
                named[name] = read or ""
            elif read is not None or where[-1] != "teams":
                named[name] = read
        return named

    def _agents_as_map(self, value: Any, where: Where) -> Map:
        agents = Map()
        for item, line in self._items(value, where):
            if isinstance(item, Items):
                self._reject(where, "'agents' must hold names, not lists.")
                continue
            for name, agent in (item if isinstance(item, Map) else {str(item): None}).items():
                if name in agents:
                    self.document.faults.append((line, f"'{name}' is repeated. Keep one, and set its 'count'."))
                agents[name], agents.lines[name] = agent, line
        return agents

    def _items(self, value: Any, where: Where) -> list[tuple[Any, int]]:
        if not isinstance(value, Items):
            return [(value, self.document.line(where))] if value else []
        return [(item, line) for item, line in zip(value, value.lines, strict=True) if item is not None]

    def _list(self, value: Any, annotation: Any, where: Where) -> list[Any] | None:
        items = []
        for index, (item, line) in enumerate(self._items(value, where)):
            self.document.lines[*where, index] = line
            items.append(self._read(item, annotation, (*where, index)))
        return None if any(item is None for item in items) else items

    def _spec(self, value: Any, spec: type[Spec], where: Where) -> Any:
        fields = _fields(spec)
        given = {}
        for key, (item, line) in self._entries(value, where).items():
            name = plain_name(key)
            self.document.lines[*where, name] = line
            if name not in fields:
                more = self.document.more_team_keys if spec is TeamSpec else ()
                advice = _advice(name, spec, more, self.document.advice("check the indentation", "move it there"))
                self._reject((*where, name), f"Unknown key '{one_line(key, 40)}'. {advice}")
            elif spec is TeamSpec and name == "mcp" and isinstance(item, str):
                self.mcp_files[where] = item
            elif item is not None and (read := self._read(item, fields[name], (*where, name))) is not None:
                given[name] = read
        return self._validate(given, spec, where)

    def _validate(self, given: dict[str, Any], spec: type[Spec], where: Where) -> Spec | None:
        try:
            return spec.model_validate(given)
        except ValidationError as error:
            faults = {str(fault["loc"][0]): fault["msg"] for fault in error.errors()}
        missing = [name for name in faults if name not in given]
        if missing and where not in self._invalid:
            self._reject(where, f"{_label(where)} needs {' and '.join(map(repr, missing))}.")
        for name in faults.keys() & given.keys():
            self._reject((*where, name), f"'{name}' {faults[name].removeprefix('Input ')}.")
            del given[name]
        return None if missing else self._validate(given, spec, where)


@cache
def _fields(spec: type[Spec]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in spec.model_fields.items()}


@cache
def _parts(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """A type and its arguments. A union is its first member, with the others as arguments."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _parts(args[0])
    if origin in (Union, UnionType):
        first, *others = (arg for arg in args if arg is not NoneType)
        return (first, tuple(others)) if others else _parts(first)
    return origin or annotation, args


def _label(where: Where) -> str:
    if not where:
        return "A team file"
    return f"Item {where[-1] + 1} of '{where[-2]}'" if isinstance(where[-1], int) else f"'{where[-1]}'"


def _advice(key: str, spec: type[Spec], more_keys: tuple[str, ...], if_misplaced: str) -> str:
    sections = [what for what, section in _SECTIONS.items() if key in _fields(section)]
    nearest = suggest(key, [*_fields(spec), *more_keys])
    return f"{nearest} It is a key of {' or '.join(sections)}: {if_misplaced}." if sections else nearest


def _number(word: str) -> int | float | None:
    if not _NUMBER.fullmatch(word):
        return None
    digits = word.replace("_", "")
    if digits.lstrip("+-").isdigit():
        return int(digits)
    return float(digits) if math.isfinite(float(digits)) else None


def _as_json(value: Any) -> Any:
    """Where any type is allowed, only what looks like JSON's numbers and truth values is read as one."""
    if isinstance(value, Map):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, Items):
        return [_as_json(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    number = None if re.match(r"0\d", value) else _number(value)
    return str(value) if number is None else number
