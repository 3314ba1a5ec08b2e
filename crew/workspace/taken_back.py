"""Keeps what Crew takes out of a workspace, as plain files in the run's folder. It may have been a person's work."""

import itertools
import os
import posixpath
from collections.abc import Collection
from contextlib import suppress

from crew.memory.versions import Versions
from crew.workspace.tree import Tree
from crew.workspace.watch import listed


class TakenBack:
    """Each file is at its path in the workspace. Later contents of the same path are `NAME.~2~`, and so on."""

    def __init__(self, versions: Versions) -> None:
        self._versions = versions
        self.folder = versions.run_folder / "taken-back"

    def keep(self, path: str, version: str) -> bool:
        """Write out a stored version. False if it was too large to have been stored."""
        if content := self._versions.get(version):
            (tree := self._tree()).write(place := self._place(path, version), content)
            tree.sync([place])
        return content is not None

    def move(self, source: Tree, path: str) -> bool:
        """Move a file out of the workspace. False if that fails, as it does from one disk to another."""
        (folder, name), (to_folder, to_name) = posixpath.split(path), posixpath.split(self._place(path, ""))
        with suppress(OSError), source.folder(folder) as old, self._tree().folder(to_folder, create=True) as new:
            os.rename(name, to_name, src_dir_fd=old, dst_dir_fd=new)
            return True
        return False

    def whereabouts(self, kept: Collection[str], unkept: Collection[str]) -> str:
        """The sentences that tell a person where the contents are, each after a space."""
        where = f" The contents that were taken out are in {self.folder}." if kept else ""
        return where + (f" Too large to keep: {listed(unkept)}." if unkept else "")

    def _tree(self) -> Tree:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Tree(self.folder)

    def _place(self, path: str, version: str) -> str:
        """The first name that is free, or that holds this version already."""
        tree, place = self._tree(), ""
        *folders, name = path.split("/")
        for part, is_folder in [*((folder, True) for folder in folders), (name, False)]:
            names = itertools.chain([part], (f"{part[:60]}.~{number}~" for number in itertools.count(2)))
            paths = (posixpath.join(place, each) for each in names)
            place = next(each for each in paths if _fits(tree, each, None if is_folder else version))
        return place


def _fits(tree: Tree, path: str, version: str | None) -> bool:
    """Whether a file of this version, or a folder if there is none, can go at a path without replacing another."""
    try:
        return tree.version(path) in (None, version)
    except IsADirectoryError:
        return version is None
