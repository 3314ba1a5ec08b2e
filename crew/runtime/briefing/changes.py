"""Fits the diffs of a task into the room that a review has, and names what is left out."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath

from crew.protocols.text import one_line

_FAIR_SHARE = 1000  # characters; no more files are diffed than can have this much each
_NOTE = 200  # kept for the line that names a cut
_MOST_NAMED = 30
_GENERATED = re.compile(
    r"(^|/)(vendor|vendored|third_party|node_modules|site-packages|dist|build|target|generated|__snapshots__)/"
    r"|(\.lock|-lock\.json|-lock\.yaml|\.min\.js|\.min\.css|\.map|\.snap|\.svg|\.pb\.go|_pb2\.py|(^|/)go\.sum)$"
)


def fitted_changes(paths: Sequence[str], diff: Callable[[str], str], room: int) -> str:
    """The diffs in about `room` characters. Generated, vendored and lock files get what source and tests leave."""
    # Files in crowded folders come last, so that a mass of new files cannot push out the few that matter.
    crowd = Counter(PurePosixPath(path).parent for path in paths)
    ordered = sorted(paths, key=lambda path: (crowd[PurePosixPath(path).parent], path))
    parts, left_out = [], []
    for generated in (False, True):
        diffs: dict[str, str] = {}
        needed = 0
        for path in (path for path in ordered if bool(_GENERATED.search(path)) == generated):
            if needed + _FAIR_SHARE > room and (generated or diffs):
                left_out.append(path)
            else:
                diffs[path] = diff(path)
                needed += min(len(diffs[path]), _FAIR_SHARE)
        parts.append(share_room(diffs, min(room, 4 * _FAIR_SHARE + needed) if generated else room, _cut_diff))
        room -= len(parts[-1])
    return "\n".join(filter(None, [*parts, _named(left_out)]))


def share_room(texts: Mapping[str, str], room: int, cut: Callable[[str, str, int], str]) -> str:
    """Long texts share the room that the short ones leave, each shortened by `cut(name, text, its room)`."""
    shown: dict[str, str] = {}
    for name in sorted(texts, key=lambda name: len(texts[name])):
        text, share = texts[name], room // (len(texts) - len(shown))
        shown[name] = text if len(text) <= share else cut(name, text, share)
        room -= len(shown[name])
    return "\n".join(filter(None, (shown[name] for name in sorted(shown))))


def _cut_diff(path: str, diff: str, room: int) -> str:
    """Keeps the whole hunks that fit, or else the first lines, and says where to read the rest."""
    head, *hunks = re.split(r"^(?=@@ -\d)", diff, flags=re.MULTILINE)
    room = max(room - _NOTE, 0)
    kept, starts = head, []
    for hunk in hunks:
        if len(kept) + len(hunk) <= room:
            kept += hunk
        else:
            starts += re.findall(r"\+(\d+)", hunk.partition("\n")[0])[:1]
    if kept == head:
        kept = diff[: diff.rfind("\n", 0, room) + 1]
    lines = ", ".join(starts[:10]) + ", …" * (len(starts) > 10)
    where = f" Hunks cut or left out: {len(starts)} of {len(hunks)}, starting at line {lines}." if starts else ""
    return f"{kept}[{one_line(path, 200)}: too long to show whole.{where} See the rest with read_file.]"


def _named(paths: Sequence[str]) -> str:
    """The files for which there is no room: the first by name, and the others by folder."""
    if not paths:
        return ""
    folders = Counter(str(PurePosixPath(path).parent) for path in paths[_MOST_NAMED:])
    lines = [one_line(path, 120) for path in paths[:_MOST_NAMED]]
    lines += [f"{count:,} more in {one_line(folder, 120)}/" for folder, count in folders.most_common(10)]
    lines += [f"and more in {len(folders) - 10:,} other folders"] * (len(folders) > 10)
    return "\n".join([f"[No room for {len(paths):,} more files. See them with list_files and read_file.]", *lines])
