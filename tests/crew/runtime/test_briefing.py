"""What an agent is offered and told in its first request."""

import subprocess

import pytest

from tests.support.model_server import call, together
from tests.support.teams import APPROVE, DONE, FINISH, plan, task, write

TALK = {"send_message", "wait"}


def test_a_lone_agent_is_offered_no_command_that_cannot_work(project, server):
    project.solo([call("send_message", to="human", text="Hello."), DONE])
    assert project.run().status == "done"
    offered = set(server.requests[0].tools)
    assert "ask" in offered and not offered & {*TALK, "remember", "recall"}
    assert server.requests[1].news == "Sent to human."


@pytest.mark.parametrize(("agents", "tasks"), [("coder tester", "a"), ("coder", "ab")])
def test_an_agent_with_company_can_talk(project, server, agents, tasks):
    project.team(agents, plan=[task(id) for id in tasks])
    server.scripts["coder"] = DONE
    assert project.run().status == "done" and TALK.issubset(server.requests[0].tools)


@pytest.mark.parametrize("profile", ["full", "short"])
def test_commands_that_the_user_listed_are_all_offered(project, server, profile):
    project.solo(DONE, agent={"commands": ["wait", "delete_file"]}, model={"profile": profile})
    project.run()
    assert server.requests[0].tools == ["wait", "delete_file", "task_complete", "task_failed"]


def test_the_short_profile_is_far_shorter_and_keeps_the_users_words(project, server):
    for profile in ("full", "short"):
        project.solo(DONE, agent={"instructions": "Use tabs."}, model={"profile": profile})
        project.run(id=profile)
    full, short = server.requests
    assert short.size < full.size * 0.6 and "Use tabs." in short.text


@pytest.mark.parametrize("profile", ["full", "short"])
def test_those_who_plan_change_and_review_are_told_about_the_project(project, server, profile):
    subprocess.run(["git", "init", "-q", "-b", "harbour", project.work], check=True)
    (project.work / "AGENTS.md").write_text("Indent with three spaces.")
    check = 'test -f made || { echo "$PWD/made is off-$((6*7))"; false; }'
    project.team("manager coder critic", model={"profile": profile}, check=check, protect=["vendor/**"])
    server.scripts |= {"manager": [plan(task("a")), FINISH], "coder": [write("made"), DONE], "critic": APPROVE}
    assert project.run().status == "done"
    assert "three spaces" in server.seen("critic")[0].text
    facts = ["three spaces", "branch harbour", "work in: AGENTS.md", "vendor/**", "network is off", "\nmade is off-42"]
    for agent in ("manager", "coder"):
        assert [fact for fact in facts if fact not in server.seen(agent)[0].text] == []


def test_a_brief_shows_the_small_files_that_it_names(project, server):
    (project.work / "src").mkdir()
    files = {"src/a.py": "```\nalpha", "big.py": "large " * 5000, "other.py": "unnamed", "in.txt": "given"}
    for name, text in files.items():
        (project.work / name).write_text(text)
    project.solo(DONE, job={"description": "Compare a.py with big.py and ../teams.json.", "inputs": ["in.txt"]})
    project.run()
    brief = server.requests[0].text
    assert "src/a.py:\n````\n```\nalpha\n````" in brief and "given" in brief
    assert "large" not in brief and "unnamed" not in brief


def test_a_file_that_changed_after_the_brief_showed_it_is_not_overwritten(project, server):
    (file := project.work / "a.py").write_text("old\n")
    project.solo([lambda seen: file.write_text("the user's\n") and write("a.py"), DONE])
    project.run("Mend a.py")
    assert "has changed since" in server.requests[1].news and file.read_text() == "the user's\n"


def test_a_short_brief_ends_with_the_task_and_shows_a_failure_without_its_ruled_lines(project, server):
    check = "echo FAIL: one; echo ==============================; echo two; test -f made"
    project.solo([write("made"), DONE], model={"profile": "short"}, check=check)
    project.run()
    brief = server.requests[0].text
    assert "FAIL: one\ntwo\n" in brief and brief.endswith("# Your task\nJob a.")


@pytest.mark.parametrize(
    ("profile", "commands", "file", "offered"),
    [
        ("short", None, "a.py", {"replace_function"}),
        ("short", None, "a.js", {"edit_file"}),
        ("full", None, "a.py", {"edit_file"}),
        ("short", ["read_file", "edit_file"], "a.py", {"replace_function"}),
        ("short", ["read_file", "write_file"], "a.py", set()),
    ],
)
def test_replace_function_stands_in_for_edit_file(project, server, profile, commands, file, offered):
    (project.work / file).write_text("x = 1\n")
    project.solo(DONE, agent={"commands": commands} if commands else None, model={"profile": profile})
    project.run(f"Fix {file}.")
    assert {"replace_function", "edit_file"}.intersection(server.requests[0].tools) == offered


def test_approval_of_edit_file_covers_replace_function(project, server):
    (file := project.work / "a.py").write_text("def f():\n    return 1\n")
    project.solo([call("replace_function", path="a.py", code="def f():\n    return 2"), DONE], approve=["edit_file"])
    running = project.start()
    project.answer("no")
    assert running.result().status == "done" and "return 1" in file.read_text()


def test_a_task_handed_in_with_no_summary_has_its_agents_last_words(project, server):
    project.solo([together(call("list_files"), text="The sign was wrong."), call("task_complete")])
    assert project.run().tasks[0].summary == "The sign was wrong."
