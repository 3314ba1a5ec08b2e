"""Says in plain words what became of a repository."""

from pathlib import Path

from crew.protocols.text import one_line
from crew.workspace.git import commits_apart
from crew.workspace.history.formats import ID, POINTS_AT
from crew.workspace.history.record import Change
from crew.workspace.history.snapshot import STASH, STASH_TIP, is_ref

_KINDS = {"refs/heads/": "branch", "refs/tags/": "tag", "refs/remotes/": "remote branch", "refs/": "ref"}
_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_START": "bisection",
    "rebase-merge/onto": "rebase",
    "rebase-apply/next": "rebase",
}


def title(repository: str, name: str, change: Change) -> str:
    """Such as "the branch main", or "the index of the submodule lib"."""
    if name.startswith(STASH):
        message = (change.before or change.after or "").partition("\t")[2]
        what = f'the stash entry "{one_line(message)}" ({name.removeprefix(STASH)[:12]})'
    elif start := next((start for start in _KINDS if name.startswith(start)), None):
        what = f"the {_KINDS[start]} {name.removeprefix(start)}"
    else:
        what = {"HEAD": "HEAD", "index": "the index"}.get(name, f"git's {name}")
    folder, _, inside = repository.partition(".git/modules/")
    if inside:
        return f"{what} of the submodule {folder}{inside.replace('/modules/', '/')}"
    return what if repository == ".git" else f"{what} of the repository {repository.removesuffix('/.git')}"


def warning(repository: str, name: str, change: Change, objects: Path | None) -> str:
    """Empty if a person need not know. With `objects`, a move is measured in commits."""
    before, after, what = change.before, change.after, title(repository, name, change)
    what = what[0].upper() + what[1:]
    if name in _UNDER_WAY and not (before and after):
        return f"A {_UNDER_WAY[name]} was left unfinished in {repository}." if after else ""
    if name == "reftable/tables.list":
        return f"Refs were changed in {repository}. They are in the reftable format, so undo cannot restore them."
    if name.startswith(STASH):
        return f"{what} was {'made' if after else 'dropped'}."
    if not is_ref(name) or name == STASH_TIP:
        return ""
    if not before or not after:
        return f"{what} was made, at {_short(after)}." if after else f"{what} was deleted. It was at {_short(before)}."
    apart = objects and ID.fullmatch(before) and ID.fullmatch(after) and commits_apart(objects, before, after)
    match apart:
        case (0, int(gained)) if gained:
            how = f"gained {_commits(gained)}"
        case (int(lost), 0) if lost:
            how = f"was moved back by {_commits(lost)}"
        case (int(lost), int(gained)) if lost:
            how = f"lost {_commits(lost)} and gained {_commits(gained)}"
        case _:
            how = "was moved"
    return f"{what} {how}, from {_short(before)} to {_short(after)}."


def _commits(count: int) -> str:
    return "one commit" if count == 1 else f"{count} commits"


def _short(value: str | None) -> str:
    value = value or ""
    return value[:12] if ID.fullmatch(value) else value.removeprefix(POINTS_AT).removeprefix("refs/heads/")
