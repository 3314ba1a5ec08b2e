"""The few lines of a file that a model is shown after an edit: those it changed, or those nearest to what it missed."""

import re
from collections import Counter, defaultdict
from difflib import SequenceMatcher, get_close_matches

from crew.roles.files.text import shared_start

MAX_CHANGED = 8  # lines
MAX_NEAREST = 20
WIDTH = 200  # characters of a line

_MAX_COMPARED = 5_000  # lines of a file that are compared letter by letter
_MAX_PLACES = 20


def changed_lines(before: str, after: str) -> str:
    """The lines that differ, with one on each side, under a heading that numbers them."""
    if not after:
        return "The file is empty now."
    old, new = before.removesuffix("\n").split("\n"), after.removesuffix("\n").split("\n")
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    first, end = max(head - 1, 0), min(len(new) - tail + 1, len(new))
    lines = new[first:end]
    if head < min(len(old), len(new)) and len(new[head]) > WIDTH:
        lines[head - first] = around(new[head], shared_start(old[head], new[head]))
    return f"{_heading(first, end).capitalize()} now:\n{_brief(lines, MAX_CHANGED)}"


def nearest_lines(text: str, old: str) -> str:
    """The lines that are most like `old`, under a heading that numbers them. Empty if none is like it."""
    lines, wanted = text.removesuffix("\n").split("\n"), _squeezed(old.strip().split("\n")[:200])
    squeezed = _squeezed(lines)

    def likeness(first: int) -> float:
        return SequenceMatcher(None, _words(wanted), _words(squeezed[first : first + len(wanted)]), False).ratio()

    first = max(_likely_starts(squeezed, wanted), key=likeness, default=None)
    if first is None:
        return ""
    shown = lines[first : first + len(wanted)]
    return f"Nearest, {_heading(first, first + len(shown))}:\n{_brief(shown, MAX_NEAREST)}"


def around(line: str, column: int) -> str:
    """A line, or of a long one the part around a column."""
    left = 0 if len(line) <= WIDTH else max(column - WIDTH // 2, 0)
    return f"{'…' * (left > 0)}{line[left : left + WIDTH]}{'…' * (left + WIDTH < len(line))}"


def _likely_starts(lines: list[str], wanted: list[str]) -> list[int]:
    """Each wanted line votes for the places where the block would start. A rare line counts for more."""
    places = defaultdict(list)
    for index, line in enumerate(lines):
        places[line].append(index)
    compared = list(places)[:_MAX_COMPARED]
    missing = sorted((line for line in wanted if line and line not in places), key=len)[-3:]
    votes: Counter[int] = Counter()
    for offset, line in enumerate(wanted):
        alike = [line]
        if line in missing:
            alike = get_close_matches(line, compared) or [other for other in compared if line[:20] in other][:3]
        for other in filter(None, alike):
            for index in places.get(other, [])[:1000]:
                votes[max(index - offset, 0)] += 1000 // len(places[other])
    return [first for first, _ in votes.most_common(_MAX_PLACES)]


def _squeezed(lines: list[str]) -> list[str]:
    return [" ".join(line[: 2 * WIDTH].split())[:WIDTH] for line in lines]


def _words(lines: list[str]) -> list[str]:
    return re.findall(r"\w+|\S", "\n".join(lines))[:300]


def _heading(first: int, end: int) -> str:
    return f"line {end}" if end - first == 1 else f"lines {first + 1}-{end}"


def _brief(lines: list[str], limit: int) -> str:
    if len(lines) > limit:
        half = limit // 2 - 1
        lines = [*lines[:half], f"[… {len(lines) - 2 * half} lines …]", *lines[-half:]]
    return "\n".join(line if len(line) <= WIDTH + 2 else around(line, 0) for line in lines)
