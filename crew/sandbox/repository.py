"""What git needs from outside the workspace: the repository of a worktree, a submodule or a subfolder."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from crew.sandbox.git import Git, GitFailed
from crew.sandbox.paths import Readable, agent_made, folders_between, head, real, within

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
        except (OSError, GitFailed):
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
    git, inside = Git(repository.top, seconds=_SECONDS), f"{root.relative_to(repository.top)}/"
    others = [path for path in git.paths("ls-files") if not path.startswith(inside)]
    with tempfile.TemporaryDirectory() as folder:
        index = Path(shutil.copy2(repository.record / "index", folder))
        marking = ("update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin")
        git.using(GIT_INDEX_FILE=index)(*marking, given="\0".join(others))
        return index.read_bytes()
