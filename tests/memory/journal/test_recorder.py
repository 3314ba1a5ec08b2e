import sqlite3
import threading
from contextlib import closing

import anyio
import pytest

from crew.memory import database
from crew.memory.journal import recorder
from crew.memory.journal.store import Journal
from crew.protocols.events import CommandStarted, Replied
from crew.protocols.secrets import Secrets


@pytest.mark.anyio
@pytest.mark.parametrize(("seconds", "expected"), [(3600, [True, False, True, False]), (0, [True] * 4)])
async def test_each_event_is_committed_and_an_effect_waits_for_a_sync(tmp_path, monkeypatch, seconds, expected):
    synced, append = [], Journal.append

    def watched(journal, *arguments, **options):
        append(journal, *arguments, **options)
        synced.append(journal._db.execute("PRAGMA synchronous").fetchone() == (2,))

    monkeypatch.setattr(Journal, "append", watched)
    monkeypatch.setattr(recorder, "_SYNC_SECONDS", seconds)
    path = tmp_path / "journal.db"
    with closing(recorder.Recorder(path, Secrets([]), lambda _: None)) as writer, closing(Journal(path)) as other:
        async with writer.writing():
            for seq, event in enumerate([Replied(), Replied(), CommandStarted(), Replied()], 1):
                writer.note(event)
                await writer.flush()
                assert other.at(seq) == event
    assert synced == expected


@pytest.mark.anyio
async def test_the_event_loop_goes_on_while_a_commit_waits_for_a_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_SYNC_SECONDS", 3600)
    path = tmp_path / "journal.db"
    with closing(recorder.Recorder(path, Secrets([]), lambda _: None)) as writer, closing(Journal(path)) as other:
        async with writer.writing():
            writer.note(Replied("first"))
            await writer.flush()
            with closing(sqlite3.connect(path)) as rival:
                rival.execute("BEGIN IMMEDIATE")
                writer.note(Replied("second"))
                with anyio.move_on_after(0.05) as waiting:
                    await writer.flush()
                assert waiting.cancelled_caught and other.last_seq() == 1
            await writer.flush()
        assert [event.text for _, event in other.read()] == ["first", "second"]


@pytest.mark.anyio
async def test_a_checkpoint_is_made_off_the_event_loop(tmp_path, monkeypatch):
    threads, checkpoint = [], database._Connection._checkpoint

    def watched(connection):
        threads.append(threading.current_thread())
        checkpoint(connection)

    monkeypatch.setattr(database._Connection, "_checkpoint", watched)
    monkeypatch.setattr(recorder, "_SYNC_SECONDS", 3600)
    with closing(recorder.Recorder(tmp_path / "journal.db", Secrets([]), lambda _: None)) as writer:
        async with writer.writing():
            for _ in range(3):
                writer.note(Replied("a" * (database.LOG_BYTES // 2)))
                await writer.flush()
    assert threads and threading.current_thread() not in threads
