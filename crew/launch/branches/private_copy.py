"""Makes the private copy of a repository's HEAD that a run with `--branch` works in."""

import glob
import shutil
from dataclasses import dataclass
from pathlib import Path

from crew.launch.branches import copies
from crew.launch.branches.ignored_files import IgnoredFiles
from crew.launch.branches.names import clash
from crew.memory.journal.runs import RunFolder
from crew.protocols.errors import CrewError
from crew.sandbox.git import Git, GitFailed, GitMissing
from crew.teamfile.environment import Environment
from crew.teamfile.setup import Setup
from crew.workspace.tree import Tree
from crew.workspace.watch import listed


@dataclass(frozen=True)
class Source:
    checkout: Path  # as the user named it
    top: Path  # of its repository
    commit: str
    branch: str  # the one to make


@dataclass(frozen=True)
class PrivateCopy:
    root: Path  # what stands for the checkout
    setup: Setup  # with the folders that the copy needs to read
    notices: list[str]


def source_for(branch: str, workspace: Path | None) -> Source:
    """Raises `CrewError` unless the folder is in a repository that can be given this branch."""
    git = Git(checkout := (workspace or Path()).expanduser().resolve())
    try:
        top = Path(git("rev-parse", "--show-toplevel"))
    except GitMissing as error:
        raise CrewError(f"--branch needs git, but {error}. Install it, or run without --branch.") from None
    except GitFailed as error:
        raise CrewError(f"--branch needs a git checkout, and {checkout} is none. Name one with -w. ({error})") from None
    if not (commit := git.maybe("rev-parse", "--verify", "HEAD^{commit}")):
        raise CrewError(f"--branch starts from HEAD, and {top} has no commit yet. Commit something first.")
    if branch == "@" or git.maybe("check-ref-format", "--branch", branch) != branch or not branch:
        raise CrewError(f"Git does not take '{branch}' as a branch's name. Choose one like crew/fix-login.")
    if taken := clash(branch, git.branches()):
        raise CrewError(f"There is a branch '{taken}' already in {top}. Give --branch another name than '{branch}'.")
    if checkout != top and not git.maybe("rev-parse", "--verify", "HEAD:./"):
        raise CrewError(f"--branch starts from HEAD, which has nothing in {checkout}. Commit that folder first.")
    return Source(checkout, top, commit, branch)


def make_copy(source: Source, run: RunFolder, setup: Setup) -> PrivateCopy:
    try:
        return _make(source, run, setup)
    except (OSError, GitFailed) as error:
        raise CrewError(
            f"Cannot make a private copy of {source.top} in {copies.place_of(run)}: {error}. "
            "Fix that, or run without --branch."
        ) from error


def _make(source: Source, run: RunFolder, setup: Setup) -> PrivateCopy:
    place = copies.place_of(run)
    place.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    (place.parent / ".gitignore").write_text("*\n")  # it may lie in a checkout
    copies.remove(place)  # of a run with this id that is gone
    copies.remove_old(place.parent)
    (top := place / "copy" / (source.top.name or "root")).mkdir(parents=True)
    root = top / source.checkout.relative_to(source.top)
    record = copies.Record(str(run.path), str(source.top), str(top), source.commit)
    record.save()

    notices = [
        f"Working on a private copy of HEAD ({source.commit[:10]}), without your uncommitted changes, in {root}. "
        f"It is removed {copies.KEPT_DAYS} days after its work is on the branch, or once the run is deleted."
    ]
    originals = _clone(Git(source.top), top, source.commit, source.branch, notices)
    shutil.copy2(top / ".git/index", record.index)

    environment = Environment(setup)
    hidden = {path for folder in {source.top, source.checkout} for path in environment.rules(folder).hidden}
    ignored = IgnoredFiles(source.top, top, source.checkout, hidden)
    for original in originals:
        ignored.copy_from(original)
    ignored.adopt_active_python(root)
    Tree(place).sync_all()  # or after a power cut, the files that it took would be committed as deleted

    readable = [*(folder for git in originals for folder in git.objects()), *sorted(ignored.readable)]
    readable += [top] if root != top else []
    return PrivateCopy(root, _for_copy(setup, source.checkout, readable), notices + ignored.warnings)


def _clone(original: Git, to: Path, commit: str, branch: str | None, notices: list[str]) -> list[Git]:
    """Check out a commit with its submodules, borrowing their objects. Returns the repositories that were copied."""
    original.using(GIT_ALLOW_PROTOCOL="file")("clone", "--shared", "--no-checkout", "--origin=origin", ".", to)
    git = Git(to)
    git("checkout", "--force", *(("-B", branch) if branch else ("--detach",)), commit)
    git("remote", "remove", "origin")  # nothing in the copy leads back to the checkout
    for key in ("user.name", "user.email"):
        if value := original.maybe("config", key):
            git("config", key, value)
    for key in original.filters:  # or agents would commit pointers to LFS objects that only the copy has
        git("config", key, "")
    if (excludes := original.folder / original("rev-parse", "--git-path", "info/exclude")).is_file():
        (to / ".git/info").mkdir(exist_ok=True)
        shutil.copyfile(excludes, to / ".git/info/exclude")
    names = {key.removeprefix("filter.").rpartition(".")[0] for key in original.filters}
    if filtered := [path for name in names for path in git.maybe("ls-files", f":(attr:filter={name})").splitlines()]:
        notices.append(
            f"Git's filters, such as LFS, do not run for --branch. These files are in the copy as git stores them, "
            f"and are committed as agents write them: {listed(filtered)}."
        )
    copied = [original]
    for path, wanted in git.submodules().items():
        inner = Git(original.folder / path)
        if (inner.folder / ".git").exists() and inner.maybe("cat-file", "-t", wanted):
            copied += _clone(inner, to / path, wanted, None, notices)
            git.maybe("submodule", "init", "--", path)
        else:
            notices.append(
                f"The submodule {inner.folder} is empty in the copy. To have it: git submodule update --init"
            )
    return copied


def _for_copy(setup: Setup, checkout: Path, readable: list[Path]) -> Setup:
    """The setup, with more folders to read, and with the copies of the team's own files protected as those are."""
    team = setup.team
    own = (file.resolve() for file in setup.own_files)
    protect = [f"/{glob.escape(str(file.relative_to(checkout)))}" for file in own if file.is_relative_to(checkout)]
    sandbox = team.sandbox.model_copy(update={"read": [*team.sandbox.read, *map(str, readable)]})
    changes = {"sandbox": sandbox, "protect": [*team.protect, *protect]}
    return setup.model_copy(update={"team": team.model_copy(update=changes)})
