"""Runs in nested folders do not undo each other."""

from contextlib import ExitStack, closing

import pytest

from crew.launch.dead_runs import mark_live
from crew.launch.locks import lock_workspace
from crew.launch.recovery import recovered_state
from crew.memory.journal.runs import find_run
from crew.memory.journal.store import row
from crew.memory.versions import Versions
from crew.protocols import events as ev
from crew.protocols.errors import CrewError
from tests.support.model_server import call
from tests.support.teams import DONE, write


@pytest.mark.parametrize(("live", "new"), [("a", "a/b/c"), ("a/b/c", "a"), ("a/crew-work/r", "a/crew-work/r/b")])
def test_a_folder_above_or_below_a_live_run_is_refused_until_it_ends(project, live, new):
    with ExitStack() as locks:
        lock_workspace(project.work / live, locks)
        with pytest.raises(CrewError, match="Another run is live"), ExitStack() as second:
            lock_workspace(project.work / new, second)
    with ExitStack() as locks:
        lock_workspace(project.work / new, locks)


def test_siblings_default_workspaces_and_private_copies_work_side_by_side(project):
    with ExitStack() as locks:
        for folder in ("a/crew-work/r1", "a", "a/crew-work/r2", "b"):
            lock_workspace(project.work / folder, locks)
        lock_workspace(project.work / "a/copy", locks, private=True)
    assert (project.work / "a/crew-work/r2").is_dir()


def test_a_run_that_died_in_a_command_does_not_claim_a_later_runs_work(project):
    project.solo([call("shell", command="touch old.txt"), DONE])
    project.run()
    dead = find_run("r")
    with closing(Versions(dead.path)) as versions, closing(dead.journal()) as journal:  # as a crash leaves them
        journal.append([row(ev.RunResumed())])
        versions.note("running", {"c1": b""})
        versions.commit()
    mark_live(dead, project.work, ExitStack())
    project.work /= "inner"
    project.solo([write("new.txt"), DONE])
    project.run(id="later")
    with recovered_state(dead, alone=True) as state:
        assert list(state.files) == ["old.txt"] and "run later then worked" in "".join(state.warnings)
