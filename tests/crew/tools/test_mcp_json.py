import json
import socket
import subprocess
import sys

import jsonschema
import pytest

import crew
from crew.teamfile.editor import editor_schema
from crew.teamfile.environment import Environment
from crew.teamfile.load import load_file, load_setup
from tests.crew.tools.test_mcp import OVER_HTTP, PLAIN, results
from tests.support.model_server import call
from tests.support.teams import DONE, write

SECRET = "written-down-12345"


def give(project, servers, script=(), commands=("s",), file=".mcp.json"):
    (project.folder / file).write_text(servers if isinstance(servers, str) else json.dumps({"mcpServers": servers}))
    project.solo([*script, DONE], agent={"commands": commands}, mcp=file)


def test_a_file_as_an_editor_keeps_it(project, monkeypatch):
    (project.folder / ".vscode").mkdir()
    text = """\ufeff{ // ours
      "servers": {"My Server": {"command": "${PY:-python3}", /* why */ "autoApprove": [],
        "args": ["${workspaceFolder}/a", "http://x//y,]", "${env:SHADE}", "${UNSET:-plain}",],
        "env": {"PORT": 80, "LOGIN_AUTH": "${LOGIN:-}"}},
      "off": {"command": "x", "disabled": true}, "odd": {"type": "ws"}},}"""
    give(project, text, commands=["my server__find"], file=".vscode/mcp.json")
    setup, variables = load_setup(project.file, None), {"PY": "py", "SHADE": "teal", "LOGIN": "x"}
    spec = setup.server("My_Server", variables)
    assert (spec.command, spec.cwd, spec.env["PORT"]) == ("py", str(project.folder), "80")
    assert spec.args == [f"{project.folder}/a", "http://x//y,]", "teal", "plain"]
    assert setup.granted() == {"My_Server__find"} and "LOGIN" in setup.secret_names(variables)
    (warning,) = load_file(project.file).warnings
    assert "server 'odd'" in warning and "'ws' is not supported" in warning
    assert project.folder / ".vscode/mcp.json" in Environment(setup).rules(project.folder).own_files
    jsonschema.validate(json.loads(project.file.read_text()), editor_schema())


@pytest.mark.parametrize(
    ("servers", "words"),
    [
        ('{\n"mcpServers": {]}', "line 2 is not valid JSON"),
        ("[]", "needs its servers by name"),
        ({"s": {"command": "x", "disabled": True}}, "server 's': It is disabled"),
        ({"s": {"command": "x", "env": []}}, "server 's': 'env' should be"),
        ({"s": {}}, "either 'command' or 'url'"),
        ({"s": {"command": "x", "args": ["${input:key}"]}}, "cannot ask"),
        ({"s": {"command": "x", "env": {"API_KEY": SECRET}}}, "server 's': 'API_KEY' seems to hold a secret"),
        ({"s": {"command": "x", "env": {"API_KEY": f"${{KEY:-{SECRET}}}"}}}, "seems to hold a secret"),
    ],
)
def test_an_error_names_the_file_and_the_server(project, servers, words):
    give(project, servers)
    with pytest.raises(crew.CrewError) as caught:
        crew.load(project.file)
    assert ".mcp.json" in (text := str(caught.value)) and words in text
    assert SECRET not in text and "Unknown command" not in text


def test_the_file_is_protected_and_its_secrets_are_masked(project):
    (project.work / "server.py").write_text(PLAIN)
    servers = {"s": {"command": sys.executable, "args": ["server.py"]}, "t": {"command": "x", "env": {"KEY": SECRET}}}
    script = [call("s__about"), call("read_file", path=".mcp.json"), write(".mcp.json")]
    give(project, servers, script, ["s", "read_file", "write_file"], "work/.mcp.json")
    about, read, written = results(project)
    assert json.loads(about)["cwd"] == str(project.work) and "server.py" in read and "protected" in written
    assert SECRET not in repr(project.events())


def test_a_server_over_sse(project, monkeypatch):
    monkeypatch.setenv("SUMS", "open-sesame-42")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", OVER_HTTP.replace("streamable_http_app", "sse_app"), str(listener.fileno())]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/sse"
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                server = {"type": "sse", "url": url, "headers": {"Authorization": "Bearer ${SUMS}"}}
                give(project, {"s": server}, [call("s__add", a=40, b=2)])
                assert "42" in results(project)[0]
            finally:
                process.kill()
