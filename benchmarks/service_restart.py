"""Checks that many runs survive a `kill -9` of `crew serve`: python -m benchmarks.service_restart [RUNS]

Each run writes a file, waits in a model call, writes another, and must pass a check in the sandbox. The server is
killed while every run is in that call, and again while they are finishing. The model is the tests' scripted server.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from tests.support.model_server import Gate, ModelServer, Say
from tests.support.serving import ServeProcess, in_goal, solo
from tests.support.teams import DONE, eventually, write


def main(count: int) -> bool:
    script = [write("first.txt"), Say(calls=write("second.txt").calls, gate=(gate := Gate())), DONE]
    team = solo({"outputs": ["first.txt", "second.txt"], "check": "cmp first.txt second.txt"})
    with (
        tempfile.TemporaryDirectory() as folder,
        ModelServer({"*": in_goal({"Job": script})}) as models,
        ServeProcess(Path(folder), models.model, {"t": team}, "--max-runs", count) as served,
    ):
        began = time.monotonic()
        runs = [served.submit(f"Goal {number}") for number in range(count)]
        eventually(lambda: len(models.requests) == 2 * count)
        megabytes = psutil.Process(served.process.pid).memory_info().rss / 1e6
        print(
            f"{models.in_flight} runs in a call at once after {time.monotonic() - began:.1f} s, in {megabytes:.0f} MB"
        )

        served.kill()
        began = time.monotonic()
        served.start()
        eventually(lambda: len(models.requests) == 3 * count)
        print(f"all in their calls again {time.monotonic() - began:.1f} s after the kill")

        gate.open()
        eventually(lambda: len(models.requests) >= 3.5 * count)
        served.kill()
        served.start()

        statuses = Counter(served.result(run)["status"] for run in runs)
        changes = [sum(event["type"] == "file_changed" for event in served.events(run)) for run in runs]
        first_calls = sum(not seen.results for seen in models.requests)
        print(f"after a second kill: {dict(statuses)}")
        print(f"finished calls made again: {first_calls - count}; files written twice: {sum(changes) - 2 * count}")
        return statuses == {"done": count} and first_calls == count and set(changes) == {2}


if __name__ == "__main__":
    sys.exit(0 if main(int(sys.argv[1]) if len(sys.argv) > 1 else 50) else 1)
