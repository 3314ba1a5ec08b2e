"""What is true when a run ends: its tasks still hold, and its workspace is still there."""

import shutil

import pytest

from crew.cli.summary import summarise
from crew.protocols import events as ev
from crew.runtime import final_verification
from tests.support.model_server import call
from tests.support.teams import DONE, FINISH, plan, task, write

CHECK = "grep -q right report.md"


def checks_run(project):
    return [event.command for event in project.events() if isinstance(event, ev.Checked)]


def test_a_check_that_a_later_task_broke_is_told_under_a_manager_and_can_be_mended(project, server):
    project.team("manager coder")
    server.scripts = {
        "manager": [plan(task("a", check=CHECK), task("b", after=["a"])), FINISH, plan(task("c")), FINISH],
        "coder/a": [write("report.md", "right\n"), DONE],
        "coder/b": [write("report.md", "wrong\n"), DONE],
        "coder/c": [write("report.md", "right again\n"), DONE],
    }
    result = project.run()
    assert (result.status, [check.passed for check in result.checks]) == ("done", [False])
    assert CHECK in result.warnings[0] and [alert.task for alert in project.state().alerts] == ["a"]
    assert "! a (coder) done, but spoiled" in summarise(project.state())
    project.say("manager", "Mend it.")
    result = project.resume()
    assert (result.warnings, [check.passed for check in result.checks]) == ([], [True])


@pytest.mark.parametrize(
    ("damage", "fault"), [(call("delete_file", path="a.json"), "does not exist"), (write("a.json", "[]"), "schema")]
)
def test_an_output_that_a_later_task_spoiled_is_a_warning(project, server, damage, fault):
    project.team("coder", plan=[task("a", outputs=["a.json"], schema={"type": "object"}), task("b", after=["a"])])
    server.scripts = {"coder/a": [write("a.json", "{}"), DONE], "coder/b": [damage, DONE]}
    [warning] = project.run().warnings
    assert "a.json" in warning and fault in warning


def test_each_command_runs_again_once_and_unrelated_ones_only_up_to_the_bound(project, server, monkeypatch):
    monkeypatch.setattr(final_verification, "MAX_UNRELATED", 1)
    checks = {"a": "true 1", "b": "true 1", "c": "true 2", "d": "test -e d.txt", "e": "true 3"}
    tasks = [task(id, check=check, after=list(checks)[:n]) for n, (id, check) in enumerate(checks.items())]
    project.team("coder", plan=tasks)
    server.scripts = {"coder": [DONE], "coder/d": [write("d.txt"), DONE], "coder/e": [write("d.txt", "new\n"), DONE]}
    assert project.run().warnings == []
    assert checks_run(project) == [*checks.values(), "true 1", "test -e d.txt"]
    assert "1 task check(s) were not run again" in project.state().alerts[-1].text


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_workspace_that_has_gone_stops_the_run_until_it_is_back(project, fate):
    def take_away(request):
        if not (aside := project.folder / "aside").exists():
            shutil.copytree(project.work, aside)
            shutil.rmtree(project.work)
            if fate == "replaced":
                project.work.mkdir()
        return write("b.txt")

    project.solo([write("a.txt"), take_away, DONE])
    result = project.run()
    assert result.status == "stopped" and f"{project.work} is gone" in result.reason
    assert project.work.exists() == (fate == "replaced") and not (project.work / "b.txt").exists()
    (project.folder / "aside").replace(project.work)
    assert [file.path for file in project.resume().files] == ["a.txt", "b.txt"]
