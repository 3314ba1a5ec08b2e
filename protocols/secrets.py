"""Finds secrets in text and masks them. Masking is a view: what Crew acts on keeps its values."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import msgspec

from crew.protocols.events import Event
from crew.protocols.patterns import compile_later

E = TypeVar("E", bound=Event)
Span = tuple[int, int]
MASK = "[secret]"

_IN_URL = compile_later(
    r"""://(?:[^\s/:@"'`]{0,200}:(?!\d+[?#])|(?=[\w-]{20,200}@)(?=[\w-]*\d))"""  # after a user, or a token in its place
    r"""([^\s/"`\\]{1,2000}?)@(?![\w!$%&*+^~#-]*@)"""
)
_MAYBE_IN_URL = re.compile(rb"://[^\s/]{1,2200}@")
_URL_BEFORE_CUT = compile_later(r"://[^\s/:@]*:(?!\d+\Z)([^\s/@]{4,})\Z")
_URL_AFTER_CUT = compile_later(r"(?::?/{0,2}[^\s/:@]*:)?([^\s/:@]{4,})@\w")
_CUT = compile_later(r"\n\[… [\d,]+ \w+ cut …\]\n|\n\[(?:Part of line|Cut after) |…")  # where Crew shortens a text
_SHORTEST_PART = 4
_LONGEST = 4000  # how far from a cut a secret is looked for
_URL_REACH = 200  # the same, for a password in a URL
_REFERENCE = compile_later(r"\$\{.*|\$\(.*|\$[A-Z_][A-Z_\d]*|\$[a-z_]+|[#%]?\{.*\}|%\(\w+\)s|<.*>|\[.*\]|(.)\1*")
_PLACEHOLDER = compile_later(
    r"(?<![a-z])(your|example|placeholder|(change|replace)[-_ ]?(me|this|with)|not[-_ ]needed|x{4,})(?![a-z])", re.I
)
_WORD = compile_later(r"(?i:(?!.*[^aeiouy]{5}))(?:[A-Z]?[a-z]+|[A-Z]+)")
_PATH = compile_later(r"(?![A-Za-z\d+/=]{40,}\Z)[.~]{0,2}/")
_COMMON = frozenset({"password1", "password123", "postgres123", "admin123", "test1234", "sk-no-key-required"})

# Fields of events. Any other field is acted on, so it is masked only in the journal's copy, and only reversibly.
_PROSE = frozenset(
    {"text", "brief", "output", "summary", "reason", "reasoning", "goal", "description", "prompt", "error", "problem"}
    | {"command", "urls", "opened", "uncommitted", "left", "key", "tried", "whole", "system"}
)
# Names, which `undo`, `diff` and every fold take from the journal as they are.
_NAMES = frozenset(
    {"type", "kind", "status", "thread", "run", "team", "id", "ids", "task", "call", "agent", "parent", "from", "to"}
    | {"name", "role", "model", "starter", "needs", "behind", "commands", "secret_names", "replaced"}
    | {
        "path",
        "before",
        "after",
        "seen",
        "unread",
        "folder",
        "workspace",
        "checkout",
        "branch",
        "version",
        "media_type",
    }
)
_FREE_FORM = frozenset({"args", "extra", "setup", "schema", "output", "tools"})  # their keys are data, not fields


def _is_stand_in(value: str) -> bool:
    if value.lower() in _COMMON or _REFERENCE.fullmatch(value):
        return True
    return bool(_PLACEHOLDER.search(value)) and not any(map(str.isdigit, value))


def _is_distinctive(value: str) -> bool:
    """Masking a password such as `postgres`, or a key file's path, would corrupt ordinary text."""
    plain = value.isdigit() or not re.search(r"[^A-Za-z_. -]|[a-z][A-Z].*[a-z][A-Z]", value)
    if len(value) < (12 if plain else 8) or (len(value) < 16 and _WORD.fullmatch(value)):
        return False
    return value.isprintable() and not (_is_stand_in(value) or _PATH.match(value) or value.startswith("-----"))


def _is_password(value: str) -> bool:
    """In a URL, its place shows what it is, so a shorter one counts."""
    return len(value) >= (12 if _WORD.fullmatch(value) else 6) and not _is_stand_in(value)


def url_passwords(text: str) -> list[str]:
    if "@" not in text:
        return []
    return [form for password in _IN_URL.findall(text) for form in (password, unquote(password))]


def fingerprint(value: str) -> str:
    """Tells a run's few secrets apart, and is too short to give one away."""
    return hashlib.sha256(value.encode()).hexdigest()[:5]


