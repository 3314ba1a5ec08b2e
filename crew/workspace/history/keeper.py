"""Follows the workspace's repositories from one command to the next."""

import os
import weakref
from contextlib import suppress
from dataclasses import dataclass, field

from crew.memory.versions import Versions
from crew.protocols.events import Warned
from crew.protocols.full_disk import is_full
from crew.workspace.history import repair, wording
from crew.workspace.history.objects import Objects
from crew.workspace.history.record import Change, Changes, Record, load_records, save_record
from crew.workspace.history.snapshot import STASH, Files, Snapshot, checked_out, differences, find_places
from crew.workspace.tree import Tree, parents

_MAX_WARNINGS = 20  # for one repository; the rest share one


@dataclass
class HistoryChanges:
    notes: list[str] = field(default_factory=list)  # for the agents whose commands were running
    warnings: list[Warned] = field(default_factory=list)


class History:
    def __init__(self, tree: Tree, versions: Versions) -> None:
        self._tree, self._versions, self._files = tree, versions, Files(tree, versions)
        self._records: dict[str, Record] | None = None
        self._objects: dict[str, Objects] = {}
        self._held: set[int] = set()  # inodes
        self._said: dict[str, str] = {}  # empty after a crash, which may have come before a warning was recorded

    def catch_up(self, busy: bool) -> HistoryChanges:
        """Called before and after each command. Unless one was running (`busy`), changes are the user's. It blocks."""
        if self._records is None:
            self._records = load_records(self._versions) or self._first_records()
        found = HistoryChanges()
        for place, record in self._records.items():
            old, warnings = record.snapshot, dict(record.warnings)
            try:
                self._follow(place, record, busy and bool(old.files), found.notes)
            except OSError as error:
                if is_full(error):
                    raise
                text = f"The git history in {place} could not be kept or put back: {error.strerror}."
                record.warnings[f"git {place} failed"] = f"{text} Check it with git fsck."
            finally:  # also when copying is cancelled, since the next call would find nothing new to save
                if (record.snapshot, record.warnings) != (old, warnings):
                    save_record(self._versions, place, record)
            found.warnings += [Warned(t, key) for key, t in record.warnings.items() if self._said.get(key) != t]
            self._said |= record.warnings
        if ".git" in self._records:
            self._hold_inode()
        return found

    def _first_records(self) -> dict[str, Record]:
        """All are saved before any is filled, so that a run which stops halfway still knows every repository."""
        records = {place: Record(Snapshot()) for place in find_places(self._tree)}
        for place, record in records.items():
            save_record(self._versions, place, record)
        return records

    def _hold_inode(self) -> None:
        """The tracker finds a moved `.git` by its inode, which no other folder can be given while it is open."""
        with suppress(OSError), self._tree.folder(".git") as descriptor:
            if (inode := os.fstat(descriptor).st_ino) not in self._held:
                self._held.add(inode)
                weakref.finalize(self, os.close, os.dup(descriptor))

    def _follow(self, place: str, record: Record, busy: bool, notes: list[str]) -> None:
        old = record.snapshot
        for folder in sorted([*parents(place), *old.folders, *old.stores]) if busy else ():
            with suppress(OSError):
                self._tree.unlock(folder)
        new = self._look(place, old)
        if busy and (news := self._repair(place, old, new)):
            self._tree.sync_all()
            notes.append(news)
            record.warnings[f"git {place} {news}"] = news
            new = self._look(place, old)
        if busy and (changed := differences(old, new)):
            self._tree.sync(changed)
            for repository in sorted(old.repositories & new.repositories):
                if any(path.startswith(f"{repository}/") for path in changed):
                    self._note_changes(record, repository, new)
        record.snapshot = new
        for store in new.stores:
            self._objects[store].keep()
        for repository in record.changes if busy and changed else ():
            self._warn(record, repository)

    def _look(self, place: str, old: Snapshot, thorough: bool = False) -> Snapshot:
        new = self._files.take(place, old)
        for store in old.stores | new.stores:  # after the refs, since git writes an object before a ref to it
            if store not in self._objects:
                self._objects[store] = Objects(self._tree, store, self._versions.run_folder)
            self._objects[store].look(thorough)
        return new

    def _repair(self, place: str, old: Snapshot, new: Snapshot) -> str:
        """Returns what was repaired, in words."""

        def examine() -> tuple[dict[str, list[str]], bool]:
            lost = {store: names for store in old.stores if (names := self._objects[store].lost())}
            return lost, repair.is_damaged(self._files, place, old, new, self._objects, bool(lost))

        lost, damaged = examine()
        if lost or damaged:  # or another command's git was halfway through its work
            new = self._look(place, old, thorough=True)
            for store in new.stores:
                self._objects[store].drop_unreadable()
            lost, damaged = examine()
        if damaged:
            repair.put_back(self._tree, self._files, old, new)
        for store in old.stores if lost or damaged else ():
            self._objects[store].drop_derived()
            self._objects[store].put_back(lost.get(store, ()))
        if damaged:
            return f"A command removed or damaged {place}. The git repository was put back as it was before it."
        pruned = repair.put_back_worktrees(self._files, old, new)
        what = " and ".join(["git objects"] * bool(lost) + ["the records of other worktrees"] * pruned)
        return what and f"A command deleted or overwrote {what} in {place}. They were put back."

    def _note_changes(self, record: Record, repository: str, new: Snapshot) -> None:
        files, old = self._files, record.snapshot
        before, after = files.values(old, repository), files.values(new, repository)
        changes = record.changes.setdefault(repository, Changes())
        changes.stashes = list(dict.fromkeys(n for n in (*changes.stashes, *before, *after) if n.startswith(STASH)))
        for name in before.keys() | after.keys():
            if files.same(name, before.get(name), after.get(name)):
                continue
            file = old.files.get(f"{repository}/{name}")
            first = Change(before.get(name), before.get(name), file.modified if file else 0)
            change = changes.values.setdefault(name, first)
            change.shared |= not files.same(name, change.after, before.get(name))
            change.after, change.text, changes.checked_out = after.get(name), "", checked_out(after)
            if not change.shared and files.same(name, change.before, change.after):
                del changes.values[name]

    def _warn(self, record: Record, repository: str) -> None:
        start, store = f"git {repository}: ", self._objects.get(f"{repository}/objects")
        texts: dict[str, str] = {}
        changes = record.changes[repository].values
        for name in sorted(changes, key=lambda name: (name.startswith(("refs/tags/", "refs/remotes/")), name)):
            objects = store.copies if store and len(texts) < _MAX_WARNINGS else None
            change = changes[name]
            change.text = change.text or wording.warning(repository, name, change, objects)
            if change.text:
                texts[name] = change.text
        if rest := list(texts)[_MAX_WARNINGS:]:
            texts = dict(list(texts.items())[:_MAX_WARNINGS])
            texts[""] = f"{len(rest)} more refs were made, moved or deleted in {repository}: {', '.join(rest[:100])}."
        record.warnings |= {key: "" for key in record.warnings if key.startswith(start)}
        record.warnings |= {start + name: text for name, text in texts.items()}
