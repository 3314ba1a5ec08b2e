"""The baseline, the git status, and the instructions in subfolders."""

import os
import signal
import subprocess

import pytest

from crew.protocols import events as ev
from crew.runtime.briefing.instructions import project_instructions
from tests.support.model_server import call
from tests.support.teams import DONE, eventually, write
from tests.support.workspace import Bench


def baselines(project):
    return sum(isinstance(event, ev.BaselineStarted) for event in project.events())


def test_the_baseline_is_shown_and_leaves_nothing_behind(project):
    (project.work / "mine").write_text("mine")
    project.solo([write("made"), DONE], check="test -f made || { echo off-$((6*7)); rm mine; touch litter; false; }")
    ran = project.crew("run", "Go.", "--id", "r", "-w", project.work)
    state = project.state()
    assert "running the check before any work" in ran.stdout + ran.stderr
    assert "before any work, the check fails" in ran.stdout + ran.stderr
    assert (state.baseline.passed, state.baseline.output) == (False, "off-42\n[exit code 1]")
    assert state.team_check.passed and list(state.files) == ["made"]
    assert sorted(path.name for path in project.work.iterdir()) == ["made", "mine"]


def test_a_passing_baseline_is_not_the_final_check(project):
    project.solo([write("made"), DONE], check="test ! -f made")
    assert project.run().status == "failed" and project.state().baseline.passed


def test_the_baseline_can_be_switched_off(project):
    project.solo(DONE, check="true", baseline=False)
    assert project.run().status == "done" and not baselines(project)


def test_the_baseline_takes_none_of_the_minutes(project):
    project.solo([write("made"), DONE], check="test -f made || sleep 4")
    assert project.run(minutes=0.06).status == "done"


@pytest.mark.parametrize("has_files", [True, False])
def test_a_check_that_cannot_start_is_said_if_there_is_a_project(project, has_files):
    if has_files:
        (project.work / "app.py").touch()
    project.solo([call("shell", command="echo true > verify; chmod +x verify"), DONE], check="./verify")
    assert project.run().status == "done"
    assert any("cannot be found or started" in alert.text for alert in project.state().alerts) == has_files


def test_a_resumed_run_keeps_its_baseline(project):
    project.solo(DONE, check="true")
    assert project.run(tokens=1).status == "stopped"
    assert project.resume(tokens=100_000).status == "done" and baselines(project) == 1


@pytest.mark.parametrize("ending", ["stop", signal.SIGINT, signal.SIGKILL])
def test_a_baseline_that_is_cut_off_leaves_nothing_and_runs_at_the_resume(project, tmp_path, ending):
    (temporary := tmp_path / "temporary").mkdir()
    project.solo(DONE, check="test -f mine || { touch litter; sleep 600; }")
    process = project.spawn("run", "Go.", "--id", "r", "-w", project.work, env=os.environ | {"TMPDIR": str(temporary)})
    eventually(lambda: any(temporary.glob("*/copy/work/litter")))
    (project.work / "mine").touch()
    project.post(ev.StopAsked()) if ending == "stop" else process.send_signal(ending)
    process.communicate(timeout=30)
    eventually(lambda: not any(temporary.iterdir()))
    assert [path.name for path in project.work.iterdir()] == ["mine"] and project.state().baseline is None
    assert project.resume().status == "done" and project.state().baseline.passed


def test_the_git_status_is_from_before_any_work(project):
    subprocess.run(["git", "init", "-qb", "harbour", project.work], check=True)
    for number in range(40):
        (project.work / f"{number:02}").touch()
    project.solo([write("made"), DONE])
    project.run()
    git = project.state().git
    assert (git.branch, git.uncommitted[-1], git.uncommitted_count) == ("harbour", "29", 40)


@pytest.mark.parametrize("engine", ["local", "dask"])
def test_instructions_in_subfolders_arrive_once_with_the_first_file_below_them(project, server, engine):
    files = {"api/AGENTS.md": "Rivers.", "api/CLAUDE.md": "Lakes.", "api/v1/CLAUDE.md": "Hills.", "api/v1/a": "a"}
    for path, text in (files | {"web/AGENTS.md": "Woods.", "top": "top"}).items():
        (project.work / path).parent.mkdir(parents=True, exist_ok=True)
        (project.work / path).write_text(text)
    reads = [call("read_file", path=path) for path in ("top", "api/v1/a")]
    project.solo([*reads, write("api/v1/b"), call("shell", command="touch web/c"), DONE])
    assert project.run(engine=engine).status == "done"
    words = ("Rivers", "Lakes", "Hills", "Woods")
    heard = [sorted((w for w in words if w in r.news), key=r.news.index) for r in server.seen("coder")[1:]]
    assert heard == [[], ["Rivers", "Hills"], [], ["Woods"]]


def test_instructions_are_bounded_and_never_come_from_outside(tmp_path):
    bench = Bench(tmp_path, {"CLAUDE.md": "x" * 9000})
    (tmp_path / "outside").write_text("private")
    (bench.root / "AGENTS.md").symlink_to(tmp_path / "outside")
    path, text = project_instructions(bench.view())
    assert path == "CLAUDE.md" and len(text) < 8100 and "The rest is in CLAUDE.md" in text
    bench.versions.close()
