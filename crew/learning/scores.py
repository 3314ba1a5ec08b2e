"""The pass rate, confidence interval and cost of a set of trials."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, pvariance
from typing import Literal

from crew.learning.trials import Trial

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class CaseResult:
    case: str
    run: str
    outcome: Literal["passed", "failed", "unfinished"]
    output: str  # of the check
    status: str  # how the team's run ended, or "" if it never began
    reason: str
    workspace: str
    usd: float
    calls: int
    seconds: float


@dataclass(frozen=True)
class Score:
    passed: int
    total: int  # the trials that were judged
    unfinished: int
    rate: float | None
    interval: tuple[float, float]
    usd: float
    tokens: int
    calls: int
    seconds: float
    cases: list[CaseResult]

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.passed}/{self.total}" + (f" ({self.rate:.0%}, {low:.0%} to {high:.0%})" if self.total else "")


def score(trials: Sequence[Trial]) -> Score:
    """The cost covers every run in the trials' groups, not only these trials."""
    results = list(map(_result, trials))
    by_case = defaultdict(list)
    for trial in trials:
        if trial.verdict:
            by_case[trial.case.name].append(trial.passed)
    passed, total = sum(trial.passed for trial in trials), sum(map(len, by_case.values()))
    budgets = {trial.group.spending for trial in trials}
    return Score(
        passed=passed,
        total=total,
        unfinished=len(trials) - total,
        rate=round(passed / total, 4) if total else None,
        interval=interval(list(by_case.values())),
        usd=round(sum(spending.total.usd for spending in budgets), 9),
        tokens=sum(spending.total.tokens for spending in budgets),
        calls=sum(spending.total.calls for spending in budgets),
        seconds=round(sum(result.seconds for result in results), 3),
        cases=results,
    )


def interval(cases: Sequence[Sequence[bool]]) -> tuple[float, float]:
    """Wilson's 95% interval. Repeats of a case count as further evidence only as far as they disagree."""
    if not (tries := sum(map(len, cases))):
        return 0.0, 1.0
    rate = sum(map(sum, cases)) / tries
    within, between = rate * (1 - rate), pvariance([sum(case) / len(case) for case in cases])
    n = len(cases) * (max(within / max(between, 1e-9), 1) if within else 1)
    n = min(n, tries)
    middle, spread = rate + _Z**2 / (2 * n), _Z * math.sqrt(within / n + (_Z / (2 * n)) ** 2)
    low, high = ((middle + sign * spread) / (1 + _Z**2 / n) for sign in (-1, 1))
    return round(max(low, 0.0), 4), round(min(high, 1.0), 4)


def _result(trial: Trial) -> CaseResult:
    if not (state := trial.group.stored(trial.name)):
        return CaseResult(trial.case.name, trial.name, "unfinished", "", "", "It was not started.", "", 0.0, 0, 0.0)
    return CaseResult(
        case=trial.case.name,
        run=trial.name,
        outcome="passed" if trial.passed else "failed" if trial.verdict else "unfinished",
        output=trial.verdict.output if trial.verdict else "",
        status=state.status,
        reason=state.reason,
        workspace=state.started.workspace,
        usd=round(state.accounts.total.usd, 9),
        calls=state.accounts.total.calls,
        seconds=round(state.seconds(), 3),
    )
