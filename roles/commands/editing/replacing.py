"""Finds an edit's `old` text in a file and puts `new` in its place. Only white space may differ from the file."""

import unicodedata
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from crew.protocols.errors import CommandError
from crew.roles.commands.editing.excerpts import nearest_lines
from crew.roles.commands.editing.indenting import fit, indent_of, shift
from crew.roles.commands.editing.numbering import LINE_NUMBER, first_number


class Replaced(NamedTuple):
    text: str
    places: int
    reindented: bool


class _Match(NamedTuple):
    start: int
    end: int
    new: str  # what goes there


def replace(text: str, old: str, new: str, everywhere: bool, parses: Callable[[str], bool]) -> Replaced:
    """Make an edit. `parses` says whether a text's syntax is sound, which settles doubts about indentation."""
    matches, exact = _find(text, old, new, everywhere)
    number = None
    if not matches and (number := first_number(old)):
        old, new = LINE_NUMBER.sub("", old), LINE_NUMBER.sub("", new)
        matches, exact = _find(text, old, new, everywhere) if old.strip() else ([], True)
    if not matches:
        advice = nearest_lines(text, old) or "Read the file again, and copy the text exactly."
        raise CommandError(f"`old` is not in the file. {advice}")
    if len(matches) > 1 and not everywhere:
        matches = [_choose(text, matches, number)]
    elif not number and first_number(new) == text.count("\n", 0, matches[0].start) + 1 and "|" not in text:
        return replace(text, old, LINE_NUMBER.sub("", new), everywhere, parses)  # only `new` was copied with numbers

    edited = _apply(text, matches)
    if edited == text:
        raise CommandError("The file already reads like `new`. To change white space, copy `old` exactly.")
    # An edit of white space alone means what it says.
    if old.split() != new.split() and not parses(edited):
        for mend in (_indent_first_line, shift):
            mended = _apply(text, [_mended(text, match, mend) for match in matches])
            if mended != edited and parses(mended):
                return Replaced(mended, len(matches), reindented=True)
    return Replaced(edited, len(matches), reindented=not exact)


def _find(text: str, old: str, new: str, everywhere: bool) -> tuple[list[_Match], bool]:
    """The places where `old` is, and whether it is there to the letter."""
    # Accents look the same whether they are composed or not, so a model cannot know which to send.
    spellings = list(dict.fromkeys((old, unicodedata.normalize("NFC", old), unicodedata.normalize("NFD", old))))
    for view in (str, _plain_spaces):
        for spelling in spellings:
            if starts := list(_occurrences(view(text), view(spelling), overlapping=not everywhere)):
                return [_Match(start, start + len(spelling), new) for start in starts], True
    loose = (list(_loose_matches(text, spelling, new, everywhere)) for spelling in spellings if spelling.strip())
    return next(filter(None, loose), []), False


def _plain_spaces(text: str) -> str:
    """A model cannot see that a space is a no-break one."""
    return text.replace("\u00a0", " ").replace("\u202f", " ")


def _occurrences(text: str, part: str, overlapping: bool) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        following = text.find(part, start + len(part))
        # One overlap is enough to show that the place is in doubt.
        start = text.find(part, start + 1) if overlapping and following < 0 else following
        overlapping &= following >= 0


def _loose_matches(text: str, old: str, new: str, everywhere: bool) -> Iterator[_Match]:
    """Whole lines that are `old` but for the white space at their ends."""
    old_lines, new_lines = _without_blank_ends(old.split("\n"), new.split("\n"))
    lines = text.split("\n")
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    bare, wanted = _bare(lines), _bare(old_lines)
    first = position = 0
    for start in _occurrences(bare, wanted, overlapping=not everywhere):
        first, position = first + bare.count("\n", position, start), start
        end = first + len(old_lines)
        found = lines[first:end]
        indents = (indent_of(line) for block in (found, lines) for line in block if line.strip())
        fitted = fit(new_lines, old_lines, found, tabs=next(filter(None, indents), "").startswith("\t"))
        if fitted:
            yield _Match(offsets[first], offsets[end] - 1, "\n".join(fitted))
        else:
            yield _Match(offsets[first], min(offsets[end], len(text)), "")


def _bare(lines: list[str]) -> str:
    """Each line stripped and between two marks, so that only whole lines can match."""
    return "".join(f"\n{_plain_spaces(line).strip()}\0" for line in lines)


def _without_blank_ends(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Drop the blank lines around `old`, and as many of those around `new`."""
    if new == [""]:
        new = []
    for end in (0, -1):
        while not old[end].strip():
            del old[end]
            if new and not new[end].strip():
                del new[end]
    return old, new


def _choose(text: str, matches: list[_Match], number: int | None) -> _Match:
    """The one match that is on the line with this number."""
    if number:
        start = sum(len(line) + 1 for line in text.split("\n")[: number - 1])
        end = start + len(text[start:].partition("\n")[0])
        if len(there := [match for match in matches if start <= match.start <= end]) == 1:
            return there[0]
    lines = " and ".join(str(text.count("\n", 0, match.start) + 1) for match in matches[:2])
    raise CommandError(
        f"`old` occurs {len(matches)} times, first at lines {lines}. Include more text around it, or set replace_all."
    )


def _apply(text: str, matches: list[_Match]) -> str:
    parts, position = [], 0
    for match in matches:
        parts += [text[position : max(match.start, position)], match.new]
        position = match.end
    return "".join(parts) + text[position:]


def _mended(text: str, match: _Match, mend: Callable[[list[str], str], list[str]]) -> _Match:
    """The match with its new lines indented in another way, if it starts a line."""
    start = text.rfind("\n", 0, match.start) + 1
    lines, indent = match.new.split("\n"), indent_of(text[start : match.end])
    if start + len(indent) < match.start or not lines[0].strip():
        return match
    return _Match(start, match.end, "\n".join(mend(lines, indent)))


def _indent_first_line(lines: list[str], indent: str) -> list[str]:
    return [indent + lines[0].lstrip(" \t"), *lines[1:]]
