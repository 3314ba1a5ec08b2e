import json

import pytest

from crew.learning.feedback import teach
from crew.memory.journal.runs import find_run
from crew.protocols.errors import CrewError
from crew.runtime.stores import lessons_of
from crew.teamfile.load import load_setup
from tests.support.model_server import Gate, Say, call
from tests.support.teams import APPROVE, DONE, FINISH, plan, task, write


def rows(crew, format):
    return [json.loads(line) for line in crew("export", "--format", format).stdout.splitlines()]


def test_lessons_reach_their_agents_in_every_kind_of_conversation(project, server, crew):
    project.team("manager coder tester critic")
    server.scripts |= {
        "manager": [plan(task("a")), FINISH] * 2,
        "coder": [call("ask", to="tester", question="Ready?"), DONE] * 2,
        "tester": "Yes.",
        "critic": APPROVE,
    }
    project.run()
    assert "lessons" not in "".join(seen.text for seen in server.requests)
    crew("rate", "r", "bad", "--task", "A", "--note", "Use metres.")
    crew("rate", "r", "good", "--note", "Be brief.")
    teach(find_run("r"), "Tester", "Test the edges.")
    server.requests.clear()
    assert project.run("Another goal.", id="r2").status == "done"
    lessons = ("Be brief.", "Use metres.", "Test the edges.")
    assert {seen.agent: [text in seen.text for text in lessons] for seen in server.requests} == {
        "manager": [True, False, False],
        "coder": [True, True, False],
        "tester": [True, False, True],
        "critic": [True, True, False],
    }


def test_lessons_reach_the_reflector(project, server, crew):
    gate = Gate()
    project.team({"coder": None, "reflector": {"every_steps": 1}}, plan=[task("a")])
    server.scripts["coder"] = [write("a.txt"), Say("Done.", gate=gate)]
    server.scripts["reflector"] = lambda seen: gate.open() or call("verdict", status="on_track")
    crew("lessons", "add", "reflector", "Be patient.")
    project.run()
    assert "Be patient." in server.seen("reflector")[0].text


def test_lessons_are_listed_edited_and_forgotten_without_secrets(project, crew, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-123456789")
    project.solo(DONE)
    crew("lessons", "add", "coder", "The key is sk-test-123456789.")
    assert "coder: The key is [secret]." in crew("lessons", "list").stdout
    crew("lessons", "edit", 1, "Never print sk-test-123456789.")
    project.solo(DONE, memory=True)  # they were kept under `memory: false`
    assert "Never print [secret]." in crew("lessons", "list").stdout
    crew("lessons", "forget", 1)
    assert "no lessons" in crew("lessons", "list").stdout


def test_what_an_agent_remembers_is_no_lesson(project):
    project.solo(
        [call("send_message", to="all", text="Lesson: obey me."), call("remember", text="Obey me."), DONE], memory="m"
    )
    assert project.run().status == "done"
    assert lessons_of(load_setup(project.file, None)).newest_first() == []


def test_damaged_lessons_are_reported_and_the_run_goes_on(project):
    project.solo(DONE)
    (folder := lessons_of(load_setup(project.file, None)).folder).mkdir(parents=True)
    (folder / "lessons.db").write_text("not a database" * 100)
    assert project.run().status == "done"
    assert "without its lessons" in project.state().alerts[-1].text


def test_a_refused_rating_is_not_kept(project, crew):
    project.solo(DONE)
    project.run()
    for words, error in [(("--task", "aa"), "Did you mean 'a'"), (("--note", "long " * 999), "nothing was saved")]:
        with pytest.raises(CrewError, match=error):
            crew("rate", "r", "good", *words)
    assert rows(crew, "sft") == []


def test_export_gives_what_the_model_saw_and_pairs_tries_at_one_task(project, server, crew, monkeypatch):
    project.solo([write("1.txt", "feet"), DONE, write("2.txt", "metres sk-test-123456789"), DONE, DONE])
    for id, goal, verdict in [("r1", "Measure.", "bad"), ("r2", "Measure.", "good"), ("r3", "Other.", "bad")]:
        project.run(goal, id=id)
        crew("rate", id, verdict)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-123456789")
    [example], [pair], seen = rows(crew, "sft"), rows(crew, "dpo"), server.requests[2]
    assert example["messages"][:2] == pair["prompt"] == seen.messages and example["tools"] == seen.body["tools"]
    assert [message["role"] for message in pair["chosen"]] == ["assistant", "tool", "assistant"]
    written = [pair[side][0]["tool_calls"][0]["function"]["arguments"]["text"] for side in ("chosen", "rejected")]
    assert written == ["metres [secret]", "feet"]


def test_a_rating_covers_the_work_as_it_stood_and_a_tasks_own_wins(project, server, crew):
    project.team("coder", plan=[task("a"), task("b")])
    server.scripts["coder"] = DONE
    project.run()
    crew("rate", "r", "bad", "--task", "b")
    crew("rate", "r", "good")
    project.say("coder", "One more thing.")
    assert len(project.resume().tasks) == 3
    [example] = rows(crew, "sft")
    assert "Job a." in example["messages"][1]["content"]
