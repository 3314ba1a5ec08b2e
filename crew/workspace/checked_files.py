"""Checks the paths that a model names, reads files, and works out the changes that a file command asks for."""

import os
import posixpath
import stat
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from crew.memory.versions import KEEP_LIMIT, Content, Versions
from crew.protocols.errors import CommandError
from crew.protocols.text import one_line
from crew.roles.files.names import appearance, has_other_spellings
from crew.roles.files.text import TooLarge
from crew.workspace.ignores import walk
from crew.workspace.protection import Globs, Protection
from crew.workspace.tracker import Change
from crew.workspace.tree import TEMPORARY, Tree, is_text, parents, unkept_version

READ_LIMIT = 200_000_000  # bytes

_MAX_PATH = 1024
_UMASK = os.umask(0o077)  # it can be read only by setting it
os.umask(_UMASK)
_NEW_FILE = stat.S_IFREG | 0o666 & ~_UMASK


class CheckedFiles:
    """One agent's access to files. A refusal is a `CommandError` that says what to do instead."""

    def __init__(self, tree: Tree, protection: Protection, versions: Versions, writable: Sequence[str] | None) -> None:
        self._tree, self._protection, self._versions, self._writable = tree, protection, versions, writable

    @property
    def root(self) -> Path:
        return self._tree.root

    def locate(self, path: str) -> str:
        return self._resolve(path) or "."

    def read(self, path: str, limit: int = READ_LIMIT) -> tuple[bytes, str]:
        path = self._resolve(path)
        try:
            data, status = self._tree.read(path, limit)
        except OSError as error:
            raise self._explain(path, error) from error
        if data is None:
            raise TooLarge(f"{path} has {status.st_size:,} bytes, and the limit is {limit:,}. Use a shell command.")
        return data, Content(data, status.st_mode).version if len(data) <= KEEP_LIMIT else unkept_version(status)

    def walk(self, path: str) -> Iterator[str]:
        path = self._resolve(path)
        try:
            status = self._tree.status(path)
        except OSError as error:
            raise self._explain(path, error) from error
        if status is None:
            raise self._missing(path)
        if stat.S_ISDIR(status.st_mode):
            return walk(self._tree, path, self._protection.hides)
        return iter([path])

    def files_in(self, paths: Iterable[str]) -> Iterator[str]:
        """The files at or under those of the paths that exist."""
        for path in paths:
            with suppress(CommandError):
                yield from self.walk(path)

    def check_writable(self, path: str) -> None:
        """Check a path from a worker: it must be writable, and must not lead elsewhere through a link."""
        if self._target(path, follow=False) != path:
            raise CommandError(f"{path} leads to another place.")

    def keep_current(self, path: str) -> str | None:
        """Store a file's current contents before it is replaced, and return their version."""
        old = self._load(path)
        return self._versions.keep(old) if isinstance(old, Content) else old

    def _plan_change(self, contents: Mapping[str, bytes | None]) -> list[Change]:
        targets = {self._target(path, follow=data is not None): data for path, data in contents.items()}
        return [self._replace(path, self._load(path), data) for path, data in targets.items()]

    def _plan_update(self, path: str, edit: Callable[[bytes, str | None], bytes]) -> list[Change]:
        target = self._target(path, follow=True)
        old = self._load(target)
        if isinstance(old, str):
            raise TooLarge(f"{target} is unreadable, or has more than {KEEP_LIMIT:,} bytes. Use a shell command.")
        return [self._replace(target, old, edit(old.data, old.version) if old else edit(b"", None))]

    def _plan_move(self, path: str, to: str) -> list[Change]:
        source = self._target(path, follow=False)
        into_folder = to.endswith("/") or (self.root / self._resolve(to)).is_dir()
        target = self._target(posixpath.join(to, posixpath.basename(source)) if into_folder else to, follow=False)
        if target == source and not into_folder:  # to another spelling of its own name
            target = self._target(to, follow=False, exact=True)
        _, version, _ = self._replace(source, self._load(source), None)
        if self._load(target):
            raise CommandError(f"{target} exists already. Delete it first, or choose another name.")
        return [(target, None, version), (source, version, None)]

    def _resolve(self, path: str, follow: bool = True, exact: bool = False) -> str:
        if len(path) > _MAX_PATH:
            raise CommandError(f"A path takes up to {_MAX_PATH:,} characters. Give a shorter one.")
        if "\0" in path or not is_text(path):
            raise CommandError(f"{one_line(ascii(path))} is not a valid path.")
        try:
            found = self._tree.resolve(path if exact else self._as_saved(path), follow)
        except OSError as error:  # a link changed while it was read
            raise self._explain(path, error) from error
        if found is None:
            raise CommandError(f"{path} is outside the workspace. Use a path relative to it.")
        if self._protection.hides(found) or not is_text(found):
            raise CommandError(f"{path} is hidden from agents.")
        return found

    def _as_saved(self, path: str) -> str:
        """The path, with each name that does not exist replaced by one that does and looks the same."""
        if not has_other_spellings(path) or not (named := self._tree.resolve(path, follow=False)):
            return path
        saved = ""
        for name in named.split("/"):
            if has_other_spellings(name) and not os.path.lexists(self.root / saved / name):
                folder, wanted = self._tree.resolve(saved), appearance(name)
                same = [] if folder is None else [each for each in self._names(folder) if appearance(each) == wanted]
                if len(same) > 1 and not self._protection.hides(folder or ""):
                    raise CommandError(f"Several names look like {name}: {sorted(same)!a}. Give one of them exactly.")
                name = same[0] if same else name
            saved = posixpath.join(saved, name)
        return saved

    def _names(self, folder: str) -> list[str]:
        with suppress(OSError), self._tree.folder(folder) as descriptor, os.scandir(descriptor) as entries:
            return [entry.name for entry in entries if is_text(entry.name)]
        return []

    def _target(self, path: str, follow: bool, exact: bool = False) -> str:
        """Where a change to a path would land, if it is allowed."""
        target = self._resolve(path, follow, exact)
        if not target or path.endswith("/") or (follow and (self.root / target).is_dir()):
            raise CommandError(f"'{path}' names a folder. Give the path of a file.")
        named = (self._tree.resolve(each, follow=False) or target for each in {path, self._as_saved(path)})
        if any(map(self._protection.covers, (target, *named))) or {TEMPORARY, ".git"} & set(target.split("/")):
            raise CommandError(f"{path} is protected and cannot be changed. Do the work in other files.")
        if self._writable is not None and not Globs(self.root, self._writable).match(target):
            raise CommandError(
                f"You may not change {target}. You may change: {', '.join(self._writable) or 'nothing'}."
            )
        return target

    def _load(self, path: str) -> Content | str | None:
        try:
            for folder in parents(path):
                if (status := self._tree.status(folder)) and not stat.S_ISDIR(status.st_mode):
                    raise CommandError(f"{folder} is a file, so nothing can be in it. Choose another path.")
            return self._tree.load(path)
        except OSError as error:
            raise self._explain(path, error) from error

    def _replace(self, path: str, old: Content | str | None, data: bytes | None) -> Change:
        """Store the old and the new contents, and return the change."""
        if old is None and data is None:
            raise self._missing(path)
        if data and len(data) > KEEP_LIMIT:
            raise TooLarge(f"{path} would have more than {KEEP_LIMIT:,} bytes. Split it, or use a shell command.")
        keep = self._versions.keep
        mode = old.mode if isinstance(old, Content) and not old.is_link else _NEW_FILE
        return path, keep(old) if isinstance(old, Content) else old, None if data is None else keep(Content(data, mode))

    def _explain(self, path: str, error: OSError) -> CommandError:
        if isinstance(error, FileNotFoundError):
            return self._missing(path)
        return CommandError(f"Cannot use {path or '.'}: {error.strerror}.")

    def _missing(self, path: str) -> CommandError:
        near = ""
        for name in path.replace("\\", "/").split("/"):
            names = {_loose(each): each for each in self._names(near)}
            close = [_loose(name)] if _loose(name) in names else get_close_matches(_loose(name), names, 1, 0.8)
            near = posixpath.join(near, names[close[0]]) if close else ""
            if not near or self._protection.hides(near):
                return CommandError(f"There is no '{path}'. list_files shows what there is.")
        return CommandError(f"There is no '{path}'. Did you mean '{near}'?")


def _loose(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip(" \t\r\n\"'`").casefold()
