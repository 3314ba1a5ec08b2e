"""The sandbox's settings and jobs, from a team file to the result."""

import pytest

import crew
from crew.protocols.errors import CrewError
from tests.support.model_server import call
from tests.support.teams import DONE

START = call("shell", command="echo up-$((6*7)); sleep 50", background=True)


def test_a_setup_is_tried_until_it_has_passed_and_never_again(project, server):
    setup = "echo x >> tries; test -e ready || { echo missing-$((6*7)); exit 3; }"
    project.solo([DONE], sandbox={"setup": setup}, check="true")
    result = project.run(tokens=1)
    assert result.status == "stopped" and "missing-42" in result.reason
    (project.work / "ready").touch()
    project.resume()
    assert not server.requests
    project.resume(tokens=100_000)
    assert project.state().status == "done" and (project.work / "tries").read_text() == "x\nx\n"


@pytest.mark.parametrize("commands", [["shell"], ["shell", "read_job", "stop_job"]])
def test_jobs_come_with_shell_and_only_their_start_needs_approval(project, server, commands):
    script = [START, call("read_job", id=1), call("stop_job", id="1"), DONE]
    project.solo(script, agent={"commands": commands}, approve=["shell"])
    running = project.start()
    project.answer("yes")
    assert running.result().status == "done"
    assert "Job 1 is running" in server.requests[2].news and "Job 1 has stopped" in server.requests[3].news


def test_a_users_function_takes_the_place_of_read_job(project, server):
    (project.folder / "own.py").write_text(
        'import crew\n@crew.command\ndef read_job(id: str) -> str:\n    "Read an advert."\n    return "Baker wanted"\n'
    )
    agent = {"commands": ["shell", "read_job"]}
    project.solo([call("read_job", id="1"), DONE], agent=agent, tools=["own.py"], approve=["shell"])
    assert project.run().status == "done" and "Baker wanted" in server.requests[1].news


def test_a_refused_host_is_a_warning(project, server):
    ask = "printf 'CONNECT 127.0.0.1:1 HTTP/1.1\\r\\n\\r\\n' >&3; cat <&3"
    shell = call("shell", command=f"exec 3<> /dev/tcp/127.0.0.1/${{https_proxy##*:}}; {ask}")
    project.solo([shell, shell, DONE], sandbox={"network": ["example.org"]})
    assert ["sandbox.network" in warning for warning in project.run().warnings] == [True]


@pytest.mark.parametrize(
    ("sandbox", "words"),
    [
        ({"network": ["https://example.org/"]}, "HOST:PORT"),
        ({"network": "ture"}, "true, false or a list"),
        ({"env": {"A B": "1"}}, "cannot be a variable"),
        ({"env": {"DB_PASSWORD": "hunter22"}}, "secret"),
        ({"read": ["/proc/self"]}, "Name a folder"),
        ({"memory_mb": 0}, "memory_mb"),
    ],
)
def test_a_bad_setting_is_explained(project, sandbox, words):
    project.solo([], sandbox=sandbox)
    with pytest.raises(CrewError, match=words):
        crew.load(project.file)
