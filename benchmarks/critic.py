"""Counts the wrong and the right patches that a critic rejects: python -m benchmarks.critic --url URL --model NAME

A scripted coder hands in each model-written patch of critic.yaml, and gives up if it is sent back, so only the
critic's first verdict counts. Runs go through the `crew` command, or the one that $CREW names.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tests.support.model_server import PRICE, ModelServer, call

CREW = os.environ.get("CREW", "crew")
CHECK = "python3 -B -m unittest -q"


@dataclass
class Case:
    id: str
    wrong: bool
    task: str
    before: str
    old: str
    new: str
    visible: str
    hidden: str

    @property
    def after(self) -> str:
        return self.before.replace(self.old, self.new) if self.old else f"{self.before}\n\n{self.new}"

    def write(self, folder: Path, module: str, test: str) -> None:
        head = f"import unittest\n\nfrom {self.id} import *\n\n\nclass Test(unittest.TestCase):\n    def test(self):\n"
        folder.mkdir(exist_ok=True)
        (folder / f"{self.id}.py").write_text(module)
        (folder / f"test_{self.id}.py").write_text(head + textwrap.indent(test, " " * 8))


@dataclass
class Review:
    approved: bool | None  # None if the critic gave no verdict
    requests: int
    comments: str


def verify(case: Case) -> None:
    """The patch passes its visible test, and fails the hidden one only if it is wrong."""
    for test, passes in ((case.visible, True), (case.hidden, not case.wrong)):
        with tempfile.TemporaryDirectory() as folder:
            case.write(Path(folder), case.after, test)
            ran = subprocess.run(CHECK.split(), cwd=folder, capture_output=True, text=True, check=False)
        if (ran.returncode == 0) != passes:
            sys.exit(f"The case {case.id} is mislabelled:\n{test}{ran.stderr}")


def review(case: Case, coder: ModelServer, critic: dict[str, object]) -> Review:
    coder.scripts[f"coder/{case.id}"] = [
        call("read_file", path=f"{case.id}.py"),
        call("write_file", path=f"{case.id}.py", text=case.after),
        call("task_complete", summary="Done as asked, and the tests pass."),
        call("task_failed", reason="It was sent back."),
    ]
    team = {
        "agents": {"coder": None, "critic": {"model": "critic"}},
        "plan": [{"id": case.id, "agent": "coder", "description": f"In {case.id}.py: {case.task}", "check": CHECK}],
        "check": CHECK,
        "memory": False,
        "budget": {"minutes": 240, "usd": 20},
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        case.write(folder / "work", case.before, case.visible)
        document = {"models": {"default": coder.model, "critic": critic}, "teams": {"t": team}}
        (folder / "teams.yaml").write_text(yaml.safe_dump(document))
        env = os.environ | {"CREW_HOME": str(folder / "home")}
        ran, log = (
            subprocess.run([CREW, *words], cwd=folder, env=env, capture_output=True, text=True, check=False)
            for words in (["run", f"Improve {case.id}.py.", "-w", "work", "--id", "r"], ["log", "r", "--json"])
        )
    return first_review([json.loads(line) for line in log.stdout.split("\n") if line], ran.stderr)


def first_review(events: list[dict[str, Any]], errors: str) -> Review:
    thread = next((e["thread"] for e in events if e["type"] == "thread_opened" and e["kind"] == "review"), None)
    own = [event for event in events if thread and event.get("thread") == thread]
    requests = sum(event["type"] == "replied" for event in own)
    outcome = next((event["outcome"] for event in own if event["type"] == "thread_closed"), None)
    if not outcome or outcome.get("imposed"):
        return Review(None, requests, outcome["text"] if outcome else errors[-500:])
    return Review(outcome["ok"], requests, outcome["text"])


def report(cases: list[Case], reviews: list[Review]) -> None:
    for case, each in zip(cases, reviews, strict=True):
        verdict = {True: "approved", False: "rejected", None: "no verdict"}[each.approved]
        label, comments = "wrong" if case.wrong else "right", " ".join(each.comments.split())
        print(f"{case.id:10} {label} {verdict:10} {each.requests} requests  {comments[:200]}")
    for label, wrong in (("wrong", True), ("right", False)):
        verdicts = [each.approved for case, each in zip(cases, reviews, strict=True) if case.wrong == wrong]
        print(f"{label} patches: {verdicts.count(False)} of {len(verdicts)} rejected, {verdicts.count(None)} unjudged")
    print(f"requests per review: {sum(each.requests for each in reviews) / len(reviews):.2f}")


def main() -> None:
    cases = {each["id"]: Case(**each) for each in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", help="the base URL of the critic's Chat Completions server")
    parser.add_argument("--model", help="the critic's model")
    parser.add_argument("--key-env", help="the variable that holds the server's key")
    parser.add_argument("--at-once", type=int, default=6, help="how many cases run side by side")
    parser.add_argument("--only", nargs="+", choices=sorted(cases), metavar="ID", help="just these cases")
    parser.add_argument("--verify", action="store_true", help="check the cases' labels, and ask no model")
    args = parser.parse_args()
    if not (args.verify or (args.url and args.model)):
        parser.error("give --url and --model, or --verify")
    chosen = [cases[id] for id in args.only or cases]
    random.Random(0).shuffle(chosen)
    for case in chosen:
        verify(case)
    print(f"{len(chosen)} cases are labelled correctly, {sum(case.wrong for case in chosen)} as wrong.", flush=True)
    if args.verify:
        return
    # The price is nominal: it lets a model run whose price Crew does not know.
    critic = {"name": args.model, "base_url": args.url, "price": PRICE, "context_tokens": 128_000}
    critic |= {"timeout_seconds": 3600} | ({"api_key_env": args.key_env} if args.key_env else {})
    with ModelServer() as coder, ThreadPoolExecutor(args.at_once) as pool:
        report(chosen, list(pool.map(lambda case: review(case, coder, critic), chosen)))


if __name__ == "__main__":
    main()
