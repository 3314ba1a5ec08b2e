"""Commits a private copy's work to a new branch of the user's repository.

Agents can write the copy's `.git`, so git runs on the user's own, and takes only files and objects from the copy.
"""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from crew.launch.branches import copies
from crew.launch.branches.names import clash
from crew.memory.journal.runs import RunFolder
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.protocols.folders import TOOL_FOLDERS
from crew.protocols.secrets import Secrets
from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.sandbox.git import Git, GitFailed
from crew.workspace.watch import listed

_ENV_FILE = re.compile(r"\.env(\..*)?(?<!example)(?<!sample)(?<!template)(?<!dist)")
_NO_NAME = {
    f"GIT_{who}_{part}": value
    for who in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Crew"), ("EMAIL", "crew@localhost"))
}


def commit_to_branch(run: RunFolder, state: State, secrets: Secrets) -> list[ev.Event]:
    """Returns the events that say what came of it. It can be repeated, after a crash or a follow-up."""
    try:
        record = copies.load_record(copies.place_of(run))
        with tempfile.TemporaryDirectory(dir=record.index.parent) as scratch:
            work = _Work(record, Path(scratch), secrets)
            commit = work.commit(state)
        name = _move_branch(record, state.started.branch, commit)
    except (OSError, CrewError) as error:
        reason = f"The work is done, but could not be put on a branch: {error}. Fix that, and resume the run."
        return [ev.RunEnded("stopped", reason, state.summary)]
    wanted = state.started.branch
    moved = f"The branch '{wanted}' was taken, changed or checked out meanwhile, so the work is on '{name}'."
    warnings = work.warnings | {"name": moved if name != wanted else ""}
    changed = {f"branch:{key}": text for key, text in warnings.items() if text or f"branch:{key}" in state.warnings}
    return [*(ev.Warned(text, key) for key, text in changed.items()), ev.Branched(name)]


