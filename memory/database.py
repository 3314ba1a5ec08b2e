"""Opening a versioned SQLite store."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from crew.protocols.errors import CrewError


def open_store(path: Path, what: str, version: int, schema: str) -> sqlite3.Connection:
    """Open or create a store, in autocommit mode. One that is newer or damaged is refused and left untouched."""
    with explained(path, what):
        if not path.exists():
            _create(path, version, schema)
        db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            (found,) = db.execute("PRAGMA user_version").fetchone()
            if found == 0:
                raise sqlite3.DatabaseError("it has no format version")
            if found > version:
                raise CrewError(f"The {what} at {path} has format {found}; this Crew reads {version}. Upgrade Crew.")
        except BaseException:
            db.close()
            raise
    return db


def _create(path: Path, version: int, schema: str) -> None:
    """It appears whole or not at all, since another process may open or create it at the same moment."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with closing(sqlite3.connect(draft := Path(folder, path.name))) as db:
            db.executescript(f"BEGIN; {schema}; PRAGMA user_version = {version}; COMMIT; PRAGMA journal_mode = WAL")
        with suppress(FileExistsError):
            path.hardlink_to(draft)


@contextmanager
def explained(path: Path, what: str) -> Iterator[None]:
    """Turn SQLite's errors into ones that say what to do."""
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise CrewError(f"Cannot use the {what} at {path}: {error}. Check the free space and permissions.") from error
    except sqlite3.DatabaseError as error:
        raise CrewError(
            f"The {what} at {path} is damaged ({error}) and was left untouched. Restore a copy, or move it away."
        ) from error
