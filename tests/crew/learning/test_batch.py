import csv
import json
import re
import signal
from functools import partial

import anyio
import pytest

from crew.learning.batch import map_rows
from crew.memory.journal.runs import all_runs
from crew.models.pacing import Pacer
from crew.protocols.errors import CrewError
from crew.teamfile.load import load_setup
from tests.support.model_server import Gate, call, error, together

WORDS = "batch", "rows.csv", "Score {firm}.", "--out", "out.jsonl", "--json"


def firm(seen):
    return re.search(r"Score (\S+)\.", seen.text)[1]


def scored(seen, **options):
    return together(call("task_complete", summary=f"{firm(seen)} is sound."), **options)


def save(project, firms):
    (project.folder / "rows.csv").write_text("\n".join(["Firm", *firms]))


def results(project):
    return [json.loads(line) for line in (project.folder / "out.jsonl").read_text().splitlines()]


@pytest.fixture
def batch(project, crew):
    def invoke(firms, *flags):
        save(project, firms)
        result = crew(*WORDS, "--id", "b", *flags)
        return result.exit_code, json.loads(result.stdout)

    return invoke


def test_results_follow_their_rows_through_an_edit(project, server, batch):
    project.solo(scored)
    assert batch("ABAC")[0] == 0
    assert batch("CDAAA")[1]["done"] == 5
    assert [line["summary"][0] for line in results(project)] == list("CDAAA")
    assert len({line["run"] for line in results(project)}) == 5
    assert sorted(map(firm, server.requests[4:])) == ["A", "D"]


def test_a_column_that_nothing_uses_may_be_added_at_no_cost(project, server, crew):
    project.solo(scored)
    for text in ("firm\nA\n", "note,firm\nnew,A\n"):
        (project.folder / "rows.csv").write_text(text)
        assert crew(*WORDS).exit_code == 0
    assert (len(server.requests), results(project)[0]["inputs"]) == (1, {"note": "new", "firm": "A"})


def test_the_budget_is_a_ceiling_over_all_rows_and_tries(project, server, batch):
    project.solo(partial(scored, tokens=500))
    each = batch("A")[1]["spend"]["usd"]
    firms = [f"F{n}" for n in range(20)]
    for _ in range(2):
        code, counts = batch(firms, "--concurrency", 10, "--usd", each * 8)
        assert code == 3 and counts["done"] and server.usd <= each * 8
        assert counts["spend"]["usd"] == pytest.approx(server.usd)
    assert batch(firms, "--usd", 1)[0] == 0
    assert len(server.requests) == 21


def test_a_row_that_spends_its_own_budget_stops_alone_and_goes_on(project, server, batch):
    def script(seen):
        step = call("write_file", path=str(len(seen.results)), content="x")
        return together(step, tokens=500) if firm(seen) == "A" and len(seen.results) < 3 else scored(seen)

    project.solo(script, model={"price": {"input": 0, "output": 100}})  # $0.05 for a reply of 500 tokens
    code, counts = batch("ABC", "--usd-each", 0.12, "--concurrency", 1)
    first = results(project)[0]
    assert (code, counts["done"], first["usd"]) == (3, 2, 0.1) and "--usd-each" in first["reason"]
    assert batch("ABC")[0] == 0
    assert results(project)[0]["run"] == first["run"]
    assert sum(firm(seen) == "A" for seen in server.requests) == 4


def test_only_a_row_that_made_a_file_keeps_its_workspace_and_a_stopped_row_gets_one_back(project, server, batch):
    def script(seen):
        return call("write_file", path="a.txt", text="x") if firm(seen) == "A" and not seen.results else scored(seen)

    project.solo(lambda seen: error(403) if firm(seen) == "A" else scored(seen))
    assert batch("ABC")[0] == 3 and not (project.folder / "crew-work").exists()
    stopped = results(project)[0]["run"]
    project.solo(script)
    assert batch("ABCD")[0] == 0 and results(project)[0]["run"] == stopped
    [kept] = (project.folder / "crew-work" / "b").iterdir()
    assert (kept / "a.txt").read_text() == "x"


def test_the_rows_share_a_rate_limit(project, server, batch, monkeypatch):
    pacers, admit = set(), Pacer.admit
    monkeypatch.setattr(Pacer, "admit", lambda self, tokens: pacers.add(self) or admit(self, tokens))
    project.solo(scored, model={"rpm": 60_000})
    assert batch("ABC")[0] == 0 and len(pacers) == 1


