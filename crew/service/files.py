"""Lists and opens the files that a client may download: regular, non-hidden files in a run's workspace."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from crew.memory.journal.runs import RunFolder
from crew.protocols.events import RunStarted
from crew.protocols.text import one_line
from crew.service.errors import NotFound
from crew.workspace.ignores import walk
from crew.workspace.tree import Tree

MAX_LISTED = 10_000
_CHUNK = 256 * 1024


@dataclass(frozen=True)
class File:
    path: str
    size: int


def list_files(folder: RunFolder) -> list[File]:
    tree = _tree(folder)
    found = ((path, tree.status(path)) for path in walk(tree, "", _is_hidden))
    files = (File(path, status.st_size) for path, status in found if status and stat.S_ISREG(status.st_mode))
    return list(islice(files, MAX_LISTED))


def open_file(folder: RunFolder, path: str) -> BinaryIO:
    """Open a file without following a symlink in any part of its path, even one that an agent creates meanwhile."""
    above, _, name = path.rpartition("/")
    if all(path.split("/")) and not _is_hidden(path):  # which rules out `..` too
        with suppress(OSError, ValueError), _tree(folder).folder(above) as outer:
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=outer)
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                return os.fdopen(descriptor, "rb")
            os.close(descriptor)
    raise NotFound(f"Run '{folder.id}' has no file '{one_line(path)}'. Links and hidden files are not served.")


def chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK):
            yield chunk


def _tree(folder: RunFolder) -> Tree:
    return Tree(Path(folder.state(only=[RunStarted]).started.workspace))


def _is_hidden(path: str) -> bool:
    return "/." in f"/{path}"
