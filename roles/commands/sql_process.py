"""An agent's SQL, run in an isolated process. The database file is only ever read: a change is made to a copy."""

import csv
import hashlib
import io
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from crew.protocols.errors import CommandError

MAX_ROWS = 200
MAX_SHOWN = 20_000  # characters
_MAX_CELL = 2_000
_HEAP_BYTES = 500_000_000
_PRAGMAS = re.compile(
    r"table_(x?info|list)|index_(x?info|list)|foreign_key(s|_list|_check)|defer_foreign_keys|(integrity|quick)_check"
    r"|(user|schema)_version|application_id|page_(count|size)|freelist_count|encoding|(collation|function)_list"
    r"|data_version|journal_mode|synchronous|busy_timeout|case_sensitive_like|recursive_triggers|optimize"
)
_JOURNAL_MODE = slice(18, 20)  # in the file's header
# A statement ends at a semicolon outside these. SQLite confirms it, since a trigger holds semicolons.
_TOKENS = re.compile(r"'[^']*'|\"[^\"]*\"|`[^`]*`|--[^\n]*|/\*.*?\*/|;", re.DOTALL)


class Answer(Struct):
    text: str
    contents: bytes | None = None  # of the database, if it was changed
    basis: bytes = b""  # the digest of the contents that the change was made to


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def run_sql(path: str, script: str, max_bytes: int) -> Answer:
    file = Path(path)
    try:
        return (file.exists() and _query(file, script)) or _change(file, script, max_bytes)
    except sqlite3.Error as error:
        advice = "" if file.exists() else " The database file does not exist yet."
        if re.search("not authorized|authorization denied", str(error)):
            advice = " ATTACH, VACUUM INTO, extensions and most pragmas are not allowed."
        raise CommandError(f"SQLite: {str(error)[:500]}. Nothing was changed.{advice}") from None
    except MemoryError:
        raise CommandError(
            f"The statement needs more than {_HEAP_BYTES // 1_000_000} MB of memory. Nothing was changed. "
            "Work on fewer rows at a time, or on smaller values."
        ) from None


def _query(file: Path, script: str) -> Answer | None:
    """None if the script writes."""
    with file.open("rb") as opened:
        logs_ahead = opened.read(20)[_JOURNAL_MODE] == b"\2\2"
    # Even a reader leaves two files beside a database in WAL mode, unless it is told that nobody writes.
    options = "mode=ro&immutable=1" if logs_ahead and not Path(f"{file}-wal").exists() else "mode=ro"
    with closing(sqlite3.connect(f"{file.as_uri()}?{options}", uri=True, isolation_level=None)) as db:
        try:
            return Answer(_execute(db, script))
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_READONLY:
                raise
    return None


def _change(file: Path, script: str, max_bytes: int) -> Answer:
    if any(log.exists() and log.stat().st_size for log in (Path(f"{file}-wal"), Path(f"{file}-journal"))):
        raise CommandError("Another program has this database open, or left it unfinished, so it can only be read.")
    if file.exists() and file.stat().st_size > max_bytes:
        raise CommandError(
            f"A database of more than {max_bytes:,} bytes can only be read: undo could not restore it. "
            "Change it with a shell command, or write to another database."
        )
    before = file.read_bytes() if file.exists() else b""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        if before:
            db.deserialize(_in_mode(before, b"\1\1"))  # a database in memory cannot be in WAL mode
        text = _execute(db, script)
        if not db.execute("PRAGMA page_count").fetchone()[0]:
            return Answer(text)
        after = _in_mode(db.serialize(), before[_JOURNAL_MODE] or b"\1\1")
    if len(after) > max_bytes:
        raise CommandError(
            f"The database would have more than {max_bytes:,} bytes. Nothing was changed. "
            "Put the rest in another database, or use a shell command."
        )
    return Answer(text, after, digest(before))


def _in_mode(data: bytes, mode: bytes) -> bytes:
    return data[: _JOURNAL_MODE.start] + mode + data[_JOURNAL_MODE.stop :]


def _execute(db: sqlite3.Connection, script: str) -> str:
    db.executescript(f"PRAGMA temp_store=MEMORY; PRAGMA hard_heap_limit={_HEAP_BYTES}")
    db.text_factory = lambda data: data.decode(errors="replace")
    db.set_authorizer(_authorize)
    tables = []
    for statement in _statements(script):
        if (cursor := db.execute(statement)).description:
            tables.append(_table(cursor))
        cursor.close()
    if db.in_transaction:
        raise CommandError("A transaction must end in the call that begins it. Nothing was changed.")
    changed = [f"Rows changed: {db.total_changes}."] if db.total_changes else []
    return "\n\n".join([*tables, *changed]) or "Done."


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    refused = (
        (action == sqlite3.SQLITE_ATTACH and first != "")  # a plain VACUUM attaches a nameless database
        or (action == sqlite3.SQLITE_PRAGMA and not _PRAGMAS.fullmatch(str(first).lower()))
        or (action == sqlite3.SQLITE_FUNCTION and second in ("load_extension", "fts3_tokenizer"))
    )
    return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK


def _statements(script: str) -> Iterator[str]:
    start = 0
    for token in _TOKENS.finditer(script):
        if token[0] == ";" and sqlite3.complete_statement(script[start : token.end()]):
            yield script[start : token.end()]
            start = token.end()
    yield script[start:]


def _table(cursor: sqlite3.Cursor) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(column[0] for column in cursor.description)
    count = 0
    for count, row in enumerate(cursor, 1):
        if count > MAX_ROWS or text.tell() > MAX_SHOWN:
            return f"{text.getvalue()}[Only the first {count - 1} rows are shown. Aggregate, or use LIMIT and OFFSET.]"
        writer.writerow(map(_cell, row))
    return f"{text.getvalue()}[Rows: {count}.]"


def _cell(value: object) -> str:
    if isinstance(value, bytes):
        return f"[{len(value)} bytes]"
    text = "NULL" if value is None else str(value)
    return text if len(text) <= _MAX_CELL else f"{text[:_MAX_CELL]}[… {len(text)} characters in all]"
