from contextlib import closing
from itertools import takewhile

from crew.protocols import events as ev
from tests.support.journals import Written


def test_following_a_run_misses_nothing_that_came_just_before_its_owner_left():
    with closing(Written()) as run:
        entries = run.folder.follow()
        assert [seq for seq, _ in takewhile(bool, entries)] == [1, 2, 3]
        assert next(entries) is None
        run.add(ev.RunEnded("done"))
    assert [(seq, type(event)) for seq, event in entries] == [(4, ev.RunEnded)]
