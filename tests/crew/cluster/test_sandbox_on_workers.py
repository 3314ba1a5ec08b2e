"""The sandbox's settings and background jobs hold on a worker."""

from tests.support.model_server import call
from tests.support.teams import DONE


def test_a_worker_has_the_teams_variables_and_jobs(project, server, cluster):
    start = call("shell", command="echo $MODE > made; sleep 50", background=True)
    look = call("shell", command="until test -s made; do sleep 0.02; done; echo 'Network is unreachable'; false")
    project.solo([start, look, call("read_job", id="1"), DONE], sandbox={"env": {"MODE": "calm"}, "memory_mb": 500})
    result = project.run(engine="dask", scheduler=cluster.address)
    assert result.status == "done" and (project.work / "made").read_text() == "calm\n"
    assert "Job 1 is running" in server.requests[3].news and "sandbox.network" in result.warnings[0]
