"""Where private copies are kept, what Crew remembers about each, and when they are removed."""

import os
import shutil
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
import platformdirs

from crew.launch.locks import hold
from crew.memory.home import crew_home
from crew.memory.journal.runs import RunFolder
from crew.memory.versions import Content
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from crew.workspace.tree import Tree

KEPT_DAYS = 7


class Record(msgspec.Struct):
    """It lies beside the copy, where no command can write."""

    run: str  # the run's folder
    repository: str  # the top of the checkout
    top: str  # and of the copy
    base: str  # the commit that was copied
    branch: str = ""  # the one that Crew has made
    commits: list[str] = []  # those that it has put there, oldest first

    @property
    def index(self) -> Path:
        """Git's index of the fresh copy, which tells the changed files without reading the others."""
        return Path(self.top).parents[1] / "index"

    def save(self) -> None:
        place = Tree(self.index.parent)
        place.write("record.json", Content(msgspec.json.encode(self), 0o600))
        place.sync(["record.json"])


def load_record(place: Path) -> Record:
    return msgspec.json.decode((place / "record.json").read_bytes(), type=Record)


def place_of(run: RunFolder) -> Path:
    """The folder for a run's copy. It is beside Crew's home, since commands cannot read that."""
    home = crew_home()
    beside = home.with_name(f"{home.name}-copies")
    if beside.is_dir() or os.access(home.parent, os.W_OK):
        return beside / run.id
    return platformdirs.user_cache_path("crew-copies").resolve() / home.relative_to(home.anchor) / run.id


def remove(place: Path) -> None:
    for folder, names, _ in os.walk(place):  # some tools, such as Go, leave folders that cannot be written
        for path in (Path(folder, name) for name in names):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(place, ignore_errors=True)


def remove_old(copies: Path) -> None:
    """Remove the copies of deleted runs, and of those whose work has been on a branch for `KEPT_DAYS`."""
    for place in copies.iterdir():
        with suppress(OSError, CrewError, msgspec.DecodeError), ExitStack() as locks:
            run = RunFolder(Path(load_record(place).run))
            if not run.path.exists() or (_is_old(run) and hold(run.lock_path, locks) and is_committed(run)):
                remove(place)


def _is_old(run: RunFolder) -> bool:
    return time.time() - run.touched > KEPT_DAYS * 86400


def is_committed(run: RunFolder) -> bool:
    """Whether the run's work was put on its branch after it last ran."""
    with closing(run.journal()) as journal:
        events = [event for _, event in journal.read(only=[ev.RunResumed, ev.Branched])]
    return bool(events) and isinstance(events[-1], ev.Branched)
