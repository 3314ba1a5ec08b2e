import shutil
from collections import Counter
from contextlib import closing

import pytest

from crew.memory.journal import controls
from tests.support.model_server import PATIENCE, Gate, Say
from tests.support.serving import ServeProcess, solo
from tests.support.teams import DONE, eventually, write


def test_it_does_not_start_without_a_token(tmp_path, models):
    served = ServeProcess(tmp_path, models.model, {"t": solo()}, CREW_TOKEN=" ")
    assert served.spawn().wait(PATIENCE) == 2
    assert "CREW_TOKEN" in served.log


def test_the_rest_queue_and_can_be_steered(tmp_path, models, goals):
    goals |= {"FIRST": [Say("Finished.", gate=(gate := Gate()))], "QUEUED": [DONE]}
    with ServeProcess(tmp_path, models.model, {"t": solo()}, "--max-runs", 1, "--max-queued", 3) as served:
        first, doomed, damaged, last = map(served.submit, ["FIRST", "QUEUED", "QUEUED", "QUEUED"])
        assert served.post("/runs", goal="QUEUED").status == 429
        assert [served.show(run)["reason"] for run in (first, last)] == ["", "It is queued, at place 3."]
        assert served.run_folder(last).state().status == "running"
        served.post(f"/runs/{last}/messages", to="coder", text="While you wait.")
        controls.stop(served.run_folder(doomed))  # as `crew stop` does
        assert (served.result(doomed)["status"], served.show(doomed)["spend"]["calls"]) == ("stopped", 0)

        with closing(served.run_folder(damaged).journal()) as journal:
            journal.append([("nonsense", b"{")])
        gate.open()
        assert served.result(last)["status"] == "done"
        assert "While you wait." in models.requests[-1].text
        assert "damaged" in served.show(damaged)["detail"]
        assert [run["run"] for run in served.get("/runs").json] == [last, doomed, first]


@pytest.mark.parametrize("go_down", [ServeProcess.kill, ServeProcess.terminate])
def test_unfinished_runs_go_on_after_a_restart(tmp_path, models, goals, go_down):
    goals["RESTART"] = [write("a.txt"), Say("Finished.", gate=(gate := Gate()))]
    with ServeProcess(tmp_path, models.model, {"t": solo()}, "--max-runs", 4) as served:
        spent = served.result(served.submit("RESTART", usd=0.000001))["run"]
        stopped, homeless, *unfinished = (served.submit("RESTART") for _ in range(8))
        served.post(f"/runs/{stopped}/stop")
        turns = lambda: Counter(seen.headers["x-crew-run"] for seen in models.requests)  # noqa: E731
        eventually(lambda: all(turns()[run] == 2 for run in [homeless, *unfinished[:3]]))
        assert not any(turns()[run] for run in unfinished[3:])
        go_down(served)
        shutil.rmtree(tmp_path / "crew-work" / homeless)
        gate.open()
        served.start()

        assert [served.result(run)["status"] for run in unfinished] == ["done"] * 6
        assert [turns()[run] for run in unfinished] == [3, 3, 3, 2, 2, 2]  # only the calls in flight are made again
        assert [served.show(run)["status"] for run in (spent, stopped, homeless)] == ["stopped"] * 3
        assert not any(event["type"] == "run_resumed" for run in (spent, stopped) for event in served.events(run))
        assert "workspace" in served.show(homeless)["reason"]
