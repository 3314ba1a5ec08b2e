"""Asks git for the workspace's branch and uncommitted files, and how far apart two commits are."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import anyio

from crew.sandbox.git import Git, GitFailed

_SECONDS = 5
_STATUS = (
    *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all"),
    "--ignore-submodules=dirty",  # or git would run again in each, under that one's config
)
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}  # by the kind of record: changed, unmerged, untracked


@dataclass(frozen=True)
class GitStatus:
    branch: str  # the short name of the commit, if `detached`
    detached: bool
    uncommitted: tuple[str, ...]  # relative to the workspace; the untracked come last


async def git_status(root: Path) -> GitStatus | None:
    """None if the folder is not in a repository, or if git is missing, fails or is slow. Writes nothing."""
    folders = takewhile(lambda folder: folder.name != "crew-work", (root, *root.parents))
    if not any(os.path.lexists(folder / ".git") for folder in folders):
        return None
    with anyio.move_on_after(_SECONDS), suppress(GitFailed):
        return await anyio.to_thread.run_sync(_ask, Git(root, seconds=_SECONDS), abandon_on_cancel=True)
    return None


def commits_apart(objects: Path, old: str, new: str) -> tuple[int, int] | None:
    """How many commits only `old` has, and how many only `new`. None if git cannot tell. It blocks.

    Git is given an empty repository around the objects, so it reads no settings that a command could have written.
    """
    with suppress(OSError, GitFailed), tempfile.TemporaryDirectory() as folder:
        Path(folder, "refs").mkdir()
        Path(folder, "HEAD").write_text("ref: refs/heads/none\n")
        git = Git(Path(folder), seconds=_SECONDS).using(GIT_DIR=folder, GIT_OBJECT_DIRECTORY=objects)
        lost, gained = map(int, git("rev-list", "--left-right", "--count", f"{old}...{new}", "--").split())
        return lost, gained
    return None


def _ask(git: Git) -> GitStatus | None:
    prefix = git("rev-parse", "--show-prefix")
    if prefix and git.maybe("check-ignore", "."):
        return None
    return _parse(git(*_STATUS, ".").split("\0")[:-1], prefix)


def _parse(records: Sequence[str], prefix: str) -> GitStatus:
    headers = dict(record.split(" ", 2)[1:] for record in records if record[0] == "#")
    paths = (record.split(" ", _FIELDS_BEFORE_PATH[record[0]])[-1] for record in records if record[0] != "#")
    detached = headers["branch.head"] == "(detached)"
    branch = headers["branch.oid"][:12] if detached else headers["branch.head"]
    uncommitted = dict.fromkeys(_readable(path.removeprefix(prefix)) for path in paths)
    return GitStatus(_readable(branch), detached, tuple(uncommitted))


def _readable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
