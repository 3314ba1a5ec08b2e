"""Which files are ignored: those that `.gitignore` or the user's global ignore file names, and the folders of tools."""

import json
import os
import posixpath
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache

from pathspec import GitIgnoreSpec

from crew.protocols.folders import TOOL_FOLDERS
from crew.sandbox.git_settings import git_settings
from crew.workspace.tree import TEMPORARY, Tree, is_text, parents

EVERYTHING = b"*"
MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")  # a virtual environment or a cache, whatever its name

_REBUILT = TOOL_FOLDERS | {".cache", ".gradle", ".next", ".nuxt", ".parcel-cache", ".svelte-kit", ".turbo"}
_MAX_BYTES = 1_000_000


class Ignores:
    """The rules that hold in a folder: its own, and those of the folders above it."""

    def __init__(self, levels: tuple[tuple[int, GitIgnoreSpec], ...] = (), checksum: int = 0) -> None:
        self._levels, self.checksum = levels, checksum

    def inside(self, folder: str, rules: bytes) -> "Ignores":
        if not rules:
            return self
        checksum = zlib.crc32(os.fsencode(folder) + b"\0" + rules, self.checksum)
        return Ignores(((len(folder) + bool(folder), _parse(rules)), *self._levels), checksum)

    def hide(self, path: str, is_folder: bool) -> bool:
        if path.rpartition("/")[2] in TOOL_FOLDERS:
            return True
        for start, spec in self._levels:
            if (verdict := spec.check_file(path[start:] + "/" * is_folder).include) is not None:
                return verdict
        return False


def can_be_rebuilt(folder: str) -> bool:
    """Whether an ignored folder has the name of one that a tool makes."""
    return posixpath.basename(folder) in _REBUILT or folder.endswith(".egg-info")


@lru_cache(maxsize=1024)
def _parse(rules: bytes) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(filter(_valid, rules.decode("utf-8", "surrogateescape").splitlines()))


def _valid(line: str) -> bool:
    """Git skips a line that it cannot parse."""
    with suppress(ValueError):
        GitIgnoreSpec.from_lines([line])
        return True
    return False


def read_rules(tree: Tree, folder: str, has: Callable[[str], object]) -> bytes:
    """A folder's own rules, given a way to tell which names it holds."""
    if folder and any(map(has, MARKERS)):
        return EVERYTHING
    in_repository = not folder and os.path.lexists(tree.root / ".git")
    files = [git_settings(tree.root).files.get("ignore")] if in_repository else []
    if has(".gitignore"):
        with suppress(OSError):
            files.append(tree.read(posixpath.join(folder, ".gitignore"), _MAX_BYTES)[0])
    return b"\n".join(map(_as_utf8, filter(None, files)))


def _as_utf8(rules: bytes) -> bytes:
    """PowerShell saves UTF-16, and Notepad a byte-order mark."""
    encoding = json.detect_encoding(rules)
    return rules if encoding == "utf-8" else rules.decode(encoding, "replace").encode()


def walk(tree: Tree, start: str, hidden: Callable[[str], bool]) -> Iterator[str]:
    """The files in a folder and below, each folder's own first. An ignored folder is shown if it is the start."""
    ignores = Ignores()
    for folder in ["", *parents(start)] if start else ():
        ignores = ignores.inside(folder, read_rules(tree, folder, lambda name: name == ".gitignore"))
    waiting = [(start, Ignores() if ignores.hide(start, is_folder=True) else ignores)]
    while waiting:
        folder, ignores = waiting.pop()
        try:
            with tree.folder(folder) as descriptor, os.scandir(descriptor) as entries:
                names = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
        except OSError:
            continue
        rules = read_rules(tree, folder, names.__contains__)
        ignores = ignores.inside(folder, b"" if folder == start and rules == EVERYTHING else rules)
        below = []
        for name, is_folder in sorted(names.items()):
            path = posixpath.join(folder, name)
            if name == TEMPORARY or not is_text(name) or hidden(path) or ignores.hide(path, is_folder):
                continue
            if is_folder:
                below.append((path, ignores))
            else:
                yield path
        waiting += reversed(below)
