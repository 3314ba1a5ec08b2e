"""Fake runs, written straight into a journal, for testing code that only reads one."""

import itertools
from contextlib import closing

from msgspec.structs import replace

from crew.memory.journal.runs import new_run
from crew.memory.journal.store import row
from crew.memory.locks import try_lock
from crew.memory.versions import Content, Versions
from crew.protocols import events as ev
from crew.protocols.records import Agent, Budget, Call, Cost, Outcome, Task

START = 1_790_000_000


class FakeRun:
    """Stands in for a run's process: it holds the lock and appends events. They are a second apart."""

    def __init__(self, id="r1", goal="Reach the goal.", agents=("manager", "coder"), setup=None):
        self.folder, self._numbers, self._clock = new_run(id), itertools.count(1), itertools.count(START)
        self.lock, self.journal = try_lock(self.folder.lock_path), self.folder.journal()
        self.add(ev.RunStarted(id, goal, "work", "dev", Budget(2, 2_000_000, 30, 60), setup or {}))
        self.add(*(ev.AgentJoined(Agent(name, name, "", ())) for name in agents))

    def close(self):
        self.lock.close()
        self.journal.close()

    def add(self, *events, drafts=None):
        self.journal.append([row(replace(event, time=next(self._clock))) for event in events], drafts)

    def posted(self):
        return [event for _, event in self.journal.posted(0)]

    def start(self, id, agent="coder"):
        """A task, in a conversation of the same name."""
        self.add(ev.Planned((Task(id, agent, f"Do {id}."),)), ev.ThreadOpened(agent, "task", "", id, thread=id))

    def think(self, thread):
        self.add(ev.CallStarted(number := next(self._numbers), "default", Cost(0.05, 9000, 900), thread=thread))
        return number

    def reply(self, thread, text="", name="", args=None, reasoning=""):
        calls = (Call("k", name, args or {}),) if name else ()
        cost = ev.CallEnded(self.think(thread), Cost(0.031, 21_000, 800), thread=thread)
        self.add(cost, ev.Replied(text, reasoning, calls, thread=thread))

    def step(self, thread, text, name, args, result="Done.", *effects, ok=True, setback=False):
        self.reply(thread, text, name, args)
        self.add(*(replace(effect, thread=thread) for effect in effects))
        self.add(ev.CommandFinished("k", result, ok, setback, thread=thread))

    def change(self, path, before, after):
        with closing(Versions(self.folder.path)) as versions:
            kept = [text and versions.keep(Content(text.encode(), 0o100644)) for text in (before, after)]
            versions.commit()
        return ev.FileChanged(path, *kept)


def dev_run(id="dates"):
    """A made-up run of the `dev` team, midway, with something of every kind."""
    agents = ("manager", "researcher", "coder", "tester", "critic", "reflector")
    run = FakeRun(id, "Write a library that parses dates in English, Chinese and Korean, with tests.", agents)
    tasks = (
        Task("formats", "researcher", "List the date formats to accept.", outputs=("formats.md",)),
        Task("parser", "coder", "Write parse(text) in dates.py.", ("formats",), check="pytest -q"),
        Task("tests", "tester", "Test every format, and leap years.", ("formats",)),
        Task("cli", "coder", "Add a command that prints ISO dates.", ("parser",)),
        Task("readme", "researcher", "Write the README.", ("cli", "tests")),
    )
    run.add(ev.ThreadOpened("manager", "lead", "Plan the work.", thread="m"))
    run.step("m", "Formats first, then code and tests side by side.", "plan", {}, "Planned.", ev.Planned(tasks))
    run.add(ev.Waiting("news", thread="m"), ev.ThreadOpened("researcher", "task", "Brief.", "formats", thread="f"))
    notes = "# Formats\n\n| language | example |\n| --- | --- |\n"
    notes += "| Chinese | 2024年2月29日 |\n| Korean | 2024년 2월 29일 |\n"
    run.step("f", notes, "write_file", {"path": "formats.md"}, "Wrote it.", run.change("formats.md", None, notes))
    run.add(ev.ThreadOpened("critic", "review", "Brief.", "formats", "f", thread="r"))
    run.reply("r", "", "review")
    run.add(ev.ThreadClosed(Outcome(True, "Each format has an example."), thread="r"))
    run.add(ev.TaskEnded("formats", "done", "Three families of formats, in `formats.md`.", thread="f"))
    run.add(ev.ThreadOpened("coder", "task", "Brief.", "parser", thread="p"))
    run.add(ev.ThreadOpened("tester", "task", "Brief.", "tests", thread="t"))
    first = 'import re\nfrom datetime import date\n\nPATTERN = re.compile(r"(\\d+)[-年](\\d+)[-月](\\d+)")\n'
    second = first.replace("[-年]", "[-年년] ?").replace("[-月]", "[-月월] ?")
    run.step("p", "", "write_file", {"path": "dates.py"}, "Wrote it.", run.change("dates.py", None, first))
    run.step("t", "", "read_file", {"path": "formats.md"}, notes)
    output = "..F.\nFAILED test_dates.py::test_korean - ValueError: '2024년 2월 29일'\n1 failed, 3 passed in 0.04s"
    check = ev.Checked("parser", "pytest -q", False, output)
    run.step("p", "", "task_complete", {}, "The check failed.", check, ok=False, setback=True)
    run.add(ev.ThreadOpened("reflector", "reflection", "Brief.", thread="x"))
    run.add(ev.Alert("drift", "tests", "Time zones are not in the goal. Test the formats first.", thread="x"))
    run.add(ev.ThreadClosed(Outcome(True, "drifting"), thread="x"))
    run.add(ev.Message("human", "coder", "Accept spaces too: 请支持空格, 공백도 허용해 주세요.", id="m1"))
    run.add(ev.MessagesRead(("m1",), thread="p"))
    said = "Korean writes **년** and **월** with a space after each, so `PATTERN` needs both."
    run.step("p", said, "edit_file", {"path": "dates.py"}, "Edited.", run.change("dates.py", first, second))
    run.reply("t", "", "shell", {"command": "pytest -q test_dates.py"})
    run.think("p")
    run.add(drafts={"p": ("", "Now the leap years: 29 February must fail in 2023 and")})
    return run
