import json
import socket
import subprocess
import sys

import psutil
import pytest

import crew
from crew.tools import mcp_connection, mcp_servers
from tests.support.model_server import call, together
from tests.support.teams import DONE, eventually

# Written from the protocol, so that it starts at once and can misbehave. It lists one tool to a page.
PLAIN = """
import json, os, subprocess, sys, time
NAMES = ["about", "crash", "hang", "write", "fail", "a.b", "a_b", "long" * 20]
print("A banner that is no JSON", flush=True)
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"])
for line in sys.stdin:
    message = json.loads(line)
    params, method = message.get("params") or {}, message["method"]
    name, answer = params.get("name"), {"error": {"code": -32601, "message": "Method not found"}}
    if method == "initialize":
        info = {"name": "plain", "version": "1"}
        answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    elif method == "tools/list":
        page = int(params.get("cursor") or 0)
        tools = [{"name": NAMES[page], "inputSchema": {"type": "object"}}]
        answer = {"result": {"tools": tools} | ({"nextCursor": str(page + 1)} if NAMES[page + 1:] else {})}
    elif method == "tools/call":
        print(name, file=open("calls", "a"), flush=True)
        if name == "crash":
            sys.exit("Out of cheese")
        if name == "hang":
            time.sleep(99)
        if name == "write":
            print("x", file=open("work/made.txt", "w"), flush=True)
        about = {"pids": [os.getpid(), child.pid], "cwd": os.getcwd(), "env": dict(os.environ)}
        text = json.dumps(about) if name == "about" else name
        answer = {"result": {"content": [{"type": "text", "text": text}], "isError": name == "fail"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | answer), flush=True)
"""
OVER_HTTP = """
import socket, sys, uvicorn
from mcp.server import MCPServer
from starlette.responses import Response
server = MCPServer("sums")
@server.tool()
def add(a: int, b: int) -> int:
    return a + b
inner = server.streamable_http_app()
async def app(scope, receive, send):
    known = scope["type"] != "http" or (b"authorization", b"Bearer open-sesame-42") in scope["headers"]
    await (inner if known else Response(status_code=401))(scope, receive, send)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([socket.socket(fileno=int(sys.argv[1]))])
"""


def give(project, script, commands=("s",), source=PLAIN, approve=(), **spec):
    (project.folder / "server.py").write_text(source)
    servers = {
        "s": {"command": sys.executable, "args": ["server.py"], **spec},
        "unused": {"command": "no-such-program", "args": ["${NOT_SET}"]},
    }
    project.solo([*script, DONE], agent={"commands": commands}, mcp=servers, approve=approve)


def results(project):
    ended = project.run()
    assert ended.status == "done", ended.reason
    return project.server.requests[-1].results


def gone(about):
    pids = json.loads(about)["pids"]
    return not any(p.pid in pids and p.info["status"] != "zombie" for p in psutil.process_iter(["status"]))


def test_every_page_is_offered_under_valid_names(project, server):
    give(project, [lambda seen: together(*(call(name) for name in seen.tools if name[3:5] in ("a_", "lo")))])
    assert results(project) == ["a_b", "a.b", "long" * 20]
    assert server.requests[0].tools[:2] == ["s__about", "s__crash"] and "s__a_b" in server.requests[0].tools


def test_a_server_gets_no_keys_and_ends_with_the_run(project, server, monkeypatch, capfd):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-servers-1")
    monkeypatch.setenv("COLOUR", "teal")
    give(project, [call("s__about"), call("s__write")], ["s__about", "s__write"], env={"SHADE": "${COLOUR}"})
    about = results(project)[0]
    assert json.loads(about)["cwd"] == str(project.folder) and json.loads(about)["env"]["SHADE"] == "teal"
    assert "OPENAI_API_KEY" not in about and "s__crash" not in server.requests[0].tools
    assert list(project.state().tasks["a"].originals) == ["made.txt"]
    assert eventually(lambda: gone(about)) and capfd.readouterr() == ("", "")


def test_a_call_that_died_is_not_repeated(project):
    give(project, [call("s__crash"), call("s__fail")])
    died, failed = results(project)
    assert "Out of cheese" in died and "not repeated" in died and failed.endswith("fail")
    assert (project.folder / "calls").read_text().split() == ["crash", "fail"]


def test_a_death_between_calls_costs_no_call(project):
    def kill_it(seen):
        wrapper = (process := psutil.Process(json.loads(seen.results[0])["pids"][0])).parent()
        process.kill()
        eventually(lambda: not wrapper.is_running())
        return call("s__a_b")

    give(project, [call("s__about"), kill_it])
    assert results(project)[1] == "a_b"


def test_a_stuck_server_is_replaced(project, monkeypatch):
    monkeypatch.setattr(mcp_servers, "_PROBE_SECONDS", 0.1)
    give(project, [call("s__hang"), call("s__a_b")], timeout_seconds=1)
    stuck, after = results(project)
    assert "timed out after 1 seconds" in stuck and after == "a_b"


def test_a_busy_server_does_not_outlive_a_killed_crew(project, server):
    give(project, [call("s__about"), call("s__hang")])
    with project.spawn("run") as process:
        eventually(lambda: len(server.requests) == 2 and "hang" in (project.folder / "calls").read_text())
        process.kill()
    assert eventually(lambda: gone(server.requests[1].results[0]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"commands": ["s__abut"]}, "no tool 'abut'. Did you mean 's__about'?"),
        ({"approve": ["s__wirte"]}, "no tool 'wirte'"),
        ({"source": "import no_such_module"}, "No module named 'no_such_module'"),
    ],
)
def test_a_fault_at_the_start_stops_the_run_unspent(project, server, options, words):
    give(project, [], **options)
    ended = project.run()
    assert ended.status == "stopped" and words in ended.reason and not server.requests


def test_a_mute_server_stops_the_run(project, monkeypatch):
    monkeypatch.setattr(mcp_connection, "START_SECONDS", 0.1)
    give(project, [], source="import sys; sys.stdin.read()", timeout_seconds=0.2)
    assert "did not answer within 0.2" in project.run().reason


def test_what_is_not_installed_is_named(project, monkeypatch):
    give(project, [], command="no-such-program --flag")
    with pytest.raises(crew.CrewError, match="under `args`"):
        project.run()
    monkeypatch.setattr("crew.roles.extras.find_spec", lambda _: None)
    with pytest.raises(crew.CrewError, match=r"pip install .*'mcp[<>]"):
        project.run()


def test_a_server_over_http_gets_its_token(project, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", listener.fileno()
        process = subprocess.Popen([sys.executable, "-c", OVER_HTTP, str(descriptor)], pass_fds=[descriptor])
    spec = {"url": url, "headers": {"Authorization": "Bearer ${SUMS}"}}
    project.solo([call("s__add", a=40, b=2), DONE], agent={"commands": ["s"]}, mcp={"s": spec})
    try:
        monkeypatch.setenv("SUMS", "wrong")
        assert "HTTP 401" in project.run(id="refused").reason
        monkeypatch.setenv("SUMS", "open-sesame-42")
        assert results(project) == ["42"] and "sesame" not in str(project.events())
    finally:
        process.kill()
        process.wait()
    assert "could not start" in project.run(id="down").reason
