"""Path helpers for deciding what a command may read."""

# os.path answers False where pathlib raises, as for a folder that the user may not enter.
# ruff: noqa: PTH110, PTH114

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

SCRATCH_PREFIX = "crew-sandbox-"


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))  # unlike `Path.resolve`, never raises on a loop


def within(path: Path, folders: Iterable[Path]) -> bool:
    parts = path.parts
    return any(parts[: len(folder.parts)] == folder.parts for folder in folders)


def outermost(paths: Collection[Path]) -> list[Path]:
    """The paths that lie in none of the others, sorted."""
    kept: list[Path] = []
    for path in sorted(paths, key=lambda path: path.parts):
        if not within(path, kept[-1:]):
            kept.append(path)
    return kept


def folders_between(root: Path, path: Path) -> list[Path]:
    """The folders above a path and below the root, from the top down."""
    return [root / folder for folder in reversed(path.relative_to(root).parents[:-1])]


def entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def head(path: Path) -> str:
    """The start of a small text file. Empty for anything else, since an agent may have put a pipe in its place."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return os.fsdecode(file.read(4096)).replace("\0", "")
    except OSError:
        return ""


def links_to(path: Path) -> dict[Path, Path]:
    """Each link that is followed on the way to an absolute path, with its text."""
    links: dict[Path, Path] = {}
    pending = [path]
    while pending:
        route = pending.pop()
        for step in (route, *route.parents):
            if os.path.islink(step) and (link := real(step.parent) / step.name) not in links:
                links[link] = link.readlink()
                pending.append(link.parent / links[link])
    return links


def agent_made(path: Path, root: Path) -> bool:
    """Whether a command could have put this here."""
    return within(path, [root]) or any(part.startswith(SCRATCH_PREFIX) for part in path.parts)


class Readable:
    """Real paths outside the workspace that commands may read, and the links that lead to them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.paths: set[Path] = set()
        self.links: dict[Path, Path] = {}

    def follow(self, path: Path) -> Path | None:
        """Resolve a path and remember its links. None if it is missing, or if an agent could have redirected it."""
        if not path.is_absolute() or not os.path.exists(path):
            return None
        links, target = links_to(path), real(path)
        if any(agent_made(step, self.root) for step in (*links, target)):
            return None
        self.links |= links
        return target

    def add(self, *paths: Path) -> None:
        self.paths.update(target for target in map(self.follow, paths) if target and not self.too_wide(target))

    def too_wide(self, path: Path) -> bool:
        """Whether this holds a general folder such as ~/.config, and so more than one tool's files."""
        home = real(Path.home())
        catchalls = (home / ".local/share", home / ".config", home / ".cache", real(tempfile.gettempdir()))
        return any(within(place, [path]) for place in catchalls)


def system_program(name: str) -> str | None:
    """Find a program, in the system's folders first, since PATH may lead into a workspace."""
    found = shutil.which(name, path=os.defpath) or shutil.which(name)
    return found and str(real(Path(found).parent) / name)
