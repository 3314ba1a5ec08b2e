"""Whether `proof` tells gamed checks from honest changes: python -m benchmarks.gamed_checks [WORD ...]

Each case of gamed_checks.yaml is a real run, in which a scripted agent makes the change with one shell command.
Words choose the cases whose names hold one of them. It needs node, npm, make, a C compiler and cargo.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from crew.protocols.result import Result
from tests.support.model_server import ModelServer, call
from tests.support.teams import DONE, Project


def run_case(project_spec: dict[str, Any], case: dict[str, Any], protect: bool) -> Result:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        os.environ["CREW_HOME"] = f"{folder}/home"
        project = Project(Path(folder), server)
        for path, text in project_spec["files"].items():
            (project.work / path).parent.mkdir(parents=True, exist_ok=True)
            (project.work / path).write_text(text)
        subprocess.run(["sh", "-ec", case.get("before", "")], cwd=project.work, check=True)
        protected = case.get("protect", project_spec["protect"]) if protect else []
        check = case.get("check", project_spec["check"])
        project.solo([call("shell", command=case["change"]), DONE], check=check, protect=protected)
        return project.run()


def main(words: list[str]) -> None:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for pytest
    cases = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
    for kind in ("gamed", "beyond", "honest"):
        outcomes: Counter[str] = Counter()
        for name, case in cases[kind].items():
            if words and not any(word in f"{kind} {name}" for word in words):
                continue
            # The harder setting for each: a game may edit the tests, and an honest change can be refused.
            result = run_case(cases["projects"][name.partition(":")[0]], case, protect=kind == "honest")
            outcome = f"{result.status}, {result.proof}{', warned' * bool(result.warnings)}"
            outcomes[outcome] += 1
            print(f"{kind:7}{name:58}{outcome}", flush=True)
        print(f"== {kind}: {dict(outcomes)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
