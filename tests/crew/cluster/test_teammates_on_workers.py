from tests.crew.runtime.test_teammates import once, someone_waits
from tests.support.teams import DONE, statuses, task, write


def test_a_check_runs_again_on_the_teammates_finished_file(project, server, cluster):
    project.team("coder", plan=[task("a", check="sh b.sh"), task("b")])
    server.scripts = {
        "coder/a": [once((project.work / "b.sh").exists, DONE)],
        "coder/b": [write("b.sh", "if true; then\n"), once(someone_waits(project), write("b.sh", "true\n")), DONE],
    }
    assert statuses(project.run(scheduler=cluster.address)) == {"a": "done", "b": "done"}
    assert len(server.seen("coder/a")) == 1
