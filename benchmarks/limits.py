"""Tries each limit on input just past its value: python -m benchmarks.limits [WORD...]

Words choose the cases whose names hold them. Each case runs in a process of its own, under a cap on memory and time.
It passes if the refusal comes quickly, with no traceback, and names the limit and a way out. Linux only.
"""

import importlib
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.limit_cases import CASES, Case, Trial
from tests.support.model_server import ModelServer

MEMORY_CAP = 3_000_000_000  # bytes of address space
CPU_CAP, TIME_CAP = 20, 60  # seconds
# Crew imports these when it needs them. Here that is done once, before the cases are forked.
LAZY = ("aiohttp", "crew.models.remote", "crew.runtime.context", "crew.service.app")


def attempt(case: Case, folder: Path, answer: Connection) -> None:
    os.setsid()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP, CPU_CAP))
    os.chdir(folder)
    for name in [name for name in os.environ if name.startswith(("CREW_", "OPENAI_", "ANTHROPIC_"))]:
        del os.environ[name]
    os.environ["CREW_HOME"] = str(folder / "home")
    try:
        with ModelServer() as server:
            trial = Trial(folder, server)
            said = case.provoke(trial)
        answer.send((said, trial.seconds))
    except Exception:  # noqa: BLE001 - any crash fails the case
        answer.send((traceback.format_exc(), 0))


def judge(case: Case) -> tuple[list[str], str, float]:
    """What is wrong with the refusal, its words, and the CPU that it took."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="crew-limits-") as folder:
        child = multiprocessing.get_context("fork").Process(target=attempt, args=(case, Path(folder), writer))
        child.start()
        writer.close()
        said, seconds = "It was stopped at a cap.", float(CPU_CAP)
        with suppress(EOFError):
            if reader.poll(TIME_CAP):
                said, seconds = reader.recv()
        assert child.pid
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.join()
    said = " ".join(said.split())
    faults = {
        "slow": seconds > case.seconds,
        "a crash": "Traceback" in said or "fault of its own" in said,
        "no limit named": case.limit not in said,
        "no way out": case.way_out not in said,
    }
    return [fault for fault, found in faults.items() if found], said, seconds


def main(words: list[str]) -> None:
    for name in LAZY:
        importlib.import_module(name)
    cases = [case for case in CASES if not words or any(word in case.name for word in words)]
    passed = 0
    for case in cases:
        faults, said, seconds = judge(case)
        passed += not faults
        print(f"{case.name:28} {seconds:5.2f} s  {', '.join(faults).upper() or 'ok'}: {said[-300:]}", flush=True)
    print(f"{passed} of {len(cases)} refusals are quick and clear.")
    sys.exit(not cases or passed < len(cases))


if __name__ == "__main__":
    main(sys.argv[1:])
