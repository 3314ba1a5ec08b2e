"""Parses YAML into a tree of strings with line numbers. `Reader` gives the values their types."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from crew.protocols.errors import CrewError
from crew.protocols.text import one_line

MAX_BYTES = 10_000_000
MAX_VALUES = 400_000  # with aliases written out; a text counts once more for every 64 characters
MAX_DEPTH = 50
MAX_SHOWN = 40

Where = tuple[str | int, ...]

_TOO_DEEP = f"Nested deeper than the limit of {MAX_DEPTH} levels."
_QUOTE = "Put the text in quotes."
_COMMON_MISTAKES = (  # a pattern on the line at fault, and how to fix it
    (r"^```", "Remove the ``` lines around the YAML."),
    (r"^ *\t|:\t*-\t", "Indent with spaces, not tabs."),
    (r"^ *[\u00a0\u2000-\u200b\u3000]|:\u00a0", "This line has a no-break or wide space. Type ordinary spaces."),
    (r"[:,\[-]\s*[“‘]", "Use straight quotes, not curly ones."),
    (r"[:,\[-]\s*\*(?![\w-]+\s*($|[,\]}]))", 'A text that starts with * needs quotes, as in "*.md".'),
    (r'"[^"]*\\[^"nt\\]', "A backslash is special in double quotes. Use single quotes."),
    (r"[\[{][^\"']*\$?\{\w+\}|[:-]\s+\{[\w -]+\}", 'A text with a {name} in it needs quotes, as in "{topic} today".'),
    (r"^[^\[{\"']*: [^\[{\"']*:(\s|$)", "A text with a colon in it needs quotes."),
    (r"[:-]\s+[@`%&]", _QUOTE),
    (r"^\s*[\w-]+(:[^\s/]|：|\s*=)", "Write a key, a colon, a space and then the value."),
)


class Unquoted(str):
    """A string that was written without quotes, and so may be a number or a boolean."""


class Map(dict[str, Any]):
    """A YAML mapping, with the line of each key."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class Items(list[Any]):
    """A YAML list, with the line of each item."""

    def __init__(self) -> None:
        self.lines: list[int] = []


@dataclass
class Document:
    """A parsed file, and the faults found in it so far."""

    path: Path
    root: Any = None
    lines: dict[Where, int] = field(default_factory=dict)  # filled in by the reader
    faults: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[tuple[Where, str]] = field(default_factory=list)
    more_team_keys: tuple[str, ...] = ()  # those that are read elsewhere, for suggesting a spelling

    def line(self, where: Where) -> int:
        while where and where not in self.lines:
            where = where[:-1]
        return self.lines.get(where, 1)

    def place(self, line: int) -> str:
        """How a fault's message starts."""
        return f"{self.path}:{line}"

    def mention(self, line: int) -> str:
        """How a message points to another place."""
        return f"on line {line}"

    def advice(self, for_yaml: str, for_python: str) -> str:
        """The one that fits how the document was written."""
        return for_yaml

    def fault(self, where: Where, text: str) -> None:
        self.faults.append((self.line(where), text))
        if len(self.faults) > 10 * MAX_SHOWN:  # suggesting spellings for so many is slow
            raise self.error()

    def error(self) -> CrewError:
        found = [f"{self.place(line)}: {one_line(text, 600)}" for line, text in sorted(set(self.faults))]
        more = ["… and more."] if len(found) > MAX_SHOWN else []
        return CrewError("\n".join(found[:MAX_SHOWN] + more))


def read_document(path: Path) -> Document:
    """Raises `CrewError` for a file that cannot be parsed. Repeated keys are left in `faults`."""
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise CrewError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise CrewError(f"{path} is larger than the limit of {MAX_BYTES // 1_000_000} MB. Make it smaller.")
    document = Document(path)
    try:
        document.root = _Builder(data, document).build()
    except yaml.MarkedYAMLError as error:
        document.faults.append(_explain(error, data))
        raise document.error() from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        document.faults.append((line, f"Not readable as text: {error.reason}. Save the file as UTF-8."))
        raise document.error() from None
    return document