class Secrets:
    """The known secrets of a run. A password in a URL is masked without being known."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values: frozenset[str] = frozenset()
        self._encoded: list[bytes] = []
        self.masks_shown = False  # until then, a `[secret]` that a model writes is its own word
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        lines = {line.strip(" \"'") for value in values for line in value.splitlines()}
        found = set(filter(_is_distinctive, lines))
        escaped = {form for value in found for form in (quote(value, safe=""), _in_json(value).decode())}
        self._values |= found | escaped
        self._encoded = [_in_json(value) for value in self._values]

    def occur_in(self, json: bytes) -> bool:
        """A quick test of an encoded event: False if it needs no masking."""
        for secret in self._encoded:
            if secret in json:
                return True
        # A search for one byte is far quicker than for several: @, and the first of an ellipsis.
        return bool(0x40 in json and _MAYBE_IN_URL.search(json)) or (0xE2 in json and b"\xe2\x80\xa6" in json)

    def with_fingerprint(self, mark: str) -> str | None:
        found = [value for value in self._values if fingerprint(value) == mark]
        return found[0] if len(found) == 1 else None

    def spans(self, text: str) -> list[Span]:
        """Where the secrets are, and the parts of them that a cut has left. In order, and with no overlaps."""
        found = list(self._known(text))
        if "@" in text:
            found += [match.span(1) for match in _IN_URL.finditer(text) if _is_password(match[1])]
        if "…" in text or "\n[" in text:
            for cut in _CUT.finditer(text):
                found += self._parts_at(text, *cut.span())
        merged: list[Span] = []
        for start, end in sorted(found):
            if merged and start < merged[-1][1]:
                start, earlier_end = merged.pop()
                end = max(end, earlier_end)
            merged.append((start, end))
        return merged

    def scrub(self, text: str) -> str:
        if "@" in text or "…" in text or "\n[" in text or any(map(text.__contains__, self._values)):
            return self.excerpt(text, 0, len(text))
        return text

    def excerpt(self, text: str, start: int, end: int) -> str:
        """`text[start:end]`, with a secret masked even if only a part of it is there."""
        margin = min(start, _LONGEST)
        text, start, end = text[start - margin : end + _LONGEST], margin, margin + end - start
        pieces = []
        for first, last in self.spans(text):
            if last > start and first < end:
                pieces += [text[start : max(first, start)], MASK]
                start, self.masks_shown = last, True
        return "".join(pieces) + text[start:end]

    def scrub_event(self, event: E) -> E:
        """An event as it may be shown. Also replaces what UTF-8 cannot hold, such as stray bytes of a file's name."""
        return msgspec.convert(self._mask(msgspec.to_builtins(event), "", []), type(event))

    def split_event(self, event: E) -> tuple[E, dict[str, Any], list[str]]:
        """The event to act on, in which only prose is masked; its fields as they may be stored; and their marks.

        There is a mark for each mask in those fields, in order: a fingerprint, or "" if nothing is to be put back.
        """
        exact = self._mask(msgspec.to_builtins(event), "", None)
        marks: list[str] = []
        return msgspec.convert(exact, type(event)), self._mask(exact, "", marks), marks

    def _mask(self, value: Any, field: str, marks: list[str] | None) -> Any:
        if isinstance(value, dict):
            if field in _FREE_FORM or field in _NAMES - {"agent"}:
                return {self._mask(key, field, marks): self._mask(item, field, marks) for key, item in value.items()}
            return {key: self._mask(item, key, marks) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._mask(item, field, marks) for item in value]
        if not isinstance(value, str):
            return value
        text = value.encode(errors="replace").decode()
        if field in _PROSE:
            text = self.scrub(text)
        elif field not in _NAMES and marks is not None:
            return self._mask_reversibly(text, marks)
        if marks is not None:
            marks += [""] * text.count(MASK)
        return text

    def _mask_reversibly(self, text: str, marks: list[str]) -> str:
        def mask(match: re.Match[str]) -> str:
            marks.append("" if match[0] == MASK else fingerprint(match[0]))
            self.masks_shown |= match[0] != MASK
            return MASK

        present = sorted((value for value in (MASK, *self._values) if value in text), key=len, reverse=True)
        return re.sub("|".join(map(re.escape, present)), mask, text) if present else text

    def _known(self, text: str) -> Iterator[Span]:
        for value in self._values:
            start = -1
            while (start := text.find(value, start + 1)) >= 0:
                yield start, start + len(value)

    def _parts_at(self, text: str, start: int, end: int) -> Iterator[Span]:
        """The start of a secret just before a cut, and the end of one just after it."""
        before, after = text[max(start - _LONGEST, 0) : start], text[end : end + _LONGEST]
        for value in self._values:
            if before[-_SHORTEST_PART:] in value:
                sizes = range(_SHORTEST_PART, len(value))
                yield from ((start - size, start) for size in sizes if before.endswith(value[:size]))
            if after[:_SHORTEST_PART] in value:
                sizes = range(_SHORTEST_PART, len(value))
                yield from ((end, end + size) for size in sizes if after.startswith(value[-size:]))
        before, after = before[-_URL_REACH:], after[:_URL_REACH]
        if "://" in before and (match := _URL_BEFORE_CUT.search(before)):
            yield start - len(match[1]), start
        if "@" in after and (match := _URL_AFTER_CUT.match(after)) and not _WORD.fullmatch(match[1]):
            yield end + match.start(1), end + match.end(1)


def _in_json(value: str) -> bytes:
    return msgspec.json.encode(value)[1:-1]
