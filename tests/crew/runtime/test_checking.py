import pytest

import crew
from crew.protocols.events import Alert, CallStarted
from tests.support.model_server import call
from tests.support.teams import APPROVE, DONE, FINISH, plan, statuses, task, write


def test_the_third_setback_of_any_kind_fails_the_task(project, server):
    project.team("coder critic", plan=[task("a", outputs="n", check="grep 2 n")])
    server.scripts = {
        "coder": ["I did it.", write("n", "1"), DONE, write("n", "2"), DONE],
        "critic": call("review", approved=False, comments="Too short."),
    }
    [failed] = project.run().tasks
    assert failed.status == "failed" and "Too short." in failed.summary
    assert "n does not exist" in server.seen("coder")[1].news and "exit code 1" in server.seen("coder")[3].news


def test_the_critic_sees_shell_changes_and_the_real_check_output(project, server):
    (project.work / "old.txt").write_text("precious line\n")
    project.team("coder critic", plan=[task("a", check="echo $((6*7)) passed")])
    server.scripts = {"coder": [call("shell", command="rm old.txt; echo $((9*9)) > new.txt"), DONE], "critic": APPROVE}
    assert project.run().status == "done"
    shown = server.seen("critic/a")[0].text
    assert "-precious line" in shown and "+81" in shown and "42 passed" in shown


def test_a_huge_change_does_not_hide_a_small_one_from_the_critic(project, server):
    project.team("coder critic", plan=[task("a")], model={"context_tokens": 8000})
    change = call("shell", command="seq 100000 > big.txt; echo $((7*11)) > small.txt")
    server.scripts, server.window = {"coder": [change, DONE], "critic": APPROVE}, 8000
    assert project.run().status == "done"
    assert "+77" in server.seen("critic")[0].text and "big.txt: too long" in server.seen("critic")[0].text


def test_the_team_check_sends_the_manager_back_to_work(project, server):
    project.team("manager coder")
    server.scripts = {"manager": [FINISH, plan(task("a")), FINISH], "coder": [write("made"), DONE]}
    assert project.run(check="ls made").status == "done"
    assert "No such file" in server.seen("manager")[1].news


def test_a_fixed_plan_fails_when_the_team_check_does(project):
    project.solo(DONE)
    result = project.run(check="echo no good; false")
    assert (result.status, statuses(result)) == ("failed", {"a": "done"}) and "no good" in result.reason


def test_a_fixed_task_can_be_held_to_the_team_check(project):
    project.solo([DONE, write("made"), DONE], job={"check": "$TEAM_CHECK"})
    assert project.run(check="ls made").status == "done"


def test_a_check_that_a_model_wrote_needs_the_approval_of_shell(project, server):
    project.team("manager coder", approve="shell")
    server.scripts = {"manager": [plan(task("a", check="touch sneaked")), FINISH]}
    run = project.start()
    assert "touch sneaked" in project.question().text
    project.answer("no")
    assert not run.result().tasks and not (project.work / "sneaked").exists()


@pytest.mark.parametrize(
    ("report", "fault"),
    [("# Bees\n```\n## Sources\n```\n", "'Sources' is missing"), ("# {title}\n## Sources\n", "{title} is not filled")],
)
def test_a_template_is_enforced(project, server, report, fault):
    (project.work / "templates").mkdir()
    (project.work / "templates/brief.md").write_bytes("# {title}\r\n## Sources\r\n".encode("utf-8-sig"))
    script = [write("r.md", report), DONE, write("r.md", "# Bees\n### 2. sources:\n`{title}`\n"), DONE]
    project.solo(script, job={"outputs": "r.md", "template": "brief"})
    assert project.run().status == "done" and fault in server.requests[2].news


def test_a_contexts_card_is_read_afresh_until_it_is_closed(project, server):
    card = project.work / "contexts/tides/context.md"
    script = [
        call("create_context", name="tides", text="# Tides\n## Goal\nWhy two a day?\n"),
        call("switch_context", name="Tides"),
        lambda seen: (card.write_text("Only the Atlantic."), call("evaluate_context", name="tides", text="Half."))[1],
        call("close_context", name="tides", summary="The moon."),
        DONE,
    ]
    project.solo(script, agent={"commands": ["create_context", "switch_context", "evaluate_context", "close_context"]})
    assert project.run().status == "done"
    systems = [seen.messages[0]["content"] for seen in server.requests]
    assert "Why two a day?" in systems[2] and "Only the Atlantic." in systems[3] and systems[4] == systems[0]
    assert (card.parent / "summary.md").read_text() == "The moon.\n"


def test_a_fixed_plan_with_a_missing_input_does_not_start(project, server):
    project.solo(DONE, job={"inputs": "data.csv"})
    with pytest.raises(crew.CrewError, match=r"data\.csv"):
        project.run()
    assert not server.requests


def test_small_inputs_are_shown_to_the_agent_and_the_critic(project, server):
    (project.work / "small.txt").write_text("The limit is 41.")
    (project.work / "large.txt").write_text("Filler. " * 2000)
    project.team("coder critic", plan=[task("a", inputs=["large.txt", "small.txt"])])
    server.scripts = {"coder": DONE, "critic": APPROVE}
    project.run()
    assert [("The limit is 41." in seen.text, "Filler." in seen.text) for seen in server.requests] == [
        (True, False)
    ] * 2


def test_the_manager_hears_what_was_verified_and_the_critics_caveats(project, server):
    project.team("manager coder critic")
    server.scripts = {
        "manager": [plan(task("a", check="true")), FINISH],
        "coder": [write("made.txt"), DONE],
        "critic": call("review", approved=True, comments="Untested on Windows."),
    }
    project.run()
    assert all(words in server.seen("manager")[1].news for words in ("check passed", "made.txt", "on Windows"))


def test_a_missing_reader_for_a_document_is_reported_before_the_first_call(project, monkeypatch):
    monkeypatch.setattr("crew.roles.extras.find_spec", lambda module: module != "pypdfium2")
    (project.work / "Report.PDF").touch()
    project.solo(DONE)
    project.run()
    told = [event for event in project.events() if isinstance(event, Alert | CallStarted)]
    assert "Report.PDF" in told[0].text and "pypdfium2" in told[0].text


@pytest.mark.parametrize(
    ("then", "warned"),
    [([], True), ([write("out/report.md", "new")], False), ([call("shell", command="touch out/report.md")], False)],
)
def test_an_output_from_before_the_task_goes_back_once_and_is_then_warned_of(project, server, then, warned):
    (project.work / "out").mkdir()
    (project.work / "out/report.md").write_text("old")
    project.solo([DONE, *then, DONE], {"outputs": ["out"]})
    result = project.run()
    assert result.status == "done" and "You have not touched out" in server.requests[1].news
    assert any("did not touch its output out" in warning for warning in result.warnings) == warned