def test_a_bad_key_does_not_burn_through_the_rows(project, server, batch):
    project.solo(lambda seen: error(401))
    code, counts = batch("ABCDEFGHIJ", "--concurrency", 1)
    assert (code, counts["stopped"], len(server.requests)) == (3, 10, 3)
    assert "refused the key" in results(project)[0]["reason"] and results(project)[9]["run"] is None
    # Rows that always meet an error do not hold up the rest.
    project.solo(lambda seen: error(403) if firm(seen) in "ABC" else scored(seen))
    assert batch("ABCDEFGHIJ", "--concurrency", 1)[1]["done"] == 7
    project.solo(scored, model={"name": "another"})
    assert batch("ABCDEFGHIJ")[0] == 0
    assert server.requests[-1].body["model"] == "another"


def test_a_failed_row_is_tried_again_when_asked_and_costs_both_tries(project, server, batch):
    project.solo(lambda seen: call("task_failed", reason="No accounts.") if firm(seen) == "B" else scored(seen))
    assert [batch("AB")[0], batch("AB")[0], len(server.requests)] == [1, 1, 2]
    project.solo(scored)
    assert batch("AB", "--retry-failed")[0] == 0
    assert sum(line["usd"] for line in results(project)) == pytest.approx(server.usd)


def test_ctrl_c_writes_the_results_and_loses_only_the_row_in_flight(project, server, crew):
    gate = Gate()
    project.solo(lambda seen: scored(seen, gate=gate) if len(server.requests) == 2 else scored(seen))
    save(project, "ABC")
    process = project.spawn(*WORDS, "--id", "b", "--concurrency", 1)
    gate.wait_until_reached()
    assert "running" in crew("runs", "--batch", "b").stdout
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=30)
    gate.open()
    assert (process.returncode, [line["status"] for line in results(project)]) == (130, ["done", "stopped", "stopped"])
    assert crew(*WORDS, "--id", "b").exit_code == 0
    assert sorted(map(firm, server.requests)) == list("ABBC")


def test_a_batch_is_one_line_among_the_runs(project, crew, batch):
    project.solo(scored)
    batch("AB")
    run = results(project)[1]["run"]
    assert all_runs() == [] and crew("runs").stdout.startswith("Batch b: 2 runs")
    header, *rows = crew("runs", "--batch", "b").stdout.splitlines()
    assert header.split() == ["RUN", "STATUS", "USD", "SUMMARY"]
    assert [row[header.index("STATUS") :].split()[0] for row in rows if row.startswith(run)] == ["done"]
    assert json.loads(crew("show", run, "--json").stdout)["summary"] == "B is sound."
    crew("runs", "--delete", "b")
    assert crew("runs").stdout == ""


def test_a_csv_result_holds_no_formula(project, crew):
    project.solo(scored)
    (project.folder / "rows.csv").write_text("firm,status,@n\n=1+1,+x,-5\n")
    assert crew(*WORDS[:4], "out.csv").exit_code == 0
    [row] = csv.DictReader((project.folder / "out.csv").read_text("utf-8-sig").splitlines())
    cells = [row[name] for name in ("firm", "inputs.status", "'@n", "summary", "status")]
    assert cells == ["'=1+1", "'+x", "-5", "'=1+1 is sound.", "done"]


@pytest.mark.parametrize(
    ("text", "out", "message"),
    [
        ("company\nA\n", "out.csv", "no column for {firm}. Its columns are: company"),
        ("firm\nA\nB,C\n", "out.csv", "line 3"),
        ("firm\n", "out.csv", "no rows"),
        ("firm\nA\n", "./rows.csv", "would be lost"),
        ("firm\nA\n", "out.txt", ".jsonl or .csv"),
    ],
)
def test_a_mistake_is_named_before_anything_is_spent(project, server, crew, text, out, message):
    project.solo(scored)
    (project.folder / "rows.csv").write_text(text)
    with pytest.raises(CrewError, match=re.escape(message)):
        crew(*WORDS[:4], out)
    assert not server.requests and (project.folder / "rows.csv").read_text() == text


def test_map_returns_earlier_new_and_unstarted_rows_in_order(project, server):
    project.solo(lambda seen: scored(seen) if firm(seen) in "AB" else error(401))

    def run(firms):
        rows = ({"firm": name} for name in firms)
        return anyio.run(
            partial(map_rows, load_setup(project.file, None), rows, "Score {firm}.", id="m", concurrency=1)
        )

    assert run("") == []
    [first] = run("B")
    found = run("ABCDEF")
    assert found[1] == first and [result.status for result in found] == ["done"] * 2 + ["stopped"] * 4
    assert "not started" in found[5].reason and list(map(firm, server.requests)) == list("BACDE")
