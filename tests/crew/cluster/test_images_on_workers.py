from tests.support.images import picture, sizes_in
from tests.support.model_server import call
from tests.support.teams import DONE


def test_a_task_on_a_worker_reads_an_image(project, server, cluster):
    (project.work / "chart.png").write_bytes(picture(40, 56))
    project.solo([call("read_file", path="chart.png"), DONE])
    assert project.run(scheduler=cluster.address).status == "done"
    assert sizes_in(server.requests[1]) == [(40, 56)]
