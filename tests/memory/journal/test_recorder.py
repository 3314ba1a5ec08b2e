from contextlib import closing

import pytest

from crew.memory.journal import recorder
from crew.memory.journal.store import Journal
from crew.protocols.events import CommandStarted, Replied
from crew.protocols.secrets import Secrets


@pytest.mark.anyio
@pytest.mark.parametrize(("seconds", "expected"), [(3600, [True, False, True, False]), (0, [True] * 4)])
async def test_each_event_is_committed_and_an_effect_waits_for_a_sync(tmp_path, monkeypatch, seconds, expected):
    synced, append = [], Journal.append

    def watched(journal, *arguments):
        append(journal, *arguments)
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
