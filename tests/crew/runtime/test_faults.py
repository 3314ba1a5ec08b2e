"""A bug in Crew stops a run resumably, and a bug in an observer does not stop it."""

import anyio
import pytest

from crew.launch import launcher
from crew.memory.journal.runs import find_run
from crew.protocols import events as ev
from crew.teamfile.load import load_setup
from tests.support.model_server import call
from tests.support.teams import APPROVE, DONE, FINISH, plan, task, write

KEY = "sk-0123456789abcdef"
REQUESTS = 8  # of a run of `team` that nothing disturbs


def bug(*args, **options):
    raise RuntimeError(f"planted {KEY}")


@pytest.fixture
def team(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    project.team("manager coder critic")
    server.scripts = {
        "manager": [plan(task("a", outputs=["a"])), FINISH],
        "coder": [
            write("a"),
            call("list_files"),
            call("shell", command="echo once >> log"),
            call("read_file", path="a"),
            DONE,
        ],
        "critic": APPROVE,
    }
    return project


@pytest.mark.parametrize(
    "broken",
    [
        "crew.roles.commands.reading._listing",
        "crew.roles.commands.reading._page",
        "crew.roles.commands.planning._resolve",
        "crew.runtime.briefing.Briefer.lead",
        "crew.runtime.briefing.Briefer.task",
        "crew.runtime.briefing.Briefer.review",
        "crew.runtime.briefing.Requests.next",
        "crew.roles.supervision.loop_guard.LoopGuard.see",
        "crew.runtime.scheduler.Scheduler.observe",
        "crew.roles.supervision.reflector.Schedule.observe",
        "crew.runtime.coordinator._managers_verdict",
    ],
)
def test_a_fault_stops_the_run_and_a_resume_finishes_it_without_paying_twice(team, server, monkeypatch, broken):
    with monkeypatch.context() as planted:
        planted.setattr(broken, bug)
        stopped = team.run()
    report = find_run("r").path / "fault.txt"
    assert stopped.status == team.state().status == "stopped"
    assert "RuntimeError: planted" in stopped.reason and str(report) in stopped.reason
    assert "in bug" in report.read_text() and KEY not in report.read_text() + stopped.reason

    assert team.resume().status == "done"
    assert len(server.requests) == REQUESTS and (team.work / "log").read_text() == "once\n"
    assert team.state().accounts.total.usd == pytest.approx(server.usd)


@pytest.mark.parametrize("fails_on", [ev.RunStarted, ev.Replied, ev.TaskEnded, ev.RunEnded])
def test_an_observer_that_raises_is_dropped_and_the_others_see_every_event_in_order(team, server, fails_on):
    failures, seen = [], []

    def faulty(event, state):
        if failures or isinstance(event, fails_on):
            failures.append(event)
            bug()

    launch = launcher.start(load_setup(team.file, None), "The goal.", team.work, "r", print)
    assert anyio.run(launch.go, [faulty, lambda event, state: seen.append(event)]).status == "done"
    assert len(failures) == 1 and len(server.requests) == REQUESTS
    assert seen == team.events()
    (notice,) = [alert.text for alert in team.state().alerts if "without an observer" in alert.text]
    assert "planted" in notice and KEY not in notice
