"""The plan drawn as lanes, like a commit graph: a line runs down from each task to those that wait for it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

NODE = "*"
_MAX_LANES = 10  # beyond them a dependency is named, but not drawn


class Drawn(NamedTuple):
    row: str  # the task's own line, which holds NODE once
    below: str  # the lanes that continue under it


def draw(needs: Mapping[str, Sequence[str]]) -> dict[str, Drawn]:
    """Each task comes after those that it needs, and otherwise stays in order."""
    awaited = Counter(need for wanted in needs.values() for need in set(wanted))
    lanes = [""] * (_MAX_LANES + 1)
    drawn = {}
    for id in _in_order(needs):
        awaited.subtract(set(needs[id]))
        joined = [index for index, lane in enumerate(lanes) if lane in needs[id]]
        lanes = [lane if awaited[lane] else "" for lane in lanes]
        ended = [index for index in joined if not lanes[index]]
        own = ended[0] if ended else lanes.index("")
        left, right = min([own, *joined]), max([own, *joined])
        row = ""
        for index, lane in enumerate(lanes):
            if index in joined and index != own:
                at_left, between, at_right = "├┼┤" if lane else "╰┴╯"
                row += at_left if index == left else at_right if index == right else between
            else:
                row += NODE if index == own else "│" if lane else "─" if left < index < right else " "
            row += "─" if left <= index < right else " "
        if awaited[id] and own < _MAX_LANES:
            lanes[own] = id
        drawn[id] = Drawn(row.rstrip(), "".join("│ " if lane else "  " for lane in lanes).rstrip())
    return drawn


def _in_order(needs: Mapping[str, Sequence[str]]) -> Iterator[str]:
    seen = set()
    stack = [(id, False) for id in reversed(list(needs))]
    while stack:
        id, ready = stack.pop()
        if ready:
            yield id
        elif id not in seen:
            seen.add(id)
            stack += [(id, True), *((need, False) for need in reversed(needs[id]))]
