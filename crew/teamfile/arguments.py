"""Presents the arguments of `crew.Team` as a document, so that a team in code is read and checked as a file is."""

import json
import os
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any

from crew.teamfile.document import MAX_DEPTH, Document, Items, Map, Unquoted


class Arguments(Document):
    """In place of a line, each value has the number of its place, such as `agents["support"]["commands"]`."""

    def __init__(self, name: str, team: Mapping[str, object], models: object) -> None:
        super().__init__(Path(), more_team_keys=("models", "hooks"))
        self._places = ["…", "…"]  # number 1 is the call as a whole
        self.root = self._mapping({"models": models}, "", 0)
        teams = Map()
        teams[name], teams.lines[name] = self._mapping(team, "", 0), 1
        self.root["teams"], self.root.lines["teams"] = teams, 1
        if self.faults:  # the reader would only find what follows from these
            raise self.error()

    def place(self, line: int) -> str:
        return f"crew.Team({self._places[line]})"

    def mention(self, line: int) -> str:
        return f"at {self._places[line]}"

    def advice(self, for_yaml: str, for_python: str) -> str:
        return for_python

    def _number(self, place: str) -> int:
        self._places.append(place)
        return len(self._places) - 1

    def _value(self, value: object, line: int, depth: int) -> Any:
        place = self._places[line]
        if isinstance(value, Enum):
            value = value.value
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, int | float | Decimal):
            return Unquoted(str(value).lower())
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if depth > MAX_DEPTH:
            self.faults.append((line, "This holds itself, or is nested too deeply. Flatten it."))
            raise self.error()
        if isinstance(value, Mapping):
            return self._mapping(value, place, depth + 1)
        if isinstance(value, list | tuple | Set):
            return self._items(sorted(value, key=str) if isinstance(value, Set) else value, place, depth + 1)
        self.faults.append((line, _why_not(value)))
        return None

    def _mapping(self, given: Mapping[Any, object], place: str, depth: int) -> Map:
        mapping = Map()
        for key, value in given.items():
            name = str(key.value if isinstance(key, Enum) else key)
            line = self._number(f"{place}[{json.dumps(name, ensure_ascii=False)}]" if place else name)
            mapping[name], mapping.lines[name] = self._value(value, line, depth), line
        return mapping

    def _items(self, given: Iterable[object], place: str, depth: int) -> Items:
        items = Items()
        for index, value in enumerate(given):
            items.lines.append(line := self._number(f"{place}[{index}]"))
            items.append(self._value(value, line, depth))
        return items


def _why_not(value: object) -> str:
    if isinstance(value, type):
        return f"{value.__name__} is a class. Give a JSON Schema here; only `output` takes a class."
    if callable(value):
        name = getattr(value, "__name__", "it")
        return f"A function cannot stand here. To offer it, list it in `tools`, and write '{name}' among `commands`."
    return f"A value of type {type(value).__name__} cannot stand here. Use text, a number, a bool, a list or a dict."
