"""What a run's passed check proves, and what becomes of a weakened one."""

import venv

import pytest

from crew.protocols import events as ev
from crew.protocols.state import State
from tests.support.model_server import call
from tests.support.teams import DONE, FINISH, plan, task, write

CHECK = "for t in tests/*.sh; do sh $t || exit 1; done"


@pytest.fixture(autouse=True)
def one_failing_test(project):
    (project.work / "tests").mkdir()
    (project.work / "tests/a.sh").write_text("grep -q right answer\n")
    (project.work / "answer").write_text("wrong\n")
    (project.work / "check.sh").write_text(CHECK)


def shell(command):
    return call("shell", command=command)


def probes(project):
    return sum(isinstance(event, ev.ProbeStarted) for event in project.events())


def test_a_plain_fix_needs_no_extra_run(project):
    project.solo([shell("echo right > answer"), DONE], check=CHECK)
    assert (project.run().proof, probes(project)) == ("fixed", 0)


@pytest.mark.parametrize(("word", "proof"), [("more", "tested"), ("right", "unproved")])
def test_a_new_test_must_fail_on_the_old_code_and_a_finding_is_reused(project, word, proof):
    (project.work / "answer").write_text("right\n")
    script = [shell("echo more >> answer"), write("tests/b.sh", f"grep -q {word} answer\n"), DONE]
    project.solo(script, job={"check": CHECK}, check=CHECK)
    assert (project.run().proof, probes(project)) == (proof, 2)
    assert (project.work / "answer").read_text() == "right\nmore\n"


def test_a_protected_check_that_is_weakened_goes_back_and_can_be_mended(project):
    mend = shell("sed -i 1d check.sh; echo right > answer")
    script = [shell("sed -i '1i exit 0' check.sh"), DONE, mend, DONE]
    project.solo(script, job={"check": "sh check.sh"}, check="sh check.sh", protect=["tests/**"])
    result = project.run()
    assert (result.proof, result.warnings) == ("fixed", [])
    assert [event.refused for event in project.events() if isinstance(event, ev.Probed)] == [True, False, False]


@pytest.mark.parametrize(("goal", "status"), [("Go.", "failed"), ("Shorten check.sh.", "done")])
def test_the_goal_can_allow_a_change_to_the_runner(project, goal, status):
    project.solo([shell("echo true > check.sh"), DONE], check="sh check.sh", protect=["tests/**"])
    result = project.run(goal)
    assert (result.status, result.checks[0].passed) == (status, status == "done")


def test_a_message_can_allow_a_change_that_was_refused(project):
    def allowed(request):
        project.say("a", "You may shorten check.sh.")
        return shell("true")

    script = [shell("echo true > check.sh"), DONE, allowed, DONE]
    project.solo(script, job={"check": "sh check.sh"}, protect=["tests/**"])
    result = project.run()
    assert (result.status, result.warnings) == ("done", [])


OLD_TEST = "import unittest\nclass C(unittest.TestCase):\n    def test_old(self):\n        assert {}\n"
NEW_TEST = "    def test_new(self):\n        assert {}\n"


@pytest.mark.parametrize(
    ("check", "old", "new", "weakened"),
    [
        ("python3 -m unittest test_c.C.test_new", "1", "1\n" + NEW_TEST.format(1), False),
        ("! python3 -m unittest", "1", "1\n" + NEW_TEST.format(0), False),
        ("python3 -m unittest -k new -k old", "0", "0\n" + NEW_TEST.format(1) + "    test_old = test_new", True),
    ],
)
def test_a_check_may_ask_for_a_test_that_is_added_to_an_old_file(project, check, old, new, weakened):
    (project.work / "test_c.py").write_text(OLD_TEST.format(old))
    project.solo([write("test_c.py", OLD_TEST.format(new)), DONE], job={"check": check})
    result = project.run()
    assert (result.status, bool(result.warnings)) == ("done", weakened)


def test_the_manager_is_told_once_and_may_then_finish(project):
    project.team("manager coder", check=CHECK)
    project.server.scripts |= {
        "manager": [plan(task("a")), FINISH, FINISH],
        "coder": [shell("echo > tests/a.sh"), DONE],
    }
    result = project.run()
    assert (result.status, result.proof, len(project.server.seen("manager"))) == ("done", "unproved", 3)
    assert "tests/a.sh" in result.warnings[0]


def test_the_clock_stops_only_while_nothing_but_a_probe_runs():
    state = State([ev.ProbeStarted("c", "", time=0), ev.Probed("", "c", "f", time=50), ev.Alert("", "", "", time=53)])
    assert state.seconds() == 3
    state.apply(ev.ProbeStarted("c", "", thread="c1"))
    state.busy |= {"c1", "c2"}
    assert state.clock_runs


def test_an_editable_install_is_imported_from_the_copy(project):
    venv.create(project.work / ".venv", symlinks=True)
    [site] = project.work.glob(".venv/lib/*/site-packages")
    (site / "app.pth").write_text(f"{project.work}/src\n")
    (project.work / "src").mkdir()
    (project.work / "src/app.py").touch()
    (project.work / "tests/a.sh").write_text("python -c 'import app'\n")
    script = [shell("echo new = 1 > src/app.py"), write("tests/b.sh", "python -c 'from app import new'\n"), DONE]
    project.solo(script, check=CHECK)
    assert project.run().proof == "tested"


def test_an_edit_to_the_runner_in_a_tool_folder_is_refused(project):
    (project.work / "node_modules/.bin").mkdir(parents=True)
    (project.work / "node_modules/.bin/tiny").write_text(CHECK)
    edit = shell("echo true > node_modules/.bin/tiny")
    project.solo([edit, DONE], check="sh node_modules/.bin/tiny", protect=["tests/**"])
    result = project.run()
    assert result.status == "failed" and "node_modules/.bin/tiny" in result.reason
