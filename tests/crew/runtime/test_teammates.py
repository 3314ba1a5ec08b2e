"""A task is not failed for, or reviewed on, what a teammate has not finished."""

import pytest

from crew.protocols.events import Answered, StopAsked, Waiting
from tests.support.model_server import call
from tests.support.teams import APPROVE, DONE, eventually, statuses, task, write


def once(condition, reply):
    return lambda request: eventually(condition) and reply


def someone_waits(project):
    return lambda: any(isinstance(event, Waiting) and event.on == "parts" for event in project.events())


@pytest.mark.parametrize("check", ["sh b.sh", "sh b.sh 2>/dev/null"])
def test_a_check_that_a_teammates_draft_fails_runs_again_when_the_teammate_is_done(project, server, check):
    project.team("coder", plan=[task("a", check=check), task("b")])
    server.scripts = {
        "coder/a": [once((project.work / "b.sh").exists, DONE), DONE],
        "coder/b": [write("b.sh", "if true; then\n"), once(someone_waits(project), write("b.sh", "true\n")), DONE],
    }
    assert statuses(project.run()) == {"a": "done", "b": "done"}
    assert len(server.seen("coder/a")) == (2 if "null" in check else 1)


def test_tasks_that_suspect_each_other_both_come_to_an_end(project, server):
    check = "echo a.txt b.txt; false"
    project.team("coder", plan=[task("a", check=check), task("b", check=check)])
    server.scripts = {
        f"coder/{me}": [write(f"{me}.txt"), once((project.work / f"{other}.txt").exists, DONE), DONE, DONE]
        for me, other in ("ab", "ba")
    }
    assert statuses(project.run()) == {"a": "failed", "b": "failed"}


@pytest.mark.parametrize("outputs", [[], ["b.txt"]])
def test_the_critic_sees_no_draft_from_an_overlapping_command(project, server, outputs):
    project.team("coder critic", plan=[task("a"), task("b", outputs=outputs)])
    lingering = call("shell", command="echo $((6*7))1 > a.txt; until test -s b.txt; do sleep 0.05; done")
    draft = once((project.work / "a.txt").exists, call("shell", command="echo draft$((6*8)) > b.txt"))
    a_goes_on = (lambda: server.seen("critic/a")) if outputs else someone_waits(project)
    final = once(a_goes_on, call("shell", command="echo final > b.txt"))
    server.scripts = {"coder/a": [lingering, DONE], "coder/b": [draft, final, DONE], "critic": APPROVE}
    assert project.run().status == "done"
    shown = server.seen("critic/a")[0].text
    assert "+421" in shown and "draft48" not in shown


def test_the_wait_for_a_teammate_goes_on_after_a_resume(project, server):
    project.team("coder", plan=[task("a", check="sh b.sh"), task("b")])
    server.scripts = {
        "coder/a": [once((project.work / "b.sh").exists, DONE)],
        "coder/b": [write("b.sh", "if\n"), call("ask", to="human", question="Go on?"), write("b.sh", "true\n"), DONE],
    }
    running = project.start()
    eventually(lambda: server.seen("coder/a") and someone_waits(project)() and project.state().questions)
    project.post(StopAsked())
    assert running.result().status == "stopped"
    project.post(Answered("w1", "Yes."))
    project.resume()
    assert project.state().status == "done" and len(server.seen("coder/a")) == 1
