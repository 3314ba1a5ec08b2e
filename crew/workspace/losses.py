"""Warns of what a command destroyed that was not kept."""

from collections.abc import Mapping

from crew.memory.versions import Entry
from crew.protocols.events import Warned
from crew.protocols.folders import CACHES
from crew.workspace.scan import NOTHING, Scan

_NAMED = 10
_CHURNING = CACHES | {".git"}  # their tools remove files from them in the course of things


def losses(baseline: Mapping[str, Entry], scan: Scan) -> list[Warned]:
    found: dict[str, list[str]] = {}
    for path in scan.covered:
        old, new = baseline.get(path, NOTHING), scan.entries.get(path, NOTHING)
        if old.names and (new.names or 0) < old.names:
            if new.names and path.rpartition("/")[2] in _CHURNING:
                continue
            what = "removed files from" if new.names else "emptied" if new.folder else "removed"
            found.setdefault(f"{what} ignored folders", []).append(path)
        elif old.version and (old.only_noted or old.from_start) and new.version != old.version:
            found.setdefault(f"{'changed' if new.version else 'deleted'} files", []).append(path)
    return [
        Warned(f"A command {what} that Crew keeps no copy of, so undo cannot bring them back: {_listed(paths)}.")
        for what, paths in sorted(found.items())
    ]


def _listed(paths: list[str]) -> str:
    """The shallowest first, since they say the most."""
    first = sorted(paths, key=lambda path: (path.count("/"), path))[:_NAMED]
    more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
    return ", ".join(first).encode(errors="replace").decode() + more
