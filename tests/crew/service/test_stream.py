from contextlib import aclosing, closing

import pytest

from crew.memory.journal.runs import new_run
from crew.memory.locks import try_lock
from crew.service import stream


@pytest.mark.anyio
async def test_a_quiet_stream_is_kept_alive_and_a_damaged_one_says_so(monkeypatch):
    monkeypatch.setattr(stream, "KEEP_ALIVE_SECONDS", 0)
    folder = new_run("r")
    with closing(try_lock(folder.lock_path)), closing(folder.journal()) as journal:
        async with aclosing(stream.event_stream(folder, 0)) as frames:
            assert await anext(frames) == ": keep-alive\n\n"
            journal.append([("nonsense", b"{")])
            [last] = [frame async for frame in frames]
    assert last.startswith("event: error\n") and "damaged" in last
