from tests.support.model_server import call
from tests.support.teams import DONE, task


def test_a_task_on_a_worker_gives_the_output(project, server, cluster):
    tasks = [task("a", when="false"), task("b", after="a")]
    project.team("coder", plan=tasks, output={"type": "array", "items": {"format": "date"}})
    server.scripts["coder"] = [DONE, *(call("task_complete", output=[day]) for day in ("soon", "2031-05-06"))]
    assert project.run(scheduler=cluster.address).output == ["2031-05-06"]
    assert "$[0]" in server.requests[2].news
