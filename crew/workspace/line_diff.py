"""Finds the lines that differ between two texts, in time that grows with their length whatever they hold.

RapidFuzz finds the shortest diff, but in quadratic time and in one call that nothing can interrupt. So a long text is
first cut at the lines that each side has once, and RapidFuzz is given one window of what is left at a time.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from crew.workspace.cancelling import check_cancelled

MAX_DIFF_BYTES = 5_000_000  # the lines of a larger file are not compared
_WINDOW = 2000  # lines; a comparison takes a few milliseconds
CONTEXT = 3  # unchanged lines shown round each change
_Match = tuple[int, int]  # where a line that stays is in the old text, and in the new


class Difference(NamedTuple):
    """The old lines from `start` to `end` became the new lines from `new_start` to `new_end`."""

    start: int
    end: int
    new_start: int
    new_end: int


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Difference]:
    """In order. In a worker thread, it ends as soon as the task that waits for it is cancelled."""
    start = new_start = 0
    for end, new_end in _matches(old, new):
        if end > start or new_end > new_start:
            yield Difference(start, end, new_start, new_end)
        start, new_start = end + 1, new_end + 1
    if start < len(old) or new_start < len(new):
        yield Difference(start, len(old), new_start, len(new))


def unified_diff(old: Sequence[str], new: Sequence[str], old_name: str, new_name: str, context: int = CONTEXT) -> str:
    """A diff as git writes it, of lines that keep their ends. Empty if they are the same."""
    hunks: list[list[Difference]] = []
    for difference in differences(old, new):
        if hunks and difference.start - hunks[-1][-1].end <= 2 * context:
            hunks[-1].append(difference)
        else:
            hunks.append([difference])
    lines = (line for hunk in hunks for line in _hunk_lines(old, new, hunk, context))
    text = "".join(line if line[-1] == "\n" else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return text and f"--- {old_name}\n+++ {new_name}\n{text}"


def _hunk_lines(old: Sequence[str], new: Sequence[str], hunk: list[Difference], context: int) -> Iterator[str]:
    first, last = hunk[0], hunk[-1]
    lead, trail = min(context, first.start), min(context, len(old) - last.end)
    shown = first.start - lead
    yield f"@@ -{_range(shown, last.end + trail)} +{_range(first.new_start - lead, last.new_end + trail)} @@\n"
    for start, end, new_start, new_end in hunk:
        for sign, lines in ((" ", old[shown:start]), ("-", old[start:end]), ("+", new[new_start:new_end])):
            yield from map(sign.__add__, lines)
        shown = end
    yield from map(" ".__add__, old[shown : shown + trail])


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _matches(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[_Match]:
    check_cancelled()
    # Only lines that both sides have can match. They are numbered, since RapidFuzz would compare their hashes.
    numbers = {line: number for number, line in enumerate(set(old).intersection(new))}
    old_places, new_places = ([at for at, line in enumerate(lines) if line in numbers] for lines in (old, new))
    one, other = [numbers[old[at]] for at in old_places], [numbers[new[at]] for at in new_places]
    cuts = _anchors(one, other) if one != other and max(len(one), len(other)) > _WINDOW else []
    start = new_start = 0
    for end, new_end in [*cuts, (len(one), len(other))]:
        for at, new_at in _windowed_matches(one[start:end], other[new_start:new_end]):
            yield old_places[start + at], new_places[new_start + new_at]
        start, new_start = end, new_end


def _anchors(old: list[int], new: list[int]) -> list[_Match]:
    """The longest series of lines that each side has once, and in the same order, as in a patience diff."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(old) if old_counts[line] == 1 == new_counts[line]}
    ends: list[int] = []  # the earliest old line that ends a series of each length
    previous: dict[
        int, tuple[int, int]
    ] = {}  # for an old line: where it is now, and the old line before it in a series
    for new_at, line in enumerate(new):
        if (at := places.get(line)) is not None:
            length = bisect_left(ends, at)
            previous[at] = new_at, ends[length - 1] if length else -1
            ends[length : length + 1] = [at]
    series, at = [], ends[-1] if ends else -1
    while at >= 0:
        new_at, before = previous[at]
        series.append((at, new_at))
        at = before
    return series[::-1]


def _windowed_matches(old: list[int], new: list[int]) -> Iterator[_Match]:
    at = new_at = 0
    while True:
        while at < len(old) and new_at < len(new) and old[at] == new[new_at]:
            yield at, new_at
            at, new_at = at + 1, new_at + 1
        if at >= len(old) or new_at >= len(new):
            return
        found = _common_lines(old[at : at + _WINDOW], new[new_at : new_at + _WINDOW])
        if at + _WINDOW >= len(old) and new_at + _WINDOW >= len(new):
            yield from ((at + a, new_at + b) for a, b in found)
            return
        # Matches near a window's far end may not be the best ones, so the next window starts at its middle.
        if found := [match for match in found if max(match) < _WINDOW // 2] or found[:1]:
            yield from ((at + a, new_at + b) for a, b in found)
        step = _step(found, len(old) - at, len(new) - new_at)
        at, new_at = at + step[0], new_at + step[1]


def _step(found: list[_Match], old_left: int, new_left: int) -> tuple[int, int]:
    """How far each side moves on: past the last match or, with none, half a window on the side that has more left."""
    if found:
        return found[-1][0] + 1, found[-1][1] + 1
    return (_WINDOW // 2, 0) if old_left > new_left else (0, _WINDOW // 2)


def _common_lines(old: list[int], new: list[int]) -> list[_Match]:
    from rapidfuzz.distance import LCSseq

    check_cancelled()
    blocks = LCSseq.editops(old, new).as_matching_blocks()
    return [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]
