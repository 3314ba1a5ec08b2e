"""A quick slice of the simulation. It runs in other processes, since it takes over their time, threads and files."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It finds the paths of open files in /proc.")


def simulate(words):
    command = [sys.executable, "-m", "tests.simulation", "--processes", "1", *words.split()]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout[-3000:] + ran.stderr[-3000:]
    return ran.stdout


@pytest.mark.parametrize("words", ["points --every 37", "random 120"])
def test_the_promises_hold_through_every_kind_of_fault(words):
    counts = dict(line.split(": ") for line in simulate(words).splitlines())
    assert counts["violations"] == "0"
    assert all(counts[kind] != "0" for kind in ("kills", "power cuts", "failed writes"))


def test_each_planted_bug_is_caught_by_a_schedule_that_passes_without_it():
    assert simulate("planted").count(": promise ") >= 10


def test_a_seed_gives_the_same_run_in_another_process():
    first, second = (simulate("seed 928") for _ in range(2))
    assert first == second and "Died" in first
