"""What a power cut can take: commits that were not synced, and file contents and names that were not.

A file's contents last once it is synced. A rename or a removal lasts, whole, once its folder is. Making or removing a
folder is taken to last at once, and so is what git writes inside `.git`.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

_FULL = 2  # of PRAGMA synchronous


class Unsynced:
    def __init__(self, tracking):
        self._tracking = tracking
        self.forget()

    def forget(self):
        self._stores = {}  # each store as it was before each commit since the last synced one
        self._files = {}  # the contents and mode that each path would go back to; None for no file
        self._contents = set()  # the paths whose contents are not synced
        self._names = {}  # those whose names are not, each with the other end of its rename

    def committing(self, path, connection):
        if not self._tracking:
            return
        if connection.execute("PRAGMA synchronous").fetchone()[0] >= _FULL:
            self.store_synced(path)
        else:
            with closing(sqlite3.connect(path)) as reader:
                self._stores.setdefault(path, []).append(reader.serialize())

    def store_synced(self, path):
        self._stores.pop(path, None)
        self._files.pop(path, None)  # SQLite syncs the folder along with a new log

    def writing(self, path):
        self._note(path)
        self._contents.add(path)

    def checked_out(self, folder):
        for path in Path(folder).rglob("*") if self._tracking else ():
            if path.is_file() and ".git" not in path.parts:
                self._files[str(path)] = None
                self._contents.add(str(path))

    def changing(self, kind, path, source):
        if not self._tracking or kind == "mkdir":
            return
        if kind == "rmdir" or (kind == "fsync" and Path(path).is_dir()):
            for inner in [inner for inner in self._files if str(Path(inner).parent) == path]:
                self._name_synced(inner)
        elif kind == "fsync":
            self._contents.discard(path)
            if path not in self._names:
                self._files.pop(path, None)
        else:
            for each, other in ((path, source), (source, path))[: 1 + bool(source)]:
                self._note(each)
                self._names[each] = other
            self._contents.discard(path)
            if source in self._contents:
                self._contents ^= {source, path}

    def _name_synced(self, path):
        if path not in self._contents:
            self._files.pop(path, None)
        elif path in self._names or self._files[path] is None:
            self._files[path] = b"", Path(path).stat().st_mode
        if (other := self._names.pop(path, "")) in self._names:
            self._name_synced(other)

    def _note(self, path):
        if self._tracking and path not in self._files and not (file := Path(path)).is_dir():
            self._files[path] = (file.read_bytes(), file.stat().st_mode) if file.exists() else None

    def lose(self, random=None):
        """Lose it all. With `random`, each store keeps some of its commits, and the files may be spared."""
        for path, earlier in self._stores.items():
            if Path(path).exists() and (kept := random.choice([*earlier, None]) if random else earlier[0]):
                _put(path, (kept, 0o600))
        if not random or random.random() < 0.7:
            for path, old in self._files.items():
                _put(path, old)
        self.forget()


def _put(path, file):
    for each in (path, f"{path}-wal", f"{path}-shm"):
        Path(each).unlink(missing_ok=True)
    if file and Path(path).parent.is_dir():
        Path(path).write_bytes(file[0])
        Path(path).chmod(file[1])
