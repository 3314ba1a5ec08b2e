import os
import pickle
import subprocess
import sys
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crew.protocols.events import FileChanged, Planned, TaskEnded
from crew.protocols.records import Step, Task
from crew.roles.supervision.loop_guard import LoopGuard
from tests.support.model_server import call
from tests.support.teams import plan, task

NAMES = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "rowan", "yew"]
FILLER = "Some lines that never change.\n" * 300


def name(n):
    return NAMES[n % 12] + NAMES[n // 12 % 12]


def shell(command, output, code=0):
    return Step("shell", {"command": command}, f"{output}\n[Exit code {code}.]", code)


def write(path, text):
    return Step("write_file", {"path": path, "text": text}, f"Wrote {path}.")


def read(path, text):
    return Step("read_file", {"path": path}, text)


def exchange(said, heard):
    return [
        Step("send_message", {"to": "tester", "text": said}, "Sent."),
        Step("wait", {}, "A message has come."),
        Step("message", {"from": "tester"}, heard),
    ]


def planned(*tasks):
    """A plan and its report, each with its events, from (id, description, status, text) for each task."""
    args = {"tasks": [{"id": id, "agent": "coder", "description": description} for id, description, *_ in tasks]}
    report = "\n".join(f"{id} {status} {text}" for id, _, status, text in tasks)
    return [
        (Step("plan", args, "Accepted."), [Planned(tuple(Task(**task) for task in args["tasks"]))]),
        (Step("report", {}, report), [TaskEnded(id, status, text) for id, _, status, text in tasks]),
    ]


def with_events(steps):
    steps = steps if isinstance(steps, list) else [steps]
    return [(step, []) if isinstance(step, Step) else step for step in steps]


def play(turn, turns=60, guard=None):
    """The findings, each with the number of requests that had been made by then."""
    guard, requests, findings = guard or LoopGuard(), 0, []
    for n in range(turns):
        for step, events in with_events(turn(n)):
            requests += step.tool not in ("message", "report")
            if finding := guard.see(step, events):
                findings.append((requests, finding))
    return findings


def wording(n):
    return " ".join(["tide", "tables", *NAMES[n % 12 :][: 1 + n % 2], f"harbour{name(n)}"])


THANKS = ["Thanks!", "Thank you so much.", "You're welcome, great work!", "Much appreciated.", "Cheers, thanks again."]
HANDOFFS = ["Please fix the build.", "No, you fix the build.", "The build? You fix it.", "Can you fix the build?"]
EXCUSES = ["There is no key.", "The door has no key at all.", "No key could be found there."]

LOOPS = {
    "one call": (8, lambda n: read("a.txt", "a")),
    "one error": (8, lambda n: read("b.txt", "Error: There is no b.txt.")),
    "timings": (8, lambda n: shell("make test", f"10:15:{n:02} 1 failed in {n * 1.7:.2f}s, took {n} ms", 1)),
    "ids": (8, lambda n: shell("make", f"job {uuid.UUID(int=3**n)} at 0x7f00{n:04x}, pid {n}, t={1800000000 + n}")),
    "a long log": (8, lambda n: shell("make", f"{FILLER}took {n * 7}ms\n{FILLER}1 failed in {n * 7}s", 2)),
    "a long answer": (8, lambda n: shell("make", f"took {n * 7}ms\n{FILLER}done in {n * 7}s")),
    "prose": (8, lambda n: Step("reply", {"text": f"Pondering {name(n)}."}, "Use a command.")),
    "a cycle of two": (16, lambda n: read(NAMES[n % 2], "text")),
    "a cycle of five": (16, lambda n: read(NAMES[n % 5], NAMES[n % 5])),
    "an edit undone": (16, lambda n: [write("a.py", NAMES[n % 2]), shell("pytest", f"test_{n % 2} failed", 1)]),
    "an error under new calls": (16, lambda n: shell(f"python app.py --mode {n}", "No module named yaml", 1)),
    "an error between looks": (
        26,
        lambda n: [Step("edit_file", {"old": name(n)}, "Error: That text is not in a.py."), read("a.py", FILLER)],
    ),
    "rewordings that find nothing": (16, lambda n: Step("web_search", {"query": wording(n)}, "No results.")),
    "rewordings that are echoed": (16, lambda n: Step("recall", {"query": wording(n)}, f"No hits for {wording(n)}.")),
    "rewordings that find the same": (16, lambda n: Step("web_search", {"query": wording(n)}, FILLER)),
    "thanks": (16, lambda n: exchange(THANKS[n % 5], THANKS[n * 2 % 5])),
    "a job passed back": (16, lambda n: exchange(HANDOFFS[n % 4], HANDOFFS[(n + 1) % 4])),
    "replanning": (8, lambda n: planned((f"try{n}", "Open the door.", "failed", "There is no key."))),
    "replanning one id": (8, lambda n: planned(("door", "Open the door.", "failed", "There is no key."))),
    "replanning in new words": (8, lambda n: planned((name(n), wording(n), "failed", EXCUSES[n % 3]))),
    "replanning with a count": (8, lambda n: planned((f"t{n}", f"Attempt {n}", "failed", f"No key (attempt {n})."))),
    "replanning many": (8, lambda n: planned(*[(f"t{n}-{i}", NAMES[i], "failed", "No network.") for i in range(12)])),
    "replanning beside busywork": (
        8,
        lambda n: planned((f"look{n}", name(n), "done", "Looked."), (f"t{n}", "Open the door.", "failed", "No key.")),
    ),
    "a plan refused": (8, lambda n: Step("plan", {"tasks": [{"id": f"t{n}"}]}, f"Error: t{n}: no such agent.")),
}

HEALTHY = {
    "many files of one form": lambda n: write(f"page{n}.md", f"# Page {n}"),
    "a file with an alarming name": lambda n: write("invalid.json", wording(n)),
    "files that differ in a number": lambda n: read(f"data/0_{n}.txt", f"FILE 0_{n} line of text\n" * 40),
    "identical files": lambda n: read(f"vendor/{name(n)}/LICENSE", FILLER),
    "files that are error logs": lambda n: read(f"logs/{n}.log", "ERROR: the disk is full"),
    "silent commands": lambda n: shell(f"sed -i s/{name(n)}/{name(n + 5)}/ app.py", ""),
    "two silent commands for each item": lambda n: [
        shell(f"svc stop {name(n)}", ""),
        shell(f"svc start {name(n)}", ""),
    ],
    "notes that are confirmed": lambda n: Step("remember", {"text": f"Note the {wording(n)}"}, "Noted."),
    "like commands that change files": lambda n: (
        shell(f"./tidy tide tables {wording(n)}", FILLER),
        [FileChanged("a.py", str(n), str(n + 1))],
    ),
    "a search of each file": lambda n: shell(f"grep -q TODO src/{name(n)}.py", "", 1),
    "a search for each name": lambda n: Step("search_files", {"pattern": name(n), "path": "src"}, "No matches."),
    "a search for each long name": lambda n: shell(f"grep -rn {wording(n).replace(' ', '_')} src", "", 1),
    "a test between edits": lambda n: [write("a.py", FILLER + name(n)), shell("pytest", "1 failed", 1)],
    "a test and a look between edits": lambda n: [
        write("a.py", name(n)),
        shell("pytest", "1 failed", 1),
        read("b", ""),
    ],
    "fewer failures each time": lambda n: shell(f"./fix {name(n)} && pytest", f"{FILLER}{99 - n} failed", 1),
    "polling": lambda n: shell("./status", f"{n} of 60 done"),
    "polling that fails until ready": lambda n: shell("./ready", f"{n} of 60 ready", 1),
    "a countdown": lambda n: shell("./status", f"{600 - n}s left"),
    "progress deep in a long answer": lambda n: shell("./status", f"10:15:{n:02}\n{FILLER}{n}%\n{FILLER}"),
    "paging": lambda n: Step("rows", {"offset": n * 50}, f"row {n * 50}\n{FILLER}"),
    "items known by id": lambda n: Step("archive", {"id": str(uuid.UUID(int=3**n))}, "OK"),
    "reading everything twice": lambda n: read(name(n % 10 + n // 20 * 10), FILLER),
    "talk that gets on": lambda n: exchange(f"Thanks. Part {n} is ready.", "Thanks!"),
    "a game": lambda n: exchange(f"Is it {n}?", "Higher."),
    "thanks between pieces of work": lambda n: [*exchange("Thanks!", "Thanks!"), write(name(n), "text")],
    "a chatty colleague": lambda n: Step("message", {"from": "tester"}, "Thanks!"),
    "plans that succeed": lambda n: planned((f"t{n}", f"Write chapter {n}.", "done", "Written.")),
    "plans that fail less": lambda n: planned((f"t{n}", "Fix the tests.", "failed", f"{99 - n} tests fail.")),
    "plans that meet new faults": lambda n: planned((f"t{n}", "Build it.", "failed", f"Module {name(n)} is missing.")),
    "batches with a bad item each": lambda n: planned(
        (f"a{n}", f"Fetch {name(n)}.", "done", "Fetched."), (f"b{n}", f"Fetch {name(n + 70)}.", "failed", "Gone.")
    ),
}


@pytest.mark.parametrize("kind", LOOPS)
def test_a_loop_gets_advice_and_then_ends(kind):
    limit, turn = LOOPS[kind]
    findings = play(turn)
    advised, first = findings[0]
    ended = next(requests for requests, finding in findings if finding.fatal)
    assert not first.fatal and first.advice and first.evidence
    assert advised + (1 if "replanning" in kind else 2) <= ended <= limit


@pytest.mark.parametrize("kind", HEALTHY)
def test_repetitive_progress_is_left_alone(kind):
    assert play(HEALTHY[kind]) == []


def test_a_batch_of_failures_is_advised_but_never_ended():
    findings = play(lambda n: Step("browse", {"url": f"https://example.com/{n}"}, f"Error: Page {n} is gone."))
    assert findings and not any(finding.fatal for _, finding in findings)


def test_changes_that_share_one_long_confirmation_are_never_ended():
    findings = play(lambda n: shell(f"git mv {name(n)}.py lib/{name(n)}.py && pytest -q", FILLER))
    assert not any(finding.fatal for _, finding in findings)


def test_a_sentence_that_keeps_finding_much_the_same_is_advised_but_never_ended():
    def search(n):
        return Step("web_search", {"query": f"when is high water by the {wording(n)}"}, FILLER + name(n))

    findings = play(search)
    assert findings and not any(finding.fatal for _, finding in findings)


def test_tries_that_bring_nothing_are_found_among_steps_that_are_new():
    def turn(n):
        return [shell(f"./book --seats {n}", "The price does not add up.", 1), read(name(n), FILLER + name(n))][
            : 2 - n % 2
        ]

    findings = play(turn)
    assert findings[0][0] <= 10 and not any(finding.fatal for _, finding in findings)


def test_tasks_of_one_plan_that_fail_one_by_one_are_one_failure():
    plan, (report, endings) = planned(*[(f"t{n}", name(n), "failed", "No network.") for n in range(20)])
    assert play(lambda n: [plan, *((report, [ending]) for ending in endings)], 1) == []


def test_a_specialist_that_replans_its_parts_is_ended(project, server):
    def work(seen):
        return plan(task(f"part{seen.turn}", "tester", description="Open the door."))

    project.team({"coder": {"commands": ["plan"]}, "tester": None}, plan=[task("a")])
    server.scripts = {"coder": work, "tester": call("task_failed", reason="There is no key.")}
    assert "4 plans have ended in the same failure" in project.run().tasks[0].summary


def test_words_that_look_like_a_report_are_not_taken_for_one():
    def turn(n):
        plan, (_, endings) = planned((f"t{n}", f"Write chapter {n}.", "done", "Written."))
        return [plan, (Step("report", {}, f"- t{n} (coder) failed: There is no key."), endings)]

    assert play(turn) == []


@pytest.mark.parametrize("relief", [write("a.txt", "new"), Step("message", {"from": "human"}, "Keep trying.")])
def test_after_progress_or_new_direction_a_slip_gets_advice_again(relief):
    guard, stuck = LoopGuard(), LOOPS["one error"][1]
    play(stuck, 6, guard)
    guard.see(relief)
    assert [finding.fatal for _, finding in play(stuck, 4, guard)] == [False]


def test_the_evidence_quotes_the_call_and_its_result():
    _, finding = play(LOOPS["one error"][1])[0]
    assert "read_file(b.txt)" in finding.evidence and "There is no b.txt." in finding.evidence


def test_memory_is_bounded():
    guard = LoopGuard()
    play(lambda n: [write(name(n), FILLER + str(n)), *planned((f"t{n}", FILLER, "running", ""))], 600, guard)
    assert len(pickle.dumps(guard)) < 20_000


def test_another_process_comes_to_the_same_findings():
    script = (
        "import pickle, sys; from crew.roles.supervision.loop_guard import LoopGuard\n"
        "guard = LoopGuard(); print([guard.see(*step) for step in pickle.load(sys.stdin.buffer)])"
    )
    steps = [step for _, turn in LOOPS.values() for n in range(12) for step in with_events(turn(n))]
    env = os.environ | {"PYTHONHASHSEED": "1", "PYTHONUTF8": "1"}
    there = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(steps), env=env)
    guard = LoopGuard()
    assert there.decode().strip() == str([guard.see(*step) for step in steps])


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["tasks", "id", "from"]), inner),
    max_leaves=4,
)
TOOLS = st.sampled_from(["plan", "report", "wait", "ask", "message", "reply", "shell"])
RESULTS = st.sampled_from(["", "Error: no", "No matches.", "- 0 (coder) failed: no", "\ud800", FILLER])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.builds(Step, TOOLS, JSON, RESULTS), min_size=1, max_size=6))
def test_whatever_the_steps_advice_comes_first(steps):
    assert not any(finding.fatal for _, finding in play(lambda n: steps, 15)[:1])
