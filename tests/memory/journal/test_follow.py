from contextlib import closing
from itertools import islice

import pytest

from crew.memory.journal.follow import Follower, follow, follow_blocking
from crew.memory.journal.runs import RunFolder
from crew.memory.locks import try_lock
from crew.protocols import events as ev
from tests.support.journals import FakeRun


@pytest.fixture
def run():
    """Live, with three events."""
    with closing(FakeRun()) as written:
        yield written


def seqs(entries):
    return [seq for seq, _ in entries]


def test_a_follower_reads_each_event_once_and_ends_only_when_it_has_read_them_all(run):
    with closing(Follower(run.folder)) as follower:
        assert seqs(follower.read()) == [1, 2, 3] and not follower.ended
        run.add(ev.PauseSet(True), ev.RunEnded("stopped"))
        run.lock.close()
        assert seqs(follower.read(1)) == [4] and not follower.ended
        assert seqs(follower.read(1)) == [5] and follower.ended
        with closing(try_lock(run.folder.lock_path)):
            run.add(ev.RunResumed())
            assert seqs(follower.read()) == [6] and not follower.ended


def test_a_run_that_is_resumed_during_a_read_has_not_ended(run, monkeypatch):
    answers = iter([False, True])
    monkeypatch.setattr(RunFolder, "live", property(lambda _: next(answers)))
    with closing(Follower(run.folder)) as follower:
        assert seqs(follower.read()) == [1, 2, 3] and not follower.ended


def test_events_written_just_before_the_process_ends_are_not_missed(run):
    entries = follow_blocking(run.folder)
    assert seqs(islice(entries, 3)) == [1, 2, 3]
    run.add(ev.RunEnded("done"))
    run.lock.close()
    assert seqs(entries) == [4]


def test_without_waiting_a_live_run_gives_what_it_has(run):
    assert seqs(follow_blocking(run.folder, wait=False)) == [1, 2, 3]


@pytest.mark.anyio
async def test_batches_are_bounded_and_an_empty_one_means_caught_up(run):
    batches = follow(run.folder, after=1)
    assert seqs(await anext(batches)) == [2, 3]
    assert await anext(batches) == []
    run.add(*[ev.PauseSet(True)] * 600)
    run.lock.close()
    assert [len(batch) async for batch in batches] == [500, 100]


@pytest.mark.anyio
async def test_following_from_beyond_the_end_of_a_finished_run_returns(run):
    run.lock.close()
    assert [batch async for batch in follow(run.folder, after=99)] == []
