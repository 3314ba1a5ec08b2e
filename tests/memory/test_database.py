import sqlite3
from contextlib import closing

import pytest

from crew.memory.database import LOG_BYTES, Schema

SCHEMA = Schema("store", "CREATE TABLE things (data BLOB)")
ADD = "INSERT INTO things VALUES (zeroblob(?))"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store" / "things.db"


def test_new_stores_are_empty_and_leave_nothing_beside_them(path):
    for each in (path, path.with_name("other.db")):
        with SCHEMA.opened(each) as db:
            assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
            assert db.execute(ADD, [1]).lastrowid == 1
    assert sorted(each.name for each in path.parent.iterdir()) == ["other.db", "things.db"]


def test_nobody_can_write_during_a_checkpoint(path, monkeypatch):
    connect, refusals = sqlite3.connect, []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with pytest.raises(sqlite3.OperationalError) as refusal:
                rival.execute(ADD, [1])
            refusals.append(refusal.value.sqlite_errorname)

    def watched(*arguments, **options):
        (connection := connect(*arguments, **options)).set_trace_callback(try_to_write)
        return connection

    with SCHEMA.opened(path) as db, closing(connect(path, timeout=0, isolation_level=None)) as rival:
        monkeypatch.setattr(sqlite3, "connect", watched)
        db.execute(ADD, [2 * LOG_BYTES])
        assert path.stat().st_size < LOG_BYTES  # SQLite would have checkpointed by itself here, with no lock
        db.execute(ADD, [1])
        assert path.stat().st_size > LOG_BYTES and refusals == ["SQLITE_BUSY"]


def test_no_checkpoint_begins_while_another_connection_writes(path):
    with SCHEMA.opened(path) as db, closing(sqlite3.connect(path)) as other:
        db.execute(ADD, [2 * LOG_BYTES])
        other.execute("BEGIN IMMEDIATE")
        db.execute("PRAGMA busy_timeout = 0")
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            db.execute(ADD, [1])
        assert path.stat().st_size < LOG_BYTES


def test_the_log_stays_small_when_brief_connections_write_beside_an_open_one(path):
    with SCHEMA.opened(path) as reader:
        for _ in range(20):
            with SCHEMA.opened(path) as db:
                db.execute(ADD, [LOG_BYTES // 4])
            assert path.with_name("things.db-wal").stat().st_size < 1.5 * LOG_BYTES
        assert reader.execute("SELECT count(*) FROM things").fetchone() == (20,)
        assert reader.execute("PRAGMA integrity_check").fetchone() == ("ok",)
