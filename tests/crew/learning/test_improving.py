import io
import re
import sys

import pytest

from crew.cli.running import refined
from crew.launch.launcher import start
from crew.learning.prompt_writing import write_prompt
from crew.learning.refining import confirm_goal
from crew.protocols.errors import CrewError
from crew.teamfile.load import load_setup
from tests.support.model_server import Say, call, error, together
from tests.support.teams import DONE, write

CASES = [{"goal": goal, "check": "test -f done.txt || { echo no marker; false; }"} for goal in ("Seen.", "Held back.")]
PROMPT = 'Say "yes": always. # really\n\n- é\n  indented'


def obeys(rule):
    return lambda seen: together(write("done.txt"), DONE) if rule(seen.text) else DONE


def test_a_winner_is_shown_and_written_only_when_told(project, server, crew):
    project.solo(obeys(lambda text: "Leave a marker" in text), agent={"prompt": "Be idle."})
    project.run("Earlier work.")
    crew("rate", "r", "bad", "--task", "a", "--note", "Too lazy.")
    server.scripts["rewriter"] = [error(500), "```\nLeave a marker.\n```"]
    before = project.file.read_text()
    shown = crew("improve", "coder", "cases.yaml", cases=CASES).stdout
    assert all(part in shown for part in ("-Be idle.\n+Leave a marker.\n", "0/1", "1/1", "wins"))
    evidence = server.seen("rewriter")[0].text
    assert all(part in evidence for part in ("Be idle.", "Seen.", "no marker", "Too lazy.", "BAD: Earlier work."))
    assert "Held back." not in evidence and project.file.read_text() == before
    paid = len(server.requests)
    crew("improve", "coder", "cases.yaml", "--write")
    assert len(server.requests) == paid and project.file.read_text() == before.replace("Be idle.", "Leave a marker.")


def test_a_prompt_that_wins_only_where_it_learnt_is_not_kept(project, server, crew):
    project.solo(obeys(lambda text: "Leave a marker" in text and "Seen." in text))
    server.scripts["rewriter"] = "Leave a marker."
    assert "does not win" in crew("improve", "coder", "cases.yaml", "--write", cases=CASES).stdout
    assert "marker" not in project.file.read_text()


def test_rewrites_are_bounded_and_under_the_budget(project, server, crew):
    project.solo(Say("Done.", tokens=500))
    server.scripts["rewriter"] = error(401)
    assert crew("improve", "coder", "cases.yaml", "--usd", 0.001, cases=CASES).exit_code == 3
    assert not server.requests
    assert crew("improve", "coder", "cases.yaml").exit_code == 3
    server.scripts["rewriter"] = ["Try this.", call("task_failed", reason="No idea.")]
    result = crew("improve", "coder", "cases.yaml", "--rounds", 2)
    assert "None of 2" in result.stdout
    assert float(re.search(r"Spent: \$(\S+)", result.stderr)[1]) == pytest.approx(server.usd, abs=0.00006)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "agents",
    [
        "\n      coder:  # one\n      manager:  # two",
        "\n      manager:  # one\n      Coder: null  # two",
        "\n      coder:\n        # one\n        count: 2  # two\n      manager:",
        "\n      coder:\n        prompt: Old.  # one\n            # two\n      manager:",
        "\n      coder:\n        prompt: |  # one\n          Old.\n\n        # two\n        count: 2\n      manager:",
        "\n      coder:\n        prompt:  # one\n      manager:  # two",
        "\n      coder: {count: 2}  # one\n      manager:  # two",
        "\n      coder: {prompt: Old., count: 2}  # one\n      manager:  # two",
        "\n      - manager  # one\n      - coder  # two",
        "\n      - manager  # one\n      - coder:  # two",
        " [manager, coder]  # one # two",
        " {coder, manager}  # one # two",
        " {coder: , manager: }  # one # two",
    ],
)
def test_the_team_file_keeps_its_comments_and_form(tmp_path, agents, encoding):
    head, tail = "# Équipe\r\nteams:\r\n  t:\r\n    agents:", "\r\n\r\n    check:   make   # three\r\n"
    (file := tmp_path / "teams.yaml").write_bytes((head + agents.replace("\n", "\r\n") + tail).encode(encoding))
    write_prompt(file, "t", "coder", PROMPT)
    text = file.read_bytes().decode(encoding)
    assert text.startswith(head) and text.endswith(tail) and "# one" in text and "# two" in text
    assert load_setup(file, None).team.agents["coder"].prompt == PROMPT


def test_an_entry_that_others_share_is_not_edited(tmp_path):
    text = "teams: {t: {agents: {manager: , coder: &both {count: 2}, tester: *both}}}"
    (file := tmp_path / "teams.yaml").write_text(text)
    with pytest.raises(CrewError, match="alias"):
        write_prompt(file, "t", "coder", PROMPT)
    assert file.read_text() == text


def test_refining_adds_criteria_and_is_paid_from_the_runs_budget(project, server):
    project.solo(DONE)
    server.scripts["refiner"] = "- It rhymes."
    setup, goal = refined(load_setup(project.file, None), "A poem.")
    assert goal == "A poem.\n\nSuccess criteria:\n- It rhymes."
    assert setup.budget().usd == pytest.approx(2 - server.usd)
    with pytest.raises(CrewError, match="budget ran out"):
        refined(setup.override(usd=0), "A poem.")


def test_a_team_with_an_unpriced_model_can_start_after_refining(project, server):
    agents = {"manager": None, "coder": {"model": "unpriced"}}
    project.team(agents, models={"unpriced": server.model | {"price": None}})
    server.scripts["refiner"] = "- It rhymes."
    launch = start(*refined(load_setup(project.file, None), "A poem."), project.work, "r", print)
    launch.locks.close()
    assert server.usd and any("No price is known" in getattr(event, "text", "") for event in launch.opening)


@pytest.mark.parametrize(("typed", "goal"), [("\n", "proposed"), ("?\no\n", "given"), ("e\na\n", "proposed\nedited")])
def test_the_person_settles_the_goal(monkeypatch, typed, goal):
    monkeypatch.setenv("VISUAL", "sh -c 'echo edited >> \"$0\"'")
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    assert confirm_goal("given", "proposed", print) == goal
