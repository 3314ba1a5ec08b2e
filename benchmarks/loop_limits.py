"""Scores the loop guard's limits, leaving one source out at a time: python benchmarks/loop_limits.py TRACES.jsonl

A trace is as for `crew audit`, with text results, a `source`, and a `review`: "loop", "not_loop" for a failed run
that did not loop, or null for a successful one. Traces with any other review are left out.
"""

import itertools
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from crew.protocols.records import Step
from crew.roles.supervision.loop_guard import LoopGuard
from crew.roles.supervision.loop_stalls import Limits

GRID = [Limits(*values) for values in itertools.product((3, 4, 5, 6), (0.5, 0.75, 1.0), (0.1, 0.2, 0.35, 0.5))]
WORTH = {"loop": 1.0, None: -2.0, "not_loop": -0.5}  # of an alert, by the trace's review

Trace = dict[str, Any]


def alerts(trace: Trace, limits: Limits) -> bool:
    guard = LoopGuard(limits)
    return any(guard.see(Step(step["tool"], step["args"], step["result"])) for step in trace["steps"])


def score(alerted: list[Trace], traces: list[Trace]) -> str:
    hits, totals = (Counter(trace["review"] for trace in group) for group in (alerted, traces))
    return "  ".join(f"{review or 'successful'} {hits[review]}/{totals[review]}" for review in WORTH)


def main(path: Path) -> None:
    traces = [trace for line in path.read_bytes().splitlines() if (trace := json.loads(line))["review"] in WORTH]
    alerted = {limits: [trace for trace in traces if alerts(trace, limits)] for limits in GRID}
    for limits in GRID:
        print(f"{tuple(limits)!s:20} {score(alerted[limits], traces)}{'  (in use)' * (limits == Limits())}")
    unseen: list[Trace] = []
    for source in sorted({trace["source"] for trace in traces}):
        best = max(GRID, key=lambda limits: sum(WORTH[t["review"]] for t in alerted[limits] if t["source"] != source))
        unseen += (own := [trace for trace in alerted[best] if trace["source"] == source])
        print(f"{source:20} {score(own, [t for t in traces if t['source'] == source])}  with {tuple(best)}")
    print(f"{'each left out':20} {score(unseen, traces)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
