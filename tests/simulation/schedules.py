"""A schedule says all that happens to one simulated job, so the same schedule always gives the same run."""

from dataclasses import dataclass, field
from random import Random

from tests.simulation.scenarios import SCENARIOS

FAULTS = ("kill", "power", "fail")


@dataclass(frozen=True)
class Schedule:
    scenario: str
    seed: int = 0
    faults: dict = field(default_factory=dict)  # by the number of a point
    gives_up: bool = False  # after a fault, the person undoes the run instead of resuming it
    disturbed: bool = False  # the provider misbehaves, the budget may be tight, and the person posts at any moment

    def __str__(self):
        """The words that show it, after `python -m tests.simulation`."""
        if self.disturbed:
            return f"seed {self.seed}"
        faults = "".join(f" --{fault} {point}" for point, fault in self.faults.items())
        return f"one {self.scenario}{faults}{' --undo' * self.gives_up}"


def at_every_point(scenario, points):
    """`points` are those of the scenario's run with no fault."""
    for number, (_, path) in enumerate(points):
        yield Schedule(scenario, faults={number: "fail"})
        if not path.startswith("tmp/"):  # to die there leaves the same as to die at the next point
            for fault in ("kill", "power"):
                yield Schedule(scenario, faults={number: fault})
                yield Schedule(scenario, faults={number: fault}, gives_up=True)


def at_random(seed, points_of):
    random = Random(f"schedule {seed}")
    [name] = random.choices(list(SCENARIOS), [scenario.weight for scenario in SCENARIOS.values()])
    reach = len(points_of(name))
    faults = {random.randrange(reach): random.choice(FAULTS) for _ in range(random.choice([0, 1, 1, 1, 2, 3]))}
    return Schedule(name, seed, faults, gives_up=random.random() < 0.1, disturbed=True)
