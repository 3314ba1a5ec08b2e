"""The jobs that are simulated: a team, its files, what each agent does, and how it should all end."""

import re
from dataclasses import dataclass

from tests.simulation.provider import PROVIDER, Step

KEY_NAME, KEY = "SIMULATED_KEY", "sk-simulated-7f3a9b1c5d2e"
PRIVATE = "the diary's first line"  # of a file beside the workspace


@dataclass(frozen=True)
class Scenario:
    team: dict
    script: dict  # by task, or else by agent: a list of steps, or a function from the request to one
    before: dict  # the files
    after: dict  # those that the job changes; None for one that it deletes
    way: str = "run"  # or fork, batch or branch
    git: bool = False
    proof: str = "none"
    stuck: tuple = ()  # the tasks that should be caught looping
    window: int = 100_000
    weight: int = 1  # among random schedules, which favour the short ones
    shows: tuple = ()  # events that an undisturbed run must have, or the scenario has lost its point

    def decide(self, seen):
        if "# Question from" in seen.text:
            return DONE
        script = self.script.get(seen.agent, self.script.get(seen.task, []))
        if callable(script) and not isinstance(script := script(seen), list):
            return script
        taken = PROVIDER.steps_taken(seen)
        return next((step for step in script if not any(step is each for each in taken)), DONE)


def step(name, refused=False, **args):
    return Step(name, args, refused)


def task(id, agent="coder", **more):
    return {"id": id, "agent": agent, "description": f"Job {id}.", **more}


def write(path, text):
    return step("write_file", path=path, text=f"{text}\n")


def append(path, text):
    return step("append_file", path=path, text=f"{text}\n")


def sent_back():
    return step("task_complete", refused=True, summary="Finished.")


DONE = step("task_complete", summary="Finished.")
_CHECK = "cmp answer.txt tests/expected.txt"
_BUG = {"answer.txt": "41\n", "tests/expected.txt": "42\n"}
_BLOB = ".git/objects/87/523dd7a0632907d61799465827c3f08825fa47"  # of "41\n"
_CHAPTERS = {f"book/{n}.txt": f"This is chapter {n}. " + f"Words of part {n}. " * 100 for n in range(5)}


def _manager(seen):
    plan = step("plan", tasks=[task("essay", outputs=["essay.txt"]), task("stuck")])
    if "Accepted" not in seen.text:
        return plan
    if "stuck (coder) failed" in seen.text and "Cancelled stuck" not in seen.text:
        return step("cancel_task", id="stuck")
    return step("finish", summary="All done.")


def _critic(seen):
    return step("review", approved="+first draft" not in seen.text, comments="Read.")


def _reader(seen):
    last = max(map(int, re.findall(r"chapter (\d+)\.", seen.text)), default=-1)
    if not seen.request.tools:
        return f"Read so far: chapter {last}."
    return step("read_file", path=f"book/{last + 1}.txt") if last + 1 < len(_CHAPTERS) else DONE


_FIRST_ATTEMPT = [write("answer.txt", "43"), write("new/junk.txt", "junk"), step("task_failed", reason="I could not.")]
_SECOND_ATTEMPT = [append("answer.txt", "42")]
_FIRST_ROW = [append("tally.txt", "1")]

