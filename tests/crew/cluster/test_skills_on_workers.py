from tests.crew.tools.test_skills import put, use
from tests.support.model_server import call
from tests.support.teams import DONE


def test_a_task_on_a_worker_uses_a_skill(project, server, cluster):
    put(project.work / ".claude/skills/otters", **{"go.sh": "echo $((6*7))"})
    project.solo([use("otters"), call("shell", command="sh .claude/skills/otters/go.sh"), DONE])
    assert project.run(scheduler=cluster.address).status == "done"
    body, ran = server.requests[-1].results
    assert "Count twice." in body and "42" in ran
