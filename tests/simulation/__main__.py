"""Runs Crew's simulation: python -m tests.simulation --help"""

import argparse
import os
import sys

from tests.simulation import searching
from tests.simulation.scenarios import SCENARIOS
from tests.simulation.schedules import FAULTS, Schedule


def _arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    commands = parser.add_subparsers(dest="command", required=True)
    points = commands.add_parser("points", help="try each fault at every point")
    points.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    points.add_argument("--every", type=int, default=1, help="only one schedule in so many")
    random = commands.add_parser("random", help="try random schedules")
    random.add_argument("count", type=int)
    random.add_argument("--first", type=int, default=0, help="the first seed")
    commands.add_parser("planted", help="show that the checks catch each planted bug")
    commands.add_parser("seed", help="show all that happens in one random schedule").add_argument("seed", type=int)
    one = commands.add_parser("one", help="show all that happens in a scenario, with a fault at a point")
    one.add_argument("scenario", choices=SCENARIOS)
    one.add_argument("--undo", action="store_true", help="undo the run after the fault, instead of resuming it")
    for fault in FAULTS:
        one.add_argument(f"--{fault}", type=int, metavar="POINT")
    return parser.parse_args()


def main():
    args = _arguments()
    match args.command:
        case "points":
            return searching.try_every_point(args.scenarios, args.every, args.processes)
        case "random":
            return searching.try_at_random(range(args.first, args.first + args.count), args.processes)
        case "planted":
            return searching.try_planted_bugs()
        case "seed":
            return searching.show(args.seed)
    faults = {point: fault for fault in FAULTS if (point := getattr(args, fault)) is not None}
    return searching.show(Schedule(args.scenario, faults=faults, gives_up=args.undo))


if os.environ.get("PYTHONHASHSEED") != "0":  # or the order of sets would differ from one process to the next
    os.execve(sys.executable, [sys.executable, "-m", __package__, *sys.argv[1:]], os.environ | {"PYTHONHASHSEED": "0"})
sys.exit(main())
