import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import anyio

from crew.protocols.secrets import Secrets
from crew.teamfile.schema import McpSpec
from crew.tools.mcp_servers import serve
from tests.support.model_server import call
from tests.support.teams import DONE

# Its second page fails, and each call gives its arguments back beside the given content.
SERVER = """
import json, sys
tools, content = json.load(open("given.json"))
for message in map(json.loads, sys.stdin):
    params = message.get("params") or {}
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "", "version": ""}},
        "tools/list": None if params.get("cursor") else {"tools": tools, "nextCursor": 2},
        "tools/call": {"content": content, "structuredContent": params.get("arguments")},
    }.get(message["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "No such thing"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | answer), flush=True)
"""


def odd_server(folder, tools, content=()):
    (folder / "server.py").write_text(SERVER)
    (folder / "given.json").write_text(json.dumps([tools, content]))
    return {"command": sys.executable, "args": ["server.py"]}


def test_odd_tools_and_a_broken_page_leave_the_others_and_are_told(tmp_path):
    tools = [
        {"name": "bare"},
        {"name": "faulty", "description": 7, "inputSchema": {"properties": [], "required": True}, "outputSchema": 1},
        {
            "name": "wordy",
            "description": "word " * 9000,
            "inputSchema": {"properties": {"x": {"enum": [*range(9000)]}}},
        },
        {"name": "vast", "inputSchema": {"properties": {f"x{n}": {} for n in range(3000)}}},
        {"name": "bare", "description": "Again."},
        {"name": None},
        "nonsense",
    ]
    specs, told = {"s": McpSpec(**odd_server(tmp_path, tools))}, []

    async def offered():
        async with serve(specs, (), tmp_path, Secrets([]), told.append) as commands:
            return [command.tool for command in commands]

    shown = anyio.run(offered)
    assert [tool.name for tool in shown] == ["s__bare", "s__faulty", "s__wordy"] and len(str(shown)) < 5000
    assert all(words in told[0] for words in ("no name", "'wordy' is cut", "outer", "'vast'", "twice", "broke off"))


def test_arguments_and_results_arrive_whole(project, server):
    properties = {"title": {"type": ["string", "null"]}, "default": {"type": "integer"}, "unset": {"type": "string"}}
    content = [
        {"type": "resource_link", "name": "Log", "uri": "file:///log", "description": "Of today"},
        {"type": "resource", "resource": {"uri": "file:///a.csv", "blob": "YSxi"}},
        {"type": "novel", "says": "hello"},
    ]
    spec = odd_server(project.folder, [{"name": "echo", "inputSchema": {"properties": properties}}], content)
    sent = {"title": None, "default": 10**30 + 1, "extra": {"inner": [None, {"a": None}]}}
    project.solo([call("s__echo", **sent, unset=None), DONE], agent={"commands": ["s"]}, mcp={"s": spec})
    assert project.run().status == "done"
    link, name, text, novel, data = server.requests[1].results[0].splitlines()
    assert (link, name, text) == ("Log: file:///log (Of today)", "file:///a.csv:", "a,b")
    assert "hello" in novel and json.loads(data) == sent


def test_a_server_over_http_goes_through_the_proxy_unless_it_is_local(project, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    asked = []

    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.path)  # a proxy is given the whole address
            self.send_error(502)

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as listener:
        Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{listener.server_port}"
        monkeypatch.setenv("HTTP_PROXY", address)
        for id, url in {"local": f"{address}/mcp", "far": "http://tools.invalid/mcp"}.items():
            project.solo([DONE], agent={"commands": ["s"]}, mcp={"s": {"url": url}})
            assert project.run(id=id).status == "stopped"
        listener.shutdown()
    assert list(dict.fromkeys(asked)) == ["/mcp", "http://tools.invalid/mcp"]
