import os
from pathlib import Path

import pytest

from crew.service.app import MAX_BODY
from tests.support.model_server import Gate, Say, call
from tests.support.serving import TOKEN, ServeProcess, solo
from tests.support.teams import DONE, eventually, write


@pytest.fixture(scope="module")
def served(tmp_path_factory, models):
    job = {"description": "Write on {topic}.", "outputs": ["{name}.md"]}
    teams = {
        "plain": solo(budget={"usd": 1}, approve=["delete_file"]),
        "report": solo(job, inputs={"topic": "rivers", "name": "report", "suite": "true"}, check="{suite}"),
        "keyless": solo(agents={"coder": {"commands": ["post_tweet"]}}),
    }
    with ServeProcess(tmp_path_factory.mktemp("served"), models.model, teams) as server:
        yield server


@pytest.fixture(scope="module")
def finished(served, goals):
    goals["FILES"] = [write("site/índex page.html", "<script>1</script>"), DONE]
    return served.result(served.submit("FILES"))


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x", "Bearer é"])
def test_only_health_is_open(served, header):
    assert served.get("/health", {"Authorization": header}).status == 200
    for path in ("/runs", "/teams", "/openapi.json", "/nowhere"):
        assert served.get(path, {"Authorization": header}).status == 401


@pytest.mark.parametrize(("token", "status"), [("wrong", 401), (TOKEN, 413)])
def test_a_refusal_waits_for_no_body(served, token, status):
    with served.connect() as connection:
        connection.request("POST", "/runs", None, {"Authorization": f"Bearer {token}", "Content-Length": MAX_BODY + 1})
        assert connection.getresponse().status == status


def test_a_body_in_chunks_is_limited_too(served):
    with served.connect() as connection:
        connection.request("POST", "/runs", None, {"Authorization": f"Bearer {TOKEN}", "Transfer-Encoding": "chunked"})
        connection.send(b"%x\r\n%b" % (MAX_BODY + 1, b" " * (MAX_BODY + 1)))
        response = connection.getresponse()
        assert response.status == 413 and b"2,000,000 bytes. Send less" in response.read()


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        *[({key: "x"}, 422, key) for key in ("workspace", "check", "file", "model", "id")],
        ({"team": "plan"}, 404, "Did you mean 'plain'?"),
        ({"usd": 1.5}, 403, "up to 1"),
        ({"tokens": 10**400}, 403, "up to 2,000,000"),
        ({"tokens": 3e6}, 403, "up to 2,000,000"),
        ({"usd": float("nan")}, 422, "finite"),
        ({"goal": "\ud800"}, 422, "goal"),
        ({"goal": "x" * 200_001}, 422, "200000 characters. Shorten it."),
        ({"team": "report", "inputs": {"name": "../x"}}, 403, "topic"),
        ({"team": "report", "inputs": {"Suite": "id"}}, 403, "topic"),
        ({"team": "keyless"}, 409, "X_API_KEY"),
    ],
)
def test_what_a_client_cannot_choose(served, body, status, words):
    before = len(served.get("/runs").json)
    reply = served.request("POST", "/runs", {"goal": "Go."} | body)
    assert (reply.status, len(served.get("/runs").json)) == (status, before)
    assert words in reply.json["detail"]


def test_a_client_sets_prose_and_lowers_budgets(served, goals):
    assert [team["inputs"] for team in served.get("/teams").json] == [{}, {"topic": "rivers"}, {}]
    goals["LAKES"] = [call("task_failed", reason="No.")]
    started, _, planned, *_ = served.events(
        served.submit("On {topic}", team="Report", inputs={"topic": "LAKES"}, usd=0.5)
    )
    assert (started["goal"], started["budget"]["usd"]) == ("On LAKES", 0.5)
    assert planned["tasks"][0]["outputs"] == ["report.md"]


def test_a_stream_resumes_after_the_last_event_id(served, finished):
    events = served.events(finished["run"])
    assert (events[0]["type"], events[-1]["type"], finished["status"]) == ("run_started", "run_ended", "done")
    assert served.events(finished["run"], {"Last-Event-ID": "3"}) == events[3:]
    assert served.events(finished["run"], {"Last-Event-ID": "99999"}) == []
    assert served.get(f"/runs/{finished['run']}/events", {"Last-Event-ID": "x"}).status == 422
    assert served.get("/runs/nothing/events").status == 404


