"""Running whole teams against the scripted server, in this process or through the `crew` command."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio

import crew
from crew.launch import launcher
from crew.memory.journal import controls
from crew.memory.journal.runs import find_run
from tests.support.model_server import PATIENCE, call

DONE = call("task_complete", summary="Finished.")
FINISH = call("finish", summary="All done.")
GIVE_UP = call("finish", summary="No way.", achieved=False)
APPROVE = call("review", approved=True)


def task(id, agent="coder", **more):
    return {"id": id, "agent": agent, "description": f"Job {id}.", **more}


def plan(*tasks):
    return call("plan", tasks=list(tasks))


def write(path, text="text\n"):
    return call("write_file", path=path, text=text)


def statuses(result):
    return {task.id: task.status for task in result.tasks}


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Project:
    """A folder with a team file and a workspace. Its run is called r."""

    def __init__(self, folder, server):
        self.folder, self.server, self.work = folder, server, folder / "work"
        self.file = folder / "teams.yaml"
        self.work.mkdir()
        self.background = ThreadPoolExecutor()

    def team(self, agents, model=None, models=None, **team):
        agents = agents.split() if isinstance(agents, str) else agents
        entries = {"default": self.server.model | {"max_output_tokens": 500} | (model or {}), **(models or {})}
        self.file.write_text(
            json.dumps({"models": entries, "teams": {"t": {"agents": agents, "memory": False} | team}})
        )

    def solo(self, script, job=None, agent=None, **team):
        self.team({"coder": agent}, plan=[task("a", **job or {})], **team)
        self.server.scripts["coder"] = script

    def run(self, goal="Reach the goal.", id="r", **options):
        return crew.load(self.file).run_sync(goal, workspace=self.work, id=id, **{"minutes": 1} | options)

    def start(self, **options):
        return self.background.submit(self.run, **options)

    def resume(self, **totals):
        return anyio.run(launcher.resume(find_run("r"), print, **totals).go)

    def say(self, to, text, **options):
        controls.say(find_run("r"), to, text, **options)

    def post(self, event):
        controls.post(find_run("r"), event)

    def state(self):
        return find_run("r").state()

    def events(self):
        with closing(find_run("r").journal()) as journal:
            return [event for _, event in journal.read()]

    def question(self):
        eventually(lambda: self.server.requests)
        return next(iter(eventually(lambda: self.state().questions).values()))

    def answer(self, text):
        asked = self.question()
        controls.answer(find_run("r"), asked.id, text)

    def spawn(self, *words, **options):
        command = [sys.executable, "-m", "crew", *map(str, words)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # A suite that was started in the background has SIGINT ignored, and would pass that on.
        hears_interrupts = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
        return subprocess.Popen(command, cwd=self.folder, text=True, **pipes | hears_interrupts | options)

    def crew(self, *words, **options):
        process = self.spawn(*words, **options)
        out, err = process.communicate(timeout=2 * PATIENCE)
        assert "Traceback" not in err
        return subprocess.CompletedProcess(words, process.returncode, out, err)
