import json
import os
import shutil
import subprocess
import sys

import pytest

from crew.learning.scores import interval
from crew.memory.journal.runs import all_runs
from tests.support.model_server import Gate, Say, call, error, together
from tests.support.teams import DONE, write

SEVEN = together(write("n.txt", "7"), DONE)


def numbers(*wanted):
    return [{"goal": f"Write number {n}.", "check": f"grep {n} n.txt"} for n in wanted]


def evaluate(crew, *words, cases=None):
    result = crew("eval", "cases.yaml", "--json", *words, cases=cases)
    return result.exit_code, json.loads(result.stdout)


def test_cases_are_judged_by_checks_that_agents_never_see(project, server, crew):
    work = together(call("shell", command="cat *"), write("n.txt", "7"), write("want", "7"))
    project.solo(lambda seen: DONE if seen.results else work)
    cases = [
        {"goal": "Guess.", "check": "cmp n.txt want", "files": {"hint": "odd"}, "hidden": {"want": n}}
        for n in ("7", "4321")
    ]
    code, score = evaluate(crew, cases=cases)
    assert (code, score["passed"], score["total"], score["calls"]) == (0, 1, 2, 4)
    assert score["usd"] == pytest.approx(server.usd)
    said = "".join(seen.text for seen in server.requests)
    assert "odd" in said and "4321" not in said and "cmp" not in said
    assert all_runs() == []


def test_a_check_cannot_read_crews_home_in_a_toolchain(project, crew, tmp_path_factory, monkeypatch):
    kit = tmp_path_factory.mktemp("kit")
    (kit / "bin").mkdir()
    (home := kit / "share/crew").mkdir(parents=True)
    (kit / "share/manual").write_text("public")
    (home / "note").write_text("confidential")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{kit / 'bin'}")
    monkeypatch.setenv("CREW_HOME", str(home))
    project.solo(DONE)
    _, score = evaluate(crew, cases=[{"goal": "Go.", "check": f"cat {kit}/share/manual {home}/note"}])
    [case] = score["teams"][0]["cases"]
    assert "public" in case["output"] and "confidential" not in case["output"]


def test_results_are_kept_until_something_changes(project, server, crew):
    project.solo(SEVEN)
    evaluate(crew, cases=numbers(7))
    for words, requests in [((), 1), (("--repeat", 2), 2), (("--fresh",), 3)]:
        evaluate(crew, *words)
        assert len(server.requests) == requests
    crew("lessons", "add", "all", "Be brief.")
    evaluate(crew)
    assert "Be brief." in server.requests[3].text


def test_no_memory_leaks_between_cases(project, server, crew):
    project.solo(together(call("remember", text="Write number zebra."), DONE), memory="m")
    evaluate(crew, "--parallel", 1, cases=numbers(1, 2))
    assert "zebra" not in server.requests[1].text


def test_one_budget_holds_and_what_it_did_not_reach_is_not_counted(project, server, crew):
    project.solo(Say(calls=SEVEN.calls, tokens=500, delay=0.05))
    code, score = evaluate(crew, "--usd", 0.045, "--parallel", 8, "--repeat", 8, cases=numbers(7))
    assert code == 3 and server.usd <= 0.045
    assert 0 < score["passed"] == score["total"] == 8 - score["unfinished"] < 8
    unfinished = next(case for case in score["teams"][0]["cases"] if case["outcome"] == "unfinished")
    shutil.rmtree(unfinished["workspace"])
    code, score = evaluate(crew, "--usd", 1, "--repeat", 8)
    assert (code, score["passed"], len(server.requests)) == (0, 8, 8)


def test_models_are_compared_on_equal_shares(project, server, crew):
    project.team(
        "coder",
        models={"other": server.model | {"name": "other"}},
        plan=[{"id": "a", "agent": "coder", "description": "Go."}],
    )
    server.scripts["coder"] = lambda seen: SEVEN if seen.body["model"] == "other" else DONE
    table = crew("eval", "cases.yaml", "--model", "default", "--model", "other", "--usd", 3, cases=numbers(7)).stdout
    lines = [line.split() for line in table.splitlines()]
    assert ["scripted", "other"] in lines and ["1-write-number-7", "✗", "✓"] in lines and table.count("of $1.5") == 2


def test_nobody_is_waited_for(project, server, crew):
    project.solo(
        [together(call("ask", to="human", question="Which?"), write("n.txt", "7")), DONE], approve=["write_file"]
    )
    assert evaluate(crew, cases=numbers(7))[1]["total"] == 1
    assert ["Nobody is there" in result for result in server.requests[1].results] == [True, True]


def test_a_bad_key_is_no_failure_but_running_out_of_time_is(project, server, crew):
    project.solo(error(401))
    code, score = evaluate(crew, "--parallel", 1, cases=numbers(1, 2))
    assert (code, score["total"], score["unfinished"], len(server.requests)) == (3, 0, 2, 1)
    server.scripts["coder"] = Say("Late.", gate=Gate())
    code, score = evaluate(crew, "--minutes", 0.002)
    assert (code, score["passed"], score["total"]) == (0, 0, 2)


def test_after_a_kill_only_the_call_in_flight_is_made_again(project, server, crew):
    gate = Gate()
    project.solo([SEVEN, write("n.txt", "8"), Say("Done.", gate=gate), DONE])
    (project.folder / "cases.yaml").write_text(json.dumps(numbers(7, 8)))
    code = "from crew.cli.measuring import eval_; eval_('cases.yaml', parallel=1)"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            gate.wait_until_reached()
        finally:
            process.kill()
    code, score = evaluate(crew)
    assert (code, score["passed"], len(server.requests)) == (0, 2, 4)
    assert score["usd"] >= server.usd


def test_the_interval_is_wilsons_and_agreeing_repeats_do_not_narrow_it():
    assert interval([[True]] * 8 + [[False]] * 2) == (0.4902, 0.9433)
    assert interval([[True] * 5] * 8 + [[False] * 5] * 2) == (0.4902, 0.9433)
    assert interval([[True] * 4 + [False]] * 10) == interval([[True]] * 40 + [[False]] * 10)
    assert interval([[True]])[1] == 1 and interval([]) == (0, 1)
