"""A real `crew serve` on loopback, and a client of it."""

import http.client
import json
import os
import re
import subprocess
import sys
from contextlib import closing
from typing import NamedTuple

from crew.memory.journal.runs import RunFolder
from tests.support.model_server import PATIENCE
from tests.support.teams import eventually, task

TOKEN = "token-7c1e9b42d0"
SERVE = [sys.executable, "-m", "crew", "serve"]


def solo(job=None, **team):
    return {"agents": ["coder"], "plan": [task("a", **job or {})], "memory": False} | team


def in_goal(scripts):
    """A script that picks its steps by a word of the goal, and goes by the length of that run's conversation."""

    def step(seen):
        steps = next(steps for word, steps in scripts.items() if word in seen.messages[1]["content"])
        return steps[min(sum(message["role"] == "assistant" for message in seen.messages), len(steps) - 1)]

    return step


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)


class ServeProcess:
    """Starts `crew serve` on a free port, and sends it requests."""

    def __init__(self, folder, model, teams, *flags, **variables):
        self.folder, self.flags, self.process = folder, flags, None
        models = {"default": model | {"max_output_tokens": 500}}
        (folder / "teams.yaml").write_text(json.dumps({"models": models, "teams": teams}))
        kept = {k: v for k, v in os.environ.items() if not re.match(r"(?i)OPENAI_|CREW_|SLACK_|.*_PROXY$", k)}
        self.env = kept | {"CREW_HOME": str(folder / "home"), "CREW_TOKEN": TOKEN} | variables

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, failed, *_):
        self.kill()
        assert failed or "Traceback" not in self.log, self.log

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def spawn(self):
        with (self.folder / "log").open("w") as log:
            command = [*SERVE, "--port", "0", *map(str, self.flags)]
            self.process = subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=log, stderr=log)
        return self.process

    def start(self):
        self.spawn()
        eventually(lambda: "Serving" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.port = int(re.search(r"at http://127\.0\.0\.1:(\d+)", self.log)[1])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0 and "Traceback" not in self.log, self.log

    def run_folder(self, run):
        return RunFolder(self.folder / "home" / "runs" / run)

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=2 * PATIENCE))

    def request(self, method, path, body=None, headers=None):
        usual = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        with self.connect() as connection:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, data, usual | (headers or {}))
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, **body):
        return self.request("POST", path, body or None)

    def submit(self, goal, **more):
        reply = self.post("/runs", goal=goal, **more)
        assert reply.status == 201, reply.data
        return reply.json["run"]

    def show(self, run):
        return self.get(f"/runs/{run}").json

    def events(self, run, headers=None):
        """Returns when the stream ends."""
        found = re.findall(r"^id: (\d+)\ndata: (.*)$", self.get(f"/runs/{run}/events", headers).data.decode(), re.M)
        events = [json.loads(data) for _, data in found]
        assert [event["seq"] for event in events] == [int(id) for id, _ in found]
        return events

    def result(self, run):
        self.events(run)
        return self.show(run)
