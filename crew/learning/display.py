"""Trials and scores on a terminal."""

import difflib
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from crew.launch.readiness import Say
from crew.learning.evaluation import Variant
from crew.learning.improving import SearchResult
from crew.learning.scores import Score
from crew.learning.trials import Trial
from crew.protocols.text import one_line

_MARKS = {"passed": "✓", "failed": "✗", "unfinished": "·"}


@contextmanager
def progress(trials: Sequence[Trial], say: Say) -> Iterator[Callable[[Trial], None]]:
    """A line for each trial that ends, and on a terminal a bar below them."""
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    budgets = {trial.group.spending for trial in trials}
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("", total=len(trials))

        def update() -> int:
            judged, passed = sum(bool(trial.verdict) for trial in trials), sum(trial.passed for trial in trials)
            usd = sum(spending.total.usd for spending in budgets)
            bar.update(task, completed=judged, description=f"{passed} passed, ${usd:.4f}")
            return judged

        update()
        yield lambda trial: say(f"[{update()}/{len(trials)}] {trial_line(trial)}")


def trial_line(trial: Trial) -> str:
    who = f"{trial.setup.name} on {trial.group.model}"
    if not trial.verdict:
        return f"… {trial.name} ({who}) is unfinished"
    said = "" if trial.passed else f": {one_line(' '.join(trial.verdict.output.splitlines()[-2:]))}"
    return f"{'✓' if trial.passed else '✗'} {trial.name} ({who}){said}"


def comparison(variants: Sequence[Variant], scores: Sequence[Score]) -> str:
    """A table of results, with a column for each team and model."""
    rows = [["", *(c.group.setup.name for c in variants)], ["", *(one_line(c.group.model, 48) for c in variants)]]
    for name in dict.fromkeys(result.case for result in scores[0].cases):
        rows.append([name, *("".join(_MARKS[r.outcome] for r in score.cases if r.case == name) for score in scores)])
    rows += [[""] * len(rows[0]), ["passed (95% interval)", *map(str, scores)]]
    if any(score.unfinished for score in scores):
        rows.append(["unfinished, not counted", *(str(score.unfinished) for score in scores)])
    rows += [
        ["cost", *(f"${s.usd:.4f} of ${c.group.spending.budget.usd:g}" for c, s in zip(variants, scores, strict=True))],
        ["tokens", *(f"{score.tokens:,}" for score in scores)],
        ["calls", *(f"{score.calls:,}" for score in scores)],
        ["time, all cases added", *(f"{score.seconds:,.1f} s" for score in scores)],
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def log_hint(trial: Trial) -> str:
    return f"To see a run: CREW_HOME={shlex.quote(str(trial.group.home))} crew log {trial.name}"


def result_text(result: SearchResult) -> str:
    before = f"Held-back cases, present prompt: {result.before}"
    if result.after is None:
        if result.rewrites:
            return f"{before}\nNone of {result.rewrites} rewrite(s) did better on the other cases. The prompt stays."
        which = "held back" if result.before.passed == result.before.total else "that a rewrite would learn from"
        return f"{before}\nThe prompt passes every case {which}, so it stays. Add harder cases."
    diff = difflib.unified_diff(result.old.splitlines(), result.new.splitlines(), "present", "new", n=999, lineterm="")
    verdict = "The new prompt wins." if result.wins else "The new prompt does not win, so the present one stays."
    if result.wins and result.after.interval[0] <= result.before.interval[1]:
        verdict += " The intervals overlap, so it may be luck: more cases would tell."
    return "\n".join([*diff, "", before, f"Held-back cases, new prompt:     {result.after}", verdict])
