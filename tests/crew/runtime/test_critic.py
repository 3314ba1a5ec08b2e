"""What the critic is shown, and what it can try."""

import pytest

from crew.protocols.errors import CrewError
from crew.protocols.records import Agent
from crew.roles.toolbox import Toolbox
from crew.runtime.briefing.changes import fitted_changes
from tests.support.model_server import call
from tests.support.teams import APPROVE, DONE, task, write


def test_the_critic_sees_the_check_before_the_work_and_tries_a_command_that_leaves_nothing(project, server):
    project.team("coder critic", plan=[task("a")], check="test -f made || { echo off-$((6*7)); false; }")
    trial = call("try_command", command="cat made; rm made; touch litter")
    server.scripts |= {"coder": [write("made", "fresh\n"), DONE], "critic": [trial, APPROVE]}
    assert project.run().status == "done"
    first, second = server.seen("critic")
    assert "off-42" in first.text and "it must pass" in first.text and "fresh" in second.news
    assert [path.name for path in project.work.iterdir()] == ["made"]
    assert server.seen("coder")[0].text.count("test -f made") == 1


@pytest.mark.parametrize(
    ("critic", "profile"), [(None, "short"), ({"commands": ["read_file", "list_files", "search_files"]}, "full")]
)
def test_a_small_model_or_a_list_of_the_users_has_no_try_command(project, server, critic, profile):
    project.team({"coder": None, "critic": critic}, plan=[task("a")], model={"profile": profile})
    server.scripts |= {"coder": DONE, "critic": APPROVE}
    assert project.run().status == "done" and "try_command" not in server.seen("critic")[0].tools


def test_a_stored_critic_has_it_in_reviews_only():
    critic = Agent("critic", "critic", "Judge.", ("read_file", "list_files", "search_files"))
    assert "try_command" in Toolbox().granted(critic, "review")
    assert "try_command" not in Toolbox().granted(critic, "answer")


def test_source_comes_before_masses_of_files_which_are_counted_and_not_diffed():
    paths = ["uv.lock", *(f"{folder}/{n}.py" for folder in ("data", "vendor") for n in range(2500)), "src/fix.py"]
    diffed = []
    shown = fitted_changes(paths, lambda path: diffed.append(path) or f"+++ {path}\n" + "+line\n" * 80, 20_000)
    assert "+++ src/fix.py" in shown and "2,500 more in vendor/" in shown
    assert len(shown) < 24_000 and len(diffed) < 50


def test_a_long_diff_is_cut_between_hunks_and_the_cut_is_named():
    hunks = [f"@@ -{n},1 +{n},1 @@\n" + f"+{n}\n" * size for n, size in ((1, 5), (40, 900), (2000, 5))]
    shown = fitted_changes(["a.py"], lambda path: "+++ b/a.py\n" + "".join(hunks), 2000)
    assert hunks[0] + hunks[2] in shown and "1 of 3, starting at line 40" in shown


def test_a_users_function_of_the_same_name_wins(project, server):
    source = "import crew\n@crew.command\ndef try_command(x: int):\n    'Mine.'\n    return x * 6\n"
    (project.folder / "mine.py").write_text(source)
    agents = {"coder": None, "critic": {"commands": ["try_command"]}}
    project.team(agents, plan=[task("a")], tools=["mine.py"], approve=["shell"])
    server.scripts |= {"coder": DONE, "critic": [call("try_command", x=7), APPROVE]}
    assert project.run().status == "done" and server.seen("critic")[1].news == "42"


def test_approval_of_shell_covers_it(project, server):
    project.team("coder critic", plan=[task("a")], approve=["shell"])
    server.scripts |= {"coder": DONE, "critic": [call("try_command", command="echo ran"), APPROVE]}
    running = project.start()
    project.answer("no")
    assert running.result().status == "done" and "refused" in server.seen("critic")[1].news


def test_with_no_sandbox_the_critic_still_reviews(project, server, monkeypatch):
    def none(choice):
        raise CrewError("There is no sandbox.")

    for module in ("crew.launch.readiness", "crew.workspace.execution"):
        monkeypatch.setattr(f"{module}.choose_sandbox", none)
    project.team("coder critic", plan=[task("a")])
    server.scripts |= {"coder": DONE, "critic": [call("try_command", command="true"), APPROVE]}
    assert project.run().status == "done" and "no sandbox" in server.seen("critic")[1].news


def test_a_brief_names_an_input_that_is_too_long_and_does_not_list_git(project, server):
    (project.work / ".git").mkdir()
    for n in range(90):
        (project.work / f"{n}.txt").write_text("word " * (5000 if n == 0 else 1))
    project.solo(DONE, job={"inputs": ["0.txt"]})
    project.run()
    assert "0.txt: too long to show" in server.requests[0].text and ".git/" not in server.requests[0].text
