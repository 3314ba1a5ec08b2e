"""Asks git for the workspace's branch and uncommitted files, and how far apart two commits are.

Git runs outside the sandbox here, so every way for a repository to make it start a program is switched off.
"""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from crew.sandbox.paths import system_program

_SECONDS = 5
_OPTIONS = ("--no-optional-locks", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_NO_FETCH = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}  # a partial clone would fetch what it lacks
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
    if not any(os.path.lexists(folder / ".git") for folder in (root, *root.parents)):
        return None
    if (program := system_program("git")) and not Path(program).is_relative_to(root):
        with anyio.move_on_after(_SECONDS), suppress(OSError, subprocess.CalledProcessError):
            return await _ask([program, *_OPTIONS], root)
    return None


def commits_apart(objects: Path, old: str, new: str) -> tuple[int, int] | None:
    """How many commits only `old` has, and how many only `new`. None if git cannot tell. It blocks.

    Git is given an empty repository around the objects, so it reads no settings that a command could have written.
    """
    if not (program := system_program("git")):
        return None
    with suppress(OSError, subprocess.SubprocessError), tempfile.TemporaryDirectory() as folder:
        Path(folder, "refs").mkdir()
        Path(folder, "HEAD").write_text("ref: refs/heads/none\n")
        env = {"GIT_DIR": folder, "GIT_OBJECT_DIRECTORY": str(objects), "GIT_CONFIG_NOSYSTEM": "1", **_NO_FETCH}
        line = [program, *_OPTIONS, "rev-list", "--left-right", "--count", f"{old}...{new}", "--"]
        ran = subprocess.run(line, cwd=folder, env=env, capture_output=True, check=True, timeout=_SECONDS)
        lost, gained = map(int, ran.stdout.split())
        return lost, gained
    return None


async def _ask(git: Sequence[str], root: Path) -> GitStatus | None:
    # GIT_DIR and similar variables would name another repository.
    kept = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name.startswith("GIT_CONFIG_")}

    async def run(*words: str, check: bool = True) -> str:
        line = [*git, *words]
        ran = await anyio.run_process(line, stdin=subprocess.DEVNULL, cwd=root, env=kept | _NO_FETCH, check=check)
        return os.fsdecode(ran.stdout)

    prefix = (await run("rev-parse", "--show-prefix")).removesuffix("\n")
    if prefix and ("crew-work" in prefix.split("/") or await run("check-ignore", ".", check=False)):
        return None
    keys = (await run("config", "--list", "--name-only", "-z")).split("\0")
    filters = [key for key in keys if key.startswith("filter.")]
    if any("=" in key for key in filters):  # -c cannot name it
        return None
    status = await run(*(word for key in filters for word in ("-c", f"{key}=")), *_STATUS, ".")
    return _parse(status.split("\0")[:-1], prefix)


def _parse(records: Sequence[str], prefix: str) -> GitStatus:
    headers = dict(record.split(" ", 2)[1:] for record in records if record[0] == "#")
    paths = (record.split(" ", _FIELDS_BEFORE_PATH[record[0]])[-1] for record in records if record[0] != "#")
    detached = headers["branch.head"] == "(detached)"
    branch = headers["branch.oid"][:12] if detached else headers["branch.head"]
    uncommitted = dict.fromkeys(_readable(path.removeprefix(prefix)) for path in paths)
    return GitStatus(_readable(branch), detached, tuple(uncommitted))


def _readable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
