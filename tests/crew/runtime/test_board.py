"""Tasks hear of the tasks beside them, and an unclear ending is asked about."""

import pytest

from tests.support.model_server import Say, call
from tests.support.teams import DONE, eventually, task, write


def test_a_task_hears_once_of_each_file_and_decision_at_the_end_of_its_conversation(project, server):
    project.team("coder", plan=[task("a"), task("b"), task("c", after=["a", "b"])])
    look = call("list_files", path=".")
    server.scripts = {
        "coder/a": [
            lambda _: eventually(lambda: server.seen("coder/b")) and call("note_decision", text="It is parse(text)."),
            write("parser.py"),
            lambda _: eventually(lambda: len(server.seen("coder/b")) == 3) and DONE,
        ],
        "coder/b": [lambda _: eventually(lambda: len(server.seen("coder/a")) == 3) and look, look, DONE],
        "coder/c": [DONE],
    }
    assert project.run().status == "done"
    first, second, third = server.seen("coder/b")
    assert "Job a." in first.text and "Job c." in first.text
    assert "it changes parser.py" in second.news and "a: It is parse(text)." in second.news
    assert "[Crew]" not in third.news and third.messages[: len(second.messages)] == second.messages
    assert "It is parse(text)." in server.seen("coder/c")[0].text


def test_a_lone_task_hears_nothing_and_is_offered_no_decisions(project, server):
    project.solo([DONE])
    project.run()
    assert "[Crew]" not in server.requests[0].text and "note_decision" not in server.requests[0].tools


@pytest.mark.parametrize(
    ("check", "script", "requests", "status"),
    [
        ("true", [Say("I could not."), call("task_failed", reason="No way.")], 2, "failed"),
        ("true", [Say("It is there already."), Say("Really.")], 2, "done"),
        ("true", [write("a.txt"), call("delete_file", path="a.txt"), Say("No luck."), DONE], 4, "done"),
        ("true", [write("a.txt"), Say("Written.")], 2, "done"),
        ("", [Say("The answer is 4.")], 1, "done"),
    ],
)
def test_prose_is_asked_about_once_if_nothing_shows_that_it_is_done(project, server, check, script, requests, status):
    project.solo(script, check=check)
    assert (project.run().status, len(server.requests)) == (status, requests)