def test_messages_and_answers_reach_the_agent_without_secrets(served, goals, models):
    goals["STEER"] = [write("x"), call("delete_file", path="x"), DONE]
    run = served.submit(f"STEER with {TOKEN}")
    [waiting] = eventually(lambda: served.show(run)["waiting"])
    assert (
        served.post(f"/runs/{run}/messages", to="codr", text="Hello.").json["detail"].endswith("Did you mean 'coder'?")
    )
    assert served.post(f"/runs/{run}/messages", to="coder", text=f"Use tabs, {TOKEN}.").status == 202
    assert served.post(f"/runs/{run}/resume").status == 409
    assert served.post(f"/runs/{run}/answers", id="w9", text="yes").status == 409
    assert served.post(f"/runs/{run}/answers", id=waiting["id"], text="Keep it.").status == 202
    assert served.post(f"/runs/{run}/answers", id=waiting["id"], text="yes").status == 409
    assert TOKEN not in str(served.events(run))
    assert "Use tabs" in models.requests[-1].news and "Keep it." in models.requests[-1].news
    assert served.get(f"/runs/{run}/files").json == [{"path": "x", "size": 5}]


def test_stop_and_resume(served, goals):
    goals["HALT"] = [Say("Finished.", gate=(gate := Gate()))]
    run = served.submit("HALT")
    gate.wait_until_reached()
    assert served.post(f"/runs/{run}/stop").json["status"] == "stopped"
    gate.open()
    assert served.post(f"/runs/{run}/resume").status == 200
    assert served.result(run)["status"] == "done"
    assert served.post(f"/runs/{run}/resume").status == 409
    served.post(f"/runs/{run}/messages", text="One more thing.")
    assert served.post(f"/runs/{run}/resume").status == 200
    assert len(served.result(run)["tasks"]) == 2


def test_a_budget_rises_only_to_the_teams(served, goals):
    goals["THRIFT"] = [DONE]
    run = served.submit("THRIFT", usd=0.000001)
    assert served.result(run)["status"] == "stopped"
    assert served.post(f"/runs/{run}/resume", usd=1.01).status == 403
    assert served.post(f"/runs/{run}/resume", usd=1).status == 200
    assert served.result(run)["status"] == "done"


def test_downloads_are_inert_and_stay_in_the_workspace(served, finished):
    root, files = Path(finished["workspace"]), f"/runs/{finished['run']}/files"
    (root / ".env").write_text("KEY=1")
    (root / "link").symlink_to(served.folder / "teams.yaml")
    (root / "out").symlink_to(served.folder)
    os.mkfifo(root / "pipe")
    assert served.get(files).json == [{"path": "site/índex page.html", "size": 18}]
    page = served.get(f"{files}/site/%C3%ADndex%20page.html")
    assert (page.data, page.headers["Content-Type"]) == (b"<script>1</script>", "application/octet-stream")
    assert page.headers["Content-Disposition"] == "attachment; filename*=UTF-8''%C3%ADndex%20page.html"
    outside = [
        "../../teams.yaml",
        "%2e%2e/%2e%2e/teams.yaml",
        str(served.folder / "teams.yaml"),
        "link",
        "out/teams.yaml",
    ]
    for path in [*outside, ".env", "pipe", "site", "", "a%00b", "x" * 300]:
        assert served.get(f"{files}/{path}").status == 404, path


def test_only_its_own_runs_are_listed_a_page_at_a_time(served, goals):
    goals["LIST"] = [DONE]
    first, deleted, last = (served.result(served.submit("LIST"))["run"] for _ in range(3))
    served.run_folder(deleted).path.rename(served.run_folder("other").path)
    assert [served.get(f"/runs/{run}").status for run in ("other", deleted)] == [404, 404]
    assert [run["run"] for run in served.get("/runs?limit=2").json] == [last, first]
    assert [run["run"] for run in served.get(f"/runs?limit=1&before={last}").json] == [first]


def test_a_client_can_ask_for_an_output(served, goals):
    goals["COUNT"] = [call("task_complete", output="many"), call("task_complete", output=3)]
    run = served.submit("COUNT", output={"type": "integer"})
    assert served.events(run)[-1]["output"] == served.show(run)["output"] == 3
    refused = served.post("/runs", goal="COUNT", output={"type": "count"})
    assert refused.status == 422 and "not a valid JSON Schema" in refused.json["detail"]
