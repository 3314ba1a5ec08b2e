"""Tries many schedules, in several processes, and prints what came of them. Each function returns an exit status."""

import gc
import logging
import multiprocessing
import os
import re
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager
from functools import cache

from tests.simulation import schedules
from tests.simulation.disk import DISK
from tests.simulation.machine import Machine
from tests.simulation.planted import BUGS
from tests.simulation.promises import Violation
from tests.simulation.scenarios import SCENARIOS
from tests.simulation.schedules import Schedule
from tests.simulation.trial import Trial

_IN_MEMORY = "/dev/shm"


@contextmanager
def _scratch():
    with tempfile.TemporaryDirectory(dir=_IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else None) as _scratch.folder:
        yield


@cache
def _machine():
    gc.set_threshold(50_000)
    logging.disable()
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # by a process that died
    return Machine(tempfile.mkdtemp(dir=_scratch.folder))


@cache
def _points_of(name):
    """Those of the scenario with no fault. It runs twice, since a process does some things only once."""
    trial = [Trial(_machine(), Schedule(name)).go() for _ in range(2)][-1]
    tags = {event.__struct_config__.tag for events in trial.history.events.values() for event in events}
    assert tags >= set(SCENARIOS[name].shows), f"The scenario {name} no longer has {SCENARIOS[name].shows}."
    gc.collect()
    gc.freeze()
    return DISK.points


def _trial(given):
    """`given` is a schedule, or the seed of a random one."""
    schedule = schedules.at_random(given, _points_of) if isinstance(given, int) else given
    _points_of(schedule.scenario)
    return Trial(_machine(), schedule)


def _attempt(given):
    """What happened, in counts, and the violation if there was one."""
    trial, violation = _trial(given), None
    try:
        trial.go()
    except Violation as broken:
        violation = broken.promise, f"{trial.schedule}: {broken}"
    except Exception as error:  # noqa: BLE001 - the other schedules go on
        violation = "progress", f"{trial.schedule}: {error!r}\n{traceback.format_exc(-5)}"
    return trial.counts(), violation


def _search(work, processes):
    counts, kinds = Counter(), Counter()
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        for happened, violation in pool.imap_unordered(_attempt, work(pool), chunksize=20):
            counts.update(happened, schedules=1)
            if violation:
                kinds[kind := re.sub(r"\d+", "", violation[1].partition(": ")[2])[:60]] += 1
                if kinds[kind] <= 2:
                    print(violation[1], flush=True)
            if counts["schedules"] % 5000 == 0:
                print(f"{counts['schedules']:,} schedules so far, {kinds.total():,} violations", flush=True)
    print(*(f"{name}: {count:,}" for name, count in sorted(counts.items())), f"violations: {kinds.total():,}", sep="\n")
    return bool(kinds)


@_scratch()
def try_every_point(names, every, processes):
    def work(pool):
        points = dict(zip(names, pool.map(_points_of, names), strict=True))
        print(f"points: {sum(map(len, points.values())):,}")
        return [each for name in names for each in schedules.at_every_point(name, points[name])][::every]

    return _search(work, processes)


@_scratch()
def try_at_random(seeds, processes):
    return _search(lambda _: seeds, processes)


@_scratch()
def try_planted_bugs():
    missed = 0
    for bug in BUGS:
        tried = bug.schedules(_points_of(bug.scenario))
        with bug.patch:
            found = ((each, _attempt(each)[1]) for each in tried)
            caught = next(((each, broken[1]) for each, broken in found if broken and broken[0] == bug.promise), None)
        is_the_cause = caught and not _attempt(caught[0])[1]
        print(f"{bug.name}: {caught[1][:150] if is_the_cause else 'NOT CAUGHT'}")
        missed += not is_the_cause
    return bool(missed)


@_scratch()
def show(given):
    trial = _trial(given)
    try:
        trial.go()
    finally:
        print(trial.account())
    return 0
