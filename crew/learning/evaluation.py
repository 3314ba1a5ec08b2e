"""Teams or models tried on the same cases, side by side."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from crew.launch.readiness import Say
from crew.learning.cases import Case
from crew.learning.run_group import RunGroup, fingerprint
from crew.learning.trials import Trial
from crew.sandbox import choose_sandbox
from crew.teamfile.setup import Setup


@dataclass(frozen=True)
class Variant:
    """One team on one model, with its trials."""

    group: RunGroup
    trials: list[Trial]


@contextmanager
def open_variants(
    setups: Sequence[Setup], file: Path, cases: Sequence[Case], repeat: int, fresh: bool, say: Say
) -> Iterator[list[Variant]]:
    """A variant for each setup, with its earlier results and an equal share of the first setup's budget."""
    total = setups[0].budget()
    share = replace(total, usd=total.usd / len(setups), tokens=total.tokens // len(setups))
    for setup in setups:
        choose_sandbox(setup.team.sandbox.choice)
    groups = [RunGroup(setup, share, say, file) for setup in setups]
    key = fingerprint([group.identity() for group in groups], [case.model_dump() for case in cases])
    with ExitStack() as stack:
        variants = []
        for number, group in enumerate(groups, 1):
            name = f"eval-{key}-{number}"
            stack.enter_context(group.open(name, Path("crew-work", name), fresh))
            trials = [Trial(group, f"{case.name}.{n + 1}", group.setup, case) for n in range(repeat) for case in cases]
            variants.append(Variant(group, trials))
        yield variants