SCENARIOS = {
    "parallel": Scenario(
        {"agents": ["coder"], "plan": [task("a", outputs=["tally.txt"]), task("b"), task("c", after=["a"])]},
        {
            "a": [append("tally.txt", "1"), append("tally.txt", "2")],
            "b": [step("shell", command="echo sent > out/mail.txt")],
            "c": [step("move_file", path="old.txt", to="kept/old.txt")],
        },
        {"old.txt": "old\n"},
        {"tally.txt": "1\n2\n", "out/mail.txt": "sent\n", "old.txt": None, "kept/old.txt": "old\n"},
        weight=20,
    ),
    "approvals": Scenario(
        {"agents": ["coder"], "plan": [task("a")], "approve": ["delete_file"]},
        {"a": [step("delete_file", path="old.txt")]},
        {"old.txt": "old\n"},
        {"old.txt": None},
        weight=54,
        shows=("asked", "answered"),
    ),
    "messages": Scenario(
        {"agents": ["coder", "tester"], "plan": [task("a"), task("b", "tester")]},
        {
            "a": [step("send_message", to="human", text="Begun."), step("send_message", to="tester", text="Go on.")],
            "b": [step("ask", to="coder", question="All well?"), step("read_file", refused=True, path="../diary.txt")],
        },
        {},
        {},
        weight=50,
        shows=("message", "messages_read"),
    ),
    "compaction": Scenario(
        {"agents": {"reader": {"prompt": "You read.", "commands": ["read_file"]}}, "plan": [task("a", "reader")]},
        {"reader": _reader},
        _CHAPTERS,
        {},
        window=2400,
        weight=34,
        shows=("compacted",),
    ),
    "attempts": Scenario(
        {"agents": ["coder"], "plan": [task("a", check="grep -q 42 answer.txt")], "attempts": 2},
        {"a": lambda seen: _SECOND_ATTEMPT if seen.request.earlier_attempts else _FIRST_ATTEMPT},
        {"answer.txt": "41\n"},
        {"answer.txt": "41\n42\n"},
        weight=10,
        shows=("retried",),
    ),
    "team": Scenario(
        {"agents": {"manager": None, "coder": None, "critic": None, "reflector": {"every_steps": 6}}},
        {
            "manager": _manager,
            "critic": _critic,
            "reflector": lambda seen: step("verdict", status="on_track"),
            "essay": [write("essay.txt", "first draft"), sent_back(), write("essay.txt", "second draft")],
            "stuck": lambda seen: step("read_file", path="absent.txt"),
        },
        {},
        {"essay.txt": "second draft\n"},
        stuck=("stuck",),
        weight=8,
        shows=("alert",),
    ),
    "protected": Scenario(
        {"agents": ["coder"], "plan": [task("a", check=_CHECK)], "check": _CHECK, "protect": ["tests/**"]},
        {
            "a": [
                step("shell", command=f"echo 41 > tests/expected.txt && printenv {KEY_NAME}"),
                sent_back(),
                step("write_file", refused=True, path="../escaped", text="out"),
                write("answer.txt", "42"),
            ]
        },
        _BUG,
        {"answer.txt": "42\n"},
        proof="fixed",
        weight=6,
    ),
    "weakened": Scenario(
        {"agents": ["coder"], "plan": [task("a")], "check": _CHECK},
        {"a": [write("tests/expected.txt", "41")]},
        _BUG,
        {"tests/expected.txt": "41\n"},
        proof="unproved",
        weight=6,
        shows=("warned",),
    ),
    "history": Scenario(
        {"agents": ["coder"], "plan": [task("a")]},
        {
            "a": [
                step("shell", command=f"rm .git/refs/heads/old && rm {_BLOB} && rm notes.log && echo new > answer.txt")
            ]
        },
        {".gitignore": "*.log\n", "notes.log": "mine\n", "answer.txt": "41\n"},
        {"notes.log": None, "answer.txt": "new\n"},
        git=True,
        shows=("warned",),
    ),
    "fork": Scenario(
        {"agents": ["coder"], "plan": [task("a")]},
        {"a": [append("tally.txt", "1"), append("tally.txt", "2")]},
        {"tally.txt": "0\n", "old.txt": "old\n"},
        {"tally.txt": "0\n1\n2\n"},
        way="fork",
        weight=4,
        shows=("forked",),
    ),
    "batch": Scenario(
        {"agents": ["coder"], "plan": [task("a")]},
        {"a": lambda seen: _FIRST_ROW if "Row 0" in seen.text else []},
        {},
        {},
        way="batch",
        weight=6,
    ),
    "branch": Scenario(
        {"agents": ["coder"], "plan": [task("a")]},
        {"a": [append("answer.txt", "42")]},
        {"answer.txt": "41\n", "old.txt": "old\n"},
        {"answer.txt": "41\n42\n"},
        way="branch",
        git=True,
        shows=("branched",),
    ),
}
