"""Keeps a store of notes the same as a team's `knowledge` files. Teams that name the same files share the store."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from anyio.from_thread import check_cancelled

from crew.memory.home import crew_home
from crew.memory.locks import try_lock
from crew.memory.notes.splitting import split_notes
from crew.memory.notes.store import FILE_NAME
from crew.protocols.errors import CommandError, CrewError
from crew.protocols.text import one_line, some_of
from crew.roles.files.documents import missing_extra_for
from crew.runtime.stores import files_under, read_text

Stamps = dict[str, list[int] | None]  # by source: what changes when its file does, or None while it is being stored
Replace = Callable[[list[tuple[str, str]], set[str]], None]  # stores (text, source) pairs in place of these sources


class Knowledge:
    """Its methods block, so call them in a worker thread."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = sorted(map(Path, set(paths)))
        self._base = Path(os.path.commonpath([path.parent for path in self._paths]))  # sources are relative to it
        name = hashlib.sha256(b"\0".join(map(os.fsencode, self._paths))).hexdigest()[:16]
        self.folder = crew_home() / "knowledge" / name
        self._index = self.folder / "files.json"

    def look(self) -> tuple[Stamps, list[str]]:
        """How the files are now, and what the user should know of them. No file is read."""
        stamps: Stamps = {}
        faults = [f"`knowledge` names {path}, which does not exist." for path in self._paths if not path.exists()]
        for path in self._paths:
            for file in files_under(path) if path.is_dir() else [path] * path.is_file():
                with suppress(FileNotFoundError):
                    stat = file.stat()
                    stamps[str(file.relative_to(self._base))] = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        if not (stamps or faults):
            faults.append("`knowledge` has no files, but for hidden and git-ignored ones, which are left out.")
        if fault := missing_extra_for(stamps):  # they get no stamp, so that they are read once the extra is there
            stamps = {source: stamp for source, stamp in stamps.items() if not missing_extra_for([source])}
            faults.append(fault)
        return stamps, faults

    def update(self, now: Stamps, replace: Replace) -> list[str] | None:
        """Store what has changed, and say which files were unreadable. None while another run is doing that."""
        if self._stored() == now:
            return []
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not (lock := try_lock(self.folder / "lock")):
                return None
            with closing(lock):
                return self._update(self.look()[0], replace)  # the files may have changed during the wait
        except OSError as error:
            raise CrewError(f"The team's knowledge cannot be stored in {self.folder}: {error.strerror}.") from error

    def _update(self, now: Stamps, replace: Replace) -> list[str]:
        stored = self._stored()
        changed = {source for source in stored.keys() | now.keys() if stored.get(source, []) != now.get(source, [])}
        notes, unreadable = [], []
        for source in sorted(changed & now.keys()):
            check_cancelled()
            try:
                notes += [(note, source) for note in split_notes(read_text(self._base / source))]
            except (CommandError, OSError) as error:
                unreadable.append(f"{one_line(source, 200)} ({one_line(str(error), 200)})")
        if changed:
            self._save(stored | dict.fromkeys(changed))  # after a crash, the next run knows what to do again
            replace(notes, changed)
            self._save(now)
        return [f"`knowledge` leaves out what cannot be read: {some_of(unreadable, 5)}"] if unreadable else []

    def _stored(self) -> Stamps:
        with suppress(OSError, ValueError):
            if (self.folder / FILE_NAME).exists():
                return dict(json.loads(self._index.read_bytes()))
        return {}

    def _save(self, stamps: Stamps) -> None:
        draft = self._index.with_suffix(".new")
        draft.write_text(json.dumps(stamps))
        draft.replace(self._index)
