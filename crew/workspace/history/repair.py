"""Tells damage to a `.git` from git's own work, and repairs it."""

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from crew.workspace.history import formats
from crew.workspace.history.objects import Objects, make_way
from crew.workspace.history.snapshot import STASH, STASH_TIP, Files, Snapshot, checked_out, differences, is_ref
from crew.workspace.tree import Tree


def is_damaged(
    files: Files, place: str, old: Snapshot, new: Snapshot, objects: Mapping[str, Objects], lost: bool
) -> bool:
    """Whether it changed in a way that no git command explains. `lost` says that objects are gone."""
    changed = differences(old, new)
    if place in old.files:  # a pointer to the repository, which must not lead to one that an agent set up
        return place in changed
    if not old.repositories <= new.repositories:
        return True
    for repository in old.repositories:
        start = f"{repository}/"
        gone = (old.folders | old.stores) - new.folders - new.stores
        if any(start + name in gone for name in ("refs", "refs/heads", "objects")):
            return True
        # Git writes these only as it makes a repository, so this is a new one in the old one's place.
        for path in (f"{start}description", f"{start}config") if lost else ():
            if path in old.files and (path not in new.files or old.files[path].modified != new.files[path].modified):
                return True
        names = [path.removeprefix(start) for path in changed if path.startswith(start)]
        if any(_is_spoilt(name, files.read(new, start + name), start + name in new.files) for name in names):
            return True
        if any(is_ref(name) or name == "packed-refs" for name in names):
            before, after = files.values(old, repository), files.values(new, repository)
            (branch, commit), now = checked_out(before), checked_out(after)
            if commit and now == (branch, ""):
                return True
            if STASH_TIP in before.keys() - after.keys() and any(name.startswith(STASH) for name in after):
                return True
            # Git deletes a ref from `packed-refs` too. Otherwise an older value would show through.
            if "packed-refs" not in names and any(name in after and start + name not in new.files for name in names):
                return True
            ids = {id for name, id in after.items() - before.items() if is_ref(name) and formats.ID.fullmatch(id)}
            store = None if f"{start}objects/info/alternates" in new.files else objects.get(f"{start}objects")
            if store and store.missing(ids):
                return True
    return False


def _is_spoilt(name: str, data: bytes, exists: bool) -> bool:
    if not exists:
        return name in ("HEAD", "index", "packed-refs", "objects/info/alternates", "reftable/tables.list")
    if name == "index":
        return formats.index_width(data) is None
    if name == "packed-refs":
        return formats.packed_refs(data) is None
    return is_ref(name) and formats.ref_value(data) is None


def put_back(tree: Tree, files: Files, old: Snapshot, new: Snapshot) -> None:
    """Make the files as they were in `old`. A worktree that was added meanwhile stays."""
    changed = differences(old, new)
    for path in changed - old.files.keys():
        if "/worktrees/" not in path:
            tree.clear(path)
    for folder in sorted(new.folders - old.folders, reverse=True):
        tree.remove_if_empty(folder)
    for folder in sorted((old.folders | old.stores) - new.folders):
        make_way(tree, folder)
    for path in changed & old.files.keys():
        files.write(path, old.files[path])


def put_back_worktrees(files: Files, old: Snapshot, new: Snapshot) -> bool:
    """A sandbox hides the user's other worktrees, so git in it takes them for gone and prunes them."""
    changed, found = differences(old, new) & old.files.keys(), False
    for folder in {posixpath.dirname(path) for path in changed if re.search(r"/worktrees/[^/]+/commondir$", path)}:
        pointer = Path(files.read(old, f"{folder}/gitdir").decode(errors="replace").strip())
        if pointer.is_absolute() and pointer.is_file():
            found = True
            for path in changed:
                if path.startswith(f"{folder}/"):
                    files.write(path, old.files[path])
    return found
