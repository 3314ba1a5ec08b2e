"""Works out how to take back some of the edits to a file, while keeping the edits that others made since."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from crew.memory.versions import Content, Versions
from crew.protocols.threads import Edit
from crew.workspace.line_diff import MAX_DIFF_BYTES, differences

_Hunk = tuple[int, int, tuple[bytes, ...]]  # a range of lines, and those that replace it


class Entangled(Exception):
    """The edits cannot be taken back without losing another's, or the earlier contents were not kept."""


def without_edits(versions: Versions, version: str | None, edits: Sequence[Edit]) -> str | None:
    """The version that a file at `version` has once these edits are taken back. It is stored. None is no file."""
    for before, after in reversed(list(_joined(edits))):
        if version == after:
            version = before
        elif version != before and before != after:
            old, new, now = (_text(versions, each) for each in (before, after, version))
            version = versions.keep(Content(_merge(new.data, old.data, now.data), now.mode))
    if version and not versions.get(version):
        raise Entangled
    return version


def _joined(edits: Sequence[Edit]) -> Iterator[tuple[str | None, str | None]]:
    """Edits that follow straight on from each other, as one."""
    before, after = edits[0].before, edits[0].after
    for edit in edits[1:]:
        if edit.before != after:
            yield before, after
            before = edit.before
        after = edit.after
    yield before, after


def _text(versions: Versions, version: str | None) -> Content:
    content = versions.get(version) if version else None
    if not content or content.is_link or b"\0" in content.data or len(content.data) > MAX_DIFF_BYTES:
        raise Entangled
    return content


def _merge(base: bytes, one: bytes, other: bytes) -> bytes:
    """`base` with the changes of both sides."""
    lines = base.splitlines(keepends=True)
    hunks = sorted({*_hunks(lines, one), *_hunks(lines, other)})
    if any(later[0] < earlier[1] or later[:2] == earlier[:2] for earlier, later in pairwise(hunks)):
        raise Entangled
    merged, done = list[bytes](), 0
    for start, end, replacement in hunks:
        merged += [*lines[done:start], *replacement]
        done = end
    return b"".join(merged + lines[done:])


def _hunks(base: list[bytes], changed: bytes) -> Iterator[_Hunk]:
    lines = changed.splitlines(keepends=True)
    for start, end, first, last in differences(base, lines):
        yield start, end, tuple(lines[first:last])
