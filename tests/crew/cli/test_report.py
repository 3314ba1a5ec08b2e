import pytest

from crew.cli.changes import undo
from crew.cli.report import markdown
from crew.cli.summary import summarise
from crew.memory.journal import controls
from crew.memory.journal.runs import find_run
from crew.protocols.result import result_of
from crew.protocols.text import approves
from tests.support.model_server import call
from tests.support.teams import DONE, FINISH, eventually, plan, task, write


def test_the_report_and_the_result_show_the_proof_and_an_undo(project):
    project.solo([write("a.txt"), call("task_complete", summary="`x` <img src=x>\n# @everyone")])
    result = project.run(goal="```\n# Mend it", check="test -f a.txt # `x` <b> @all")
    assert (result.proof, [(check.before, check.passed) for check in result.checks]) == ("fixed", [(False, True)])
    text = markdown(project.state())
    assert "````\n```\n# Mend it\n````" in text and "```\n`x` <img src=x>\n# @everyone\n```" in text
    assert "`` test -f a.txt # `x` <b> @all ``" in text and text.count("@everyone") == 1
    assert "failed before the work, passed" in text
    undo("r")
    state = project.state()
    assert result_of(state).undone and "undone" in markdown(state)
    assert "undone" in summarise(state) and "crew undo" not in summarise(state)


def test_a_plan_waits_as_a_plan_and_ok_approves_it(project, server):
    project.team("manager coder", approve=["plan"])
    server.scripts = {"manager": [plan(task("a", check="true\n: 2. b")), FINISH], "coder": DONE}
    running = project.start()
    eventually(lambda: server.seen("manager"))
    [waiting] = eventually(lambda: result_of(project.state()).waiting)
    assert controls.answer(find_run("r"), waiting.id, " OK. ") is True
    assert waiting.text == "A plan of 1 task:\n1. a (coder): Job a.\n   check: true\n   | : 2. b"
    assert [task.status for task in running.result().tasks] == ["done"]


@pytest.mark.parametrize("answer", ["no", "ok, but not that file", "yes?", "do not approve"])
def test_anything_but_a_word_of_approval_refuses(answer):
    assert not approves(answer)
