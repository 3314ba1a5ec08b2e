"""What a run stores about git, so that it holds across a crash and can be undone."""

from msgspec import Struct, msgpack

from crew.memory.versions import Versions
from crew.workspace.history.snapshot import Snapshot


class Change(Struct):
    """The net effect of the run's commands on one of a repository's values."""

    before: str | None
    after: str | None
    modified: int = 0  # the time of the file before, in ns
    shared: bool = False  # the user changed it between two of the run's changes
    text: str = ""  # the warning


class Changes(Struct):
    """Those of one repository."""

    values: dict[str, Change] = {}
    stashes: list[str] = []  # every entry that was seen, oldest first
    checked_out: tuple[str, str] = ("", "")  # after the last change


class Record(Struct):
    """All that is known of one `.git`."""

    snapshot: Snapshot
    changes: dict[str, Changes] = {}  # by repository
    warnings: dict[str, str] = {}  # by key; an empty one was taken back


def load_records(versions: Versions) -> dict[str, Record]:
    return {place: msgpack.decode(data, type=Record) for place, data in versions.facts("history").items()}


def save_record(versions: Versions, place: str, record: Record) -> None:
    versions.note("history", {place: msgpack.encode(record)})
    versions.commit()
