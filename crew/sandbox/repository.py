"""What git needs from outside the workspace: the repository, and the user's name and address."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from crew.sandbox.paths import Readable, agent_made, folders_between, head, real, system_program, within

_SECONDS = 20


@dataclass(frozen=True)
class Repository:
    """A repository that lies outside the workspace."""

    top: Path  # of the checkout: the workspace, or a folder above it
    record: Path  # holds this checkout's HEAD and index

    def needed_in(self, root: Path) -> list[Path]:
        """What git reads when it runs in that folder of the checkout."""
        shared = self.record.parent.parent if self.record.parent.name == "worktrees" else self.record
        above = [] if root == self.top else [self.top, *folders_between(self.top, root)]
        rules = [folder / name for folder in above for name in (".gitignore", ".gitattributes")]
        return [shared, self.top / ".git", *(path for path in rules if real(path) == path)]

    def index_for(self, root: Path) -> bytes:
        """An index that marks the files outside that folder as unchanged, or git would show them as deleted."""
        try:
            status = (self.record / "index").stat()
            return _partial_index(self, root, (status.st_ino, status.st_mtime_ns))
        except OSError:
            return b""


def repository_of(root: Path, hidden: Collection[Path]) -> Repository | None:
    """The repository of a worktree, a submodule or a subfolder. One that covers the user's home does not count."""
    for top in (root, *root.parents):
        if top in hidden or Readable(root).too_wide(top):
            return None
        if os.access(top / ".git/HEAD", os.F_OK):
            return None if top == root else Repository(top, real(top / ".git"))
        if pointer := head(top / ".git").removeprefix("gitdir:").strip():
            record = real(top / pointer)
            # An agent can write the workspace's `.git`, so the repository must point back.
            trusted = _points_back(record, top) and not agent_made(record, root)
            return Repository(top, record) if trusted and not within(record, hidden) else None
    return None


def _points_back(record: Path, top: Path) -> bool:
    if record.parent.name == "worktrees" and real(record / head(record / "gitdir").strip()) == top / ".git":
        return True
    named = re.search(r'^\s*worktree = "?(.*?)"?$', head(record / "config"), re.MULTILINE)
    return named is not None and real(record / named[1]) == top


@lru_cache(maxsize=2)
def _partial_index(repository: Repository, root: Path, stamp: tuple[int, int]) -> bytes:
    top, inside = repository.top, os.fsencode(root.relative_to(repository.top)) + b"/"
    others = [path for path in _git(top, "ls-files", "-z").split(b"\0") if path and not path.startswith(inside)]
    with tempfile.TemporaryDirectory() as folder:
        index = Path(shutil.copy2(repository.record / "index", folder))
        marking = ("update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin")
        _git(top, *marking, given=b"\0".join(others), GIT_INDEX_FILE=str(index))
        return index.read_bytes()


@lru_cache(maxsize=16)
def git_settings(root: Path) -> dict[str, str]:
    """The settings that commands get in place of the user's own, which they cannot read."""
    found = _git(root, "config", "-z", "--get-regexp", r"^user\.(name|email)$").decode(errors="replace")
    pairs = (entry.partition("\n") for entry in found.split("\0") if entry)
    return {"safe.directory": "*", **{name: value for name, _, value in pairs}}


def _git(folder: Path, *arguments: str, given: bytes = b"", **variables: str) -> bytes:
    """Git's output, or nothing if it cannot run."""
    if not (program := system_program("git")):
        return b""
    line = [program, "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}", *arguments]
    env = {name: value for name, value in os.environ.items() if not re.match("GIT_(?!CONFIG)", name)} | variables
    try:
        ran = subprocess.run(line, cwd=folder, env=env, input=given, capture_output=True, timeout=_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return b""
    return ran.stdout
