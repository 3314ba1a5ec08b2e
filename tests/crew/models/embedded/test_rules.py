"""The model's answers are given here, so that only the rules are under test."""

from dataclasses import replace

import pytest

from crew.models.embedded import rules
from crew.protocols.conversation import Request, Situation
from crew.protocols.events import CommandFinished
from crew.protocols.records import Task
from crew.protocols.threads import TaskState
from crew.roles.catalog import BUILTINS

CODER = ("read_file", "write_file", "shell", "task_complete", "task_failed")
CODE = "```python\nx = 1\n```"


class Talk:
    def __init__(self, job, kind="task", files=(), **facts):
        self.now = Situation(kind, job, existed=lambda path: path in files, **facts)
        self.tools = tuple(BUILTINS[name].tool for name in (CODER if kind == "task" else ("plan", "finish")))

    def step(self, answer="", result="ok", ok=True):
        self.generation = rules.generation(Request("", [], self.tools, 1000, situation=lambda: self.now))
        [call] = self.generation.read(answer).calls
        BUILTINS[call.name].check(call.args)
        self.now.steps.append((call, CommandFinished(call.id, result, ok)))
        return call.name, call.args

    def try_again(self, *wishes):
        self.now = replace(self.now, this_try=len(self.now.steps), wishes=list(wishes))

    @property
    def asked(self):
        return self.generation.request.turns[-1]


@pytest.mark.parametrize(
    ("talk", "path"),
    [
        (Talk("Write `src/app.py`, e.g. with os.path.join(a, b)."), "src/app.py"),
        (Talk("Sum data.csv in total.py.", files=["data.csv"]), "total.py"),
        (Talk("Fix a.py so that b.py runs", files=["a.py", "b.py"]), "a.py"),
        (Talk("Write a.py", outputs=("my notes.md",)), "my notes.md"),
        (Talk("Greet me", check="python ./greet.py"), "greet.py"),
        (Talk("Is version 3.11 on example.com or https://a.dev/b.html?"), None),
    ],
)
def test_the_file_to_work_on(talk, path):
    assert talk.step(CODE)[1].get("path") == path


def test_work_that_comes_back_is_sampled_afresh_with_what_was_said():
    talk = Talk("Write a.py")
    assert talk.step(CODE) == ("write_file", {"path": "a.py", "text": "x = 1\n"})
    assert (talk.asked, talk.generation.temperature) == ("Write a.py", 0)
    assert talk.step(ok=False)[0] == "task_complete"
    talk.try_again("Use tabs.")
    assert talk.step(CODE)[0] == "write_file"
    assert talk.asked == "Write a.py\nUse tabs." and talk.generation.temperature > 0


def test_a_file_is_read_before_it_is_replaced():
    talk = Talk("Mend a.py", files=["a.py"])
    assert talk.step(result="x = 0\n") == ("read_file", {"path": "a.py"})
    talk.step(CODE)
    assert "x = 0" in talk.asked


@pytest.mark.parametrize("files", [["a.py"], []], ids=["read", "write"])
def test_a_refusal_fails_the_task(files):
    talk = Talk("Mend a.py", files=files)
    talk.step(CODE, "a.py is protected.", ok=False)
    assert talk.step() == ("task_failed", {"reason": "a.py is protected."})


def test_a_job_with_no_file_is_answered_in_words():
    assert Talk("Name a river").step("The Nile") == ("task_complete", {"summary": "The Nile"})


@pytest.mark.parametrize("status", ["done", "failed"])
def test_a_manager_hands_on_the_goal_and_reports_what_came_of_it(status):
    talk = Talk("Write a.py", "lead", check="python a.py", writers=["author"])
    task = {"id": "goal", "agent": "author", "description": "Write a.py", "outputs": ["a.py"], "check": "python a.py"}
    assert talk.step() == ("plan", {"tasks": [task]})
    talk.now.tasks.append(TaskState(Task("goal", "author", "Write a.py"), (0,), status, "So it went."))
    assert talk.step(ok=False)[1] == {"summary": f"goal {status}: So it went.", "achieved": status == "done"}
    assert talk.step()[1]["achieved"] is False
