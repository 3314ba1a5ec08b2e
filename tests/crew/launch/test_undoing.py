"""Undoing some files of a run, or one task."""

import pytest

from crew.launch.undoing import undo_run
from crew.memory.journal.runs import find_run
from crew.protocols.errors import CrewError
from crew.protocols.result import result_of
from tests.support.model_server import call
from tests.support.teams import DONE, task, write


@pytest.fixture
def run(project, server):
    (project.work / "both").write_text("1\n2\n3\n4\n5\n")
    project.team("coder", plan=[task("a"), task("b", after=["a"])])
    for id, line in (("a", "1"), ("b", "5")):
        edit = call("edit_file", path="both", old=line, new=id)
        server.scripts[f"coder/{id}"] = [edit, write(f"{id}/new", id), DONE]
    assert project.run().status == "done"
    return find_run("r")


def shown(run):
    result = result_of(run.state())
    return [file.path for file in result.files], result.undone


def test_a_task_is_taken_out_of_a_shared_file_and_the_last_one_leaves_the_run_undone(project, run):
    undone, _ = undo_run(run, task="a")
    assert (project.work / "both").read_text() == "1\n2\n3\n4\nb\n" and not (project.work / "a").exists()
    assert (undone.kept_in / "a/new").read_text() == "a" and shown(run) == (["b/new", "both"], False)
    assert not undo_run(run, task="a")[0].restored
    undo_run(run, task="b")
    assert (project.work / "both").read_text() == "1\n2\n3\n4\n5\n" and shown(run) == ([], True)


def test_paths_are_undone_and_later_the_rest(project, run):
    undo_run(run, ["b/", str(project.work / "a/new")])
    assert shown(run) == (["both"], False)
    assert undo_run(run)[0].restored == ["both"] and shown(run) == (["both"], True)
    assert undo_run(run, task="a")[0].left == [] and shown(run) == (["both"], True)


def test_a_file_that_was_changed_since_is_left(project, run):
    (project.work / "both").write_text("mine")
    assert undo_run(run, ["both"], "a")[0].left == ["both"]
    assert (project.work / "both").read_text() == "mine" and shown(run) == (["a/new", "b/new", "both"], False)


def test_an_unknown_task_or_path_changes_nothing(project, run):
    before = run.last_seq()
    for paths, id in [(["a", "ghost"], None), ([""], None), ([".."], None), ([], "ghost"), ([], "")]:
        with pytest.raises(CrewError):
            undo_run(run, paths, id)
    assert run.last_seq() == before and (project.work / "a/new").exists()


def test_a_partial_undo_warns_that_the_checks_are_out_of_date_until_all_is_undone(project):
    project.solo([write("a"), write("b"), DONE], check="test -f a")
    assert project.run().proof == "fixed"
    [warning] = result_of(undo_run(find_run("r"), ["a"])[1]).warnings
    assert "may no longer pass" in warning
    assert result_of(undo_run(find_run("r"))[1]).warnings == []
