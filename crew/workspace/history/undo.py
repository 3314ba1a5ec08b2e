"""Takes back what a run's commands did to the refs, the stash, `HEAD` and the index."""

import posixpath
import stat
from contextlib import suppress
from pathlib import Path

from crew.memory.versions import Content, Versions
from crew.protocols.state import State
from crew.workspace.history import formats
from crew.workspace.history.objects import Objects
from crew.workspace.history.record import Change, Changes, load_records
from crew.workspace.history.snapshot import STASH, STASH_TIP, File, Files, checked_out, is_ref
from crew.workspace.history.wording import title
from crew.workspace.tree import Tree, parents

_MODE = stat.S_IFREG | 0o644
_LIMIT = 500_000_000  # bytes


def undo_history(state: State, versions: Versions) -> tuple[list[str], list[str]]:
    """What was restored, and what was left as it is."""
    tree = Tree(Path(state.started.workspace))
    files = Files(tree, versions)
    restored: list[str] = []
    left: list[str] = []
    for place, record in load_records(versions).items():
        snapshot = files.take(place, record.snapshot) if record.changes else record.snapshot
        for repository, changes in record.changes.items():
            now = files.values(snapshot, repository)
            due = {name: c for name, c in changes.values.items() if not files.same(name, now.get(name), c.before)}
            names, done = _restorable(files, changes, due, now), set()
            with suppress(OSError):
                if names:  # git may have pruned what the run left unreachable
                    objects = Objects(tree, f"{repository}/objects", versions.run_folder)
                    objects.look()
                    objects.put_back(objects.lost())
                writer = _Writer(tree, files, repository, changes, now)
                for name in names:
                    with suppress(OSError):
                        writer.restore(name, due[name])
                        done.add(name)
            for name in sorted(due.keys() - {STASH_TIP}):
                (restored if name in done else left).append(title(repository, name, due[name]))
    return restored, left


def _restorable(files: Files, changes: Changes, due: dict[str, Change], now: dict[str, str]) -> list[str]:
    """Those that nobody has changed since, in the order to restore them."""
    if "HEAD" not in now:
        return []
    names = {name for name, c in due.items() if not c.shared and files.same(name, now.get(name), c.after)}
    branch, _ = checked_out(now)
    # Someone has committed or switched since, and the index and HEAD belong with that.
    if checked_out(now) != changes.checked_out or branch in due.keys() - names:
        names = {name for name in names if name.startswith(("refs/", STASH)) and name != branch}
    names.discard("reftable/tables.list")
    # What the run made goes first, since it may stand where an older ref belongs.
    return sorted(names, key=lambda name: (name == STASH_TIP, is_ref(name), bool(due[name].before), name))


class _Writer:
    def __init__(self, tree: Tree, files: Files, repository: str, changes: Changes, now: dict[str, str]) -> None:
        self._tree, self._files, self._repository, self._order = tree, files, repository, changes.stashes
        self._stash = {name: entry for name, entry in now.items() if name.startswith(STASH)}

    def restore(self, name: str, change: Change) -> None:
        if name.startswith(STASH):
            self._set_stash_entry(name, change.before)
        elif is_ref(name):
            if name != STASH_TIP or not any(self._stash.values()):
                self._set_ref(name, change.before)
        elif change.before:
            self._files.write(f"{self._repository}/{name}", File(change.before, change.modified))
        else:
            self._remove(name)

    def _set_stash_entry(self, name: str, entry: str | None) -> None:
        self._stash[name] = entry or ""
        names = [name for name in dict.fromkeys([*self._order, *self._stash]) if self._stash.get(name)]
        entries = {name.removeprefix(STASH): self._stash[name] for name in names}
        self._set_ref(STASH_TIP, next(reversed(entries), None))
        if entries:
            self._write("logs/refs/stash", formats.stash_log(entries))

    def _set_ref(self, name: str, value: str | None) -> None:
        if value:
            self._tree.remove_if_empty(f"{self._repository}/{name}")
            self._write(name, f"{value}\n".encode())
            return
        with suppress(FileNotFoundError):
            packed = self._tree.read(f"{self._repository}/packed-refs", _LIMIT)[0] or b""
            if (rest := formats.without_packed_ref(packed, name)) != packed:
                self._write("packed-refs", rest)
        self._remove(name)
        self._remove(f"logs/{name}")

    def _write(self, name: str, data: bytes) -> None:
        self._tree.write(f"{self._repository}/{name}", Content(data, _MODE))

    def _remove(self, name: str) -> None:
        """Git takes an empty `rebase-merge` for a rebase, so the folders that are left empty go too."""
        self._tree.clear(f"{self._repository}/{name}")
        for folder in reversed(parents(name)):
            if folder not in ("refs", "refs/heads", "refs/tags"):
                self._tree.remove_if_empty(posixpath.join(self._repository, folder))