def _explain(error: yaml.MarkedYAMLError, data: bytes) -> tuple[int, str]:
    """The line number and message for a YAML error. The line is never quoted, since it may hold a secret."""
    lines = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", "replace").splitlines()
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark and mark.line < len(lines)]
    if error.note:
        return (marks or [0])[0] + 1, f"{error.problem} {error.note}"
    if "nesting depth" in str(error.problem):  # the parser has a limit of its own, and looks ahead
        return (marks or [0])[0] + 1, f"{_TOO_DEEP} Flatten it."
    problem = f"Not valid YAML: {error.problem}."
    if re.search("quoted scalar|flow|simple key", error.context or ""):
        marks.reverse()  # the mistake is where the quote, bracket or key began
    if marks and marks[0] and "mapping values" in str(error.problem):
        marks.append(marks[0] - 1)  # a line that is no 'key: value' runs on into the next
    for number in marks:
        for pattern, hint in _COMMON_MISTAKES:
            if re.search(pattern, lines[number][:500]):
                return number + 1, f"{problem} {hint}"
    return (marks or [0])[0] + 1, f"{problem} Check the indentation, colons, quotes and brackets here and just above."


class _Builder:
    """Builds the tree from the parser's events, so that an oversized file is refused early."""

    def __init__(self, data: bytes, document: Document) -> None:
        self._next = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(data).get_event
        self._document = document
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size and its height
        self._size = 0
        self._deepest = 0

    def build(self) -> Any:
        root = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                if root is not None:
                    raise _yaml_error(event, "A second document starts here.", "Remove the --- above it.")
                root = value
        return root

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                hint = "An alias comes after the whole of its anchor, and a text that starts with * needs quotes."
                raise _yaml_error(event, f"The alias *{event.anchor} stands for nothing yet.", hint)
            value, size, height = self._anchors[event.anchor]
            self._count(event, size, depth + height)
            return value
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|null|map|seq)", event.tag):
            raise _yaml_error(event, "A value that starts with ! is a YAML tag, and tags are not supported.", _QUOTE)
        size, deepest, self._deepest = self._size, self._deepest, depth
        self._count(event, 1 + len(getattr(event, "value", "")) // 64, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        else:
            value = self._map(depth + 1) if isinstance(event, yaml.MappingStartEvent) else self._items(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _count(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise _yaml_error(event, _TOO_DEEP, "Flatten it.")
        if self._size > MAX_VALUES:
            problem = f"With its aliases written out, the file passes the limit of {MAX_VALUES:,} values."
            raise _yaml_error(event, problem, "Make it smaller.")

    def _items(self, depth: int) -> Items:
        items = Items()
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            items.lines.append(event.start_mark.line + 1)
            items.append(self._value(event, depth))
        return items

    def _map(self, depth: int) -> Map:
        mapping = Map()
        written: dict[str, int] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key, line = self._value(event, depth), event.start_mark.line + 1
            if isinstance(key, Map | Items):
                raise _yaml_error(event, "Brackets or braces stand where a key is meant.", _QUOTE)
            value = self._value(self._next(), depth)
            if isinstance(key, Unquoted) and key == "<<":
                _merge(mapping, value, event)
                continue
            key = str(getattr(event, "value", key))
            if key in written:
                self._document.faults.append(
                    (line, f"'{key}' is repeated: it is on line {written[key]} too. Keep one.")
                )
            mapping[key] = value
            written[key] = mapping.lines[key] = line
        return mapping


def _scalar(event: yaml.ScalarEvent) -> str | None:
    if event.style or (event.tag or "").endswith(":str"):
        return str(event.value)
    return None if event.value in ("", "~", "null", "Null", "NULL") else Unquoted(event.value)


def _merge(mapping: Map, value: Any, event: Any) -> None:
    for source in value if isinstance(value, Items) else [value]:
        if not isinstance(source, Map):
            raise _yaml_error(event, "<< merges only mappings.", "Give it an alias of one, as in <<: *base.")
        for key in source:
            mapping.setdefault(key, source[key])
            mapping.lines.setdefault(key, source.lines[key])


def _yaml_error(event: Any, problem: str, advice: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark, note=advice)