class _Work:
    def __init__(self, record: copies.Record, scratch: Path, secrets: Secrets) -> None:
        self._record, self._top, self._secrets = record, Path(record.top), secrets
        self._user = user = Git(Path(record.repository))
        self._private = set(user.ignored())
        self.warnings = dict.fromkeys(("left out", "commits", "author"), "")
        # New objects go to a folder of their own, so that the repository gets only those on the branch.
        (scratch / "objects/info").mkdir(parents=True)
        borrowed = [user.objects()[0], self._top / ".git/objects"]
        (scratch / "objects/info/alternates").write_bytes(b"\n".join(map(os.fsencode, borrowed)))
        self._git = Git(self._top).using(
            GIT_DIR=user("rev-parse", "--absolute-git-dir"),
            GIT_WORK_TREE=self._top,
            GIT_INDEX_FILE=shutil.copy2(record.index, scratch / "index"),
            GIT_OBJECT_DIRECTORY=scratch / "objects",
        )

    def commit(self, state: State) -> str:
        """Commit the copy's files, after the agents' own commits, and give the repository the objects."""
        git, base = self._git, self._record.base
        head = self._agents_commit()
        self._remove(self._ignored(git.paths("diff-tree", "-r", "--name-only", "--diff-filter=D", base, head)))
        tree = self._tree(Path(state.started.workspace), state.changed_files)
        last = (self._record.commits or [base])[-1]
        parents = git("merge-base", "--independent", last, head).split()
        commit, *merged = sorted(parents, key=lambda parent: parent != last)
        if merged or git("rev-parse", f"{commit}^{{tree}}") != tree:
            if not git.maybe("var", "GIT_AUTHOR_IDENT"):
                git = git.using(**_NO_NAME)
                self.warnings["author"] = "Git does not know your name, so the commit is by Crew. Set git's user.name."
            options = (word for parent in (commit, *merged) for word in ("-p", parent))
            commit = git("commit-tree", "--no-gpg-sign", *options, tree, given=_message(state, last != base))
        pack = git.raw("pack-objects", "--revs", "--stdout", "--quiet", given=f"{commit}\n^{base}\n".encode())
        self._user.raw("unpack-objects", "-q", "--strict", given=pack)
        self._user("rev-list", "--objects", "--quiet", commit, f"^{base}")  # fails if one is missing
        return commit

    def _tree(self, root: Path, changed: Iterable[str]) -> str:
        # Not `git add`, which would run git in each submodule, under that one's config.
        git = self._git
        compare = ("diff-files", "--name-only", "--no-renames", "--ignore-submodules=all")
        self._remove(git.paths(*compare, "--diff-filter=D"))
        new = _without_tools(git.paths("ls-files", "--others", "--exclude-standard"))
        left_out = set(filter(self._is_private, new))
        files = {*git.paths(*compare), *new} - left_out
        left_out |= {path for path in files if self._cannot_commit(path)}
        git("update-index", "--add", "--replace", "-z", "--stdin", given=_ended(sorted(files - left_out)))

        submodules = tuple(f"{path}/" for path in git.submodules())
        paths = (str((root / path).relative_to(self._top)) for path in changed)
        left_out.update(path for path in paths if path.startswith(submodules))
        if left_out:
            self.warnings["left out"] = (
                "These are not on the branch, since they hold a secret, are ignored in your checkout or belong to "
                f"another repository: {listed(left_out)}. They are in {self._top}."
            )
        return git("write-tree")

    def _remove(self, paths: Iterable[str]) -> None:
        self._git("update-index", "--force-remove", "-z", "--stdin", given=_ended(paths))

    def _ignored(self, paths: Iterable[str]) -> list[str]:
        """Those that the copy's rules ignore."""
        return self._git.maybe("check-ignore", "--no-index", "-z", "--stdin", given=_ended(paths)).split("\0")[:-1]

    def _is_private(self, path: str) -> bool:
        """Whether a new file must stay out of git, whatever the agents have done to `.gitignore`."""
        pure = PurePosixPath(path)
        ignored = path in self._private or any(
            str(folder) in self._private and os.path.lexists(self._user.folder / path) for folder in pure.parents
        )
        return ignored or bool(_ENV_FILE.fullmatch(pure.name))

    def _cannot_commit(self, path: str) -> bool:
        file = self._top / path
        return not file.is_symlink() and (not file.is_file() or self._adds_a_secret(path, file.read_bytes()))

    def _adds_a_secret(self, path: str, content: bytes) -> bool:
        """A line that the repository has already does not count."""
        if not self._has_secret(text := os.fsdecode(content)):
            return False
        old = self._git.maybe("cat-file", "blob", f"{self._record.base}:{path}").splitlines()
        return self._has_secret("\n".join(set(text.splitlines()).difference(old)))

    def _has_secret(self, text: str) -> bool:
        return self._secrets.scrub(text) != text

    def _agents_commit(self) -> str:
        """The copy's HEAD, or the base if its commits cannot be kept."""
        git, base = self._git, self._record.base
        try:
            head = Git(self._top).using(GIT_DIR=self._top / ".git")("rev-parse", "--verify", "HEAD")
            git("rev-list", "--objects", "--quiet", head, f"^{base}")
            if not any(map(self._is_unfit, git("rev-list", head, f"^{base}").split())):
                return head
            cause = "held a secret, an ignored file or another repository's commit"
        except GitFailed:
            cause = "could not be read"
        self.warnings["commits"] = f"The agents' own commits {cause}, so the branch has their work in one commit."
        return base

    def _is_unfit(self, commit: str) -> bool:
        git = self._git
        fields = git.paths("diff-tree", "-r", "-m", "--root", "--no-commit-id", "--no-renames", commit)
        added = []
        for facts, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, blob, change = facts.split()
            if mode == "160000" or (change != "D" and self._adds_a_secret(path, git.raw("cat-file", "blob", blob))):
                return True
            added += [path] if change == "A" else []
        return (
            _without_tools(added) != added
            or any(map(self._is_private, added))
            or bool(self._ignored(added))
            or self._has_secret(git("cat-file", "commit", commit).partition("\n\n")[2])
        )


def _move_branch(record: copies.Record, wanted: str, commit: str) -> str:
    """Point a branch at the commit. One that is not as Crew left it, or is checked out, is never moved."""
    git = Git(Path(record.repository))
    branches, name = git.branches(), record.branch
    old = branches.get(name, "")
    in_use = f"branch refs/heads/{name}" in git("worktree", "list", "--porcelain").split("\n")
    if old != commit and (old not in record.commits or in_use):
        stem = wanted.replace("/", "-") if clash(f"{wanted}-2", branches) and wanted not in branches else wanted
        names = itertools.chain([wanted], (f"{stem}-{number}" for number in itertools.count(2)))
        name, old = next(name for name in names if not clash(name, branches)), ""
    record.branch, record.commits = name, [*record.commits, commit]
    record.save()  # first, so that after a crash the branch is known to be Crew's
    git("update-ref", "-m", "crew run --branch", f"refs/heads/{name}", commit, old)
    return name


def _message(state: State, follow_up: bool) -> str:
    goal, summary = state.started.goal.strip(), state.summary.strip()
    subject = one_line(goal.partition("\n")[0].lstrip("# "), 60 if follow_up else 72)
    return f"{'Follow up: ' * follow_up}{subject}\n\n{summary}".replace("\0", "").strip() + "\n"


def _without_tools(paths: list[str]) -> list[str]:
    """Leave out environments and caches, which a project's `.gitignore` may not name."""
    marked = tuple(path.rpartition("/")[0] + "/" for path in paths if path.endswith(("/pyvenv.cfg", "/CACHEDIR.TAG")))
    return [path for path in paths if TOOL_FOLDERS.isdisjoint(path.split("/")[:-1]) and not path.startswith(marked)]


def _ended(paths: Iterable[str]) -> str:
    return "".join(f"{path}\0" for path in paths)
