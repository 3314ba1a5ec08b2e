"""Gives an edit's new lines the indentation that the file has at that place."""

from collections import Counter
from difflib import SequenceMatcher
from itertools import pairwise

_TAB = 4  # columns
_MAX_ALIGNED = 500  # lines


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def fit(new: list[str], old: list[str], found: list[str], tabs: bool) -> list[str]:
    """Indent `new` so that it stands to `found`, the file's lines, as it stood to `old`, the model's copy of them."""
    found = [line for line in found if line.strip()]
    old = [line for line in old if line.strip()]
    filled = [index for index, line in enumerate(new) if line.strip()]
    if not filled:
        return ["" for _ in new]
    lines = [new[index] for index in filled]
    real, copied, wanted = ([_width(line) for line in block] for block in (found, old, lines))

    # A model often starts at the first word, and indents only the lines after it.
    if stripped := len(old) > 1 and copied[0] == 0 < real[0]:
        copied[0] = max(copied[1] + round((real[0] - real[1]) / (_scale(real[1:], copied[1:]) or 1)), 0)
    if wanted[0] == 0 and (stripped or min(wanted[1:], default=copied[0]) >= min(copied)):
        wanted[0] = copied[0]

    scale = _scale(real, copied) or (_TAB / _step(wanted) if tabs else 1)
    fitted = ["" for _ in new]
    for index, line, width, anchor in zip(filled, lines, wanted, _anchors(old, lines), strict=True):
        if deeper := round((width - copied[anchor]) * scale):
            fitted[index] = _indent(real[anchor] + deeper, tabs) + line.lstrip(" \t")
        elif line.lstrip() == old[anchor].lstrip():
            fitted[index] = found[anchor]  # unchanged, so it keeps its trailing space too
        else:
            fitted[index] = indent_of(found[anchor]) + line.lstrip(" \t")
    return fitted


def shift(lines: list[str], indent: str) -> list[str]:
    """Move lines sideways together, until the first has this indentation."""
    by = _width(indent) - _width(lines[0])
    return [_indent(_width(line) + by, "\t" in indent) + line.lstrip(" \t") if line.strip() else "" for line in lines]


def _anchors(old: list[str], new: list[str]) -> list[int]:
    """For each new line, the old line that it keeps, replaces or follows."""
    anchors = [min(index, len(old) - 1) for index in range(len(new))]
    if max(len(old), len(new)) <= _MAX_ALIGNED:
        matcher = SequenceMatcher(None, [line.strip() for line in old], [line.strip() for line in new])
        for _, start, end, first, last in matcher.get_opcodes():
            anchors[first:last] = [max(min(start + offset, end - 1), 0) for offset in range(last - first)]
    return anchors


def _scale(real: list[int], copied: list[int]) -> float | None:
    """The file's columns for each of the model's, if the lines agree on that."""
    steps = [(b - a, d - c) for (a, c), (b, d) in pairwise(zip(real, copied, strict=True))]
    ratios = {theirs / ours if ours else 0 for theirs, ours in steps if theirs or ours}
    return ratios.pop() if len(ratios) == 1 and min(ratios) > 0 else None


def _step(widths: list[int]) -> int:
    """The columns in one level of indentation."""
    steps = Counter(b - a for a, b in pairwise(widths) if b - a in (2, 3, 4, 8))
    return max(sorted(steps), key=steps.__getitem__, default=_TAB)


def _width(line: str) -> int:
    return len(indent_of(line).expandtabs(_TAB))


def _indent(width: int, tabs: bool) -> str:
    width = max(width, 0)
    return "\t" * (width // _TAB) + " " * (width % _TAB) if tabs else " " * width
