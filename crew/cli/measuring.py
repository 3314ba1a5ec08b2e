"""`crew eval` and `crew improve`."""

import json
from dataclasses import asdict
from itertools import chain
from typing import Annotated

from typer import Argument, Exit, Option, confirm, echo

from crew.cli.console import INTERRUPTED, STOPPED, can_ask, tell
from crew.cli.options import Json, ModelName, TeamFile, TeamName, flag
from crew.protocols.errors import CrewError, Halt
from crew.protocols.text import printable

Cases = Annotated[str, Argument(metavar="CASES", help="A YAML file of cases, or `starter` for those that Crew ships.")]
Only = Annotated[str | None, Option(metavar="GLOB", help="Only the cases with such a name.")]
Repeat = Annotated[int, Option(min=1, max=100, help="Attempts at each case.")]
Parallel = Annotated[int | None, Option(min=1, help="Cases at once. By default 4, or 1 on an embedded model.")]
TotalUsd = Annotated[float | None, Option(help="The budget in dollars, for everything together.")]
TotalTokens = Annotated[int | None, Option(help="The budget in tokens, for everything together.")]
CaseMinutes = Annotated[float | None, Option(help="The time for each case.")]
Fresh = Annotated[bool, flag("--fresh", "Start again, instead of reusing earlier results.")]
_RESUME_HINT = "The same command goes on from here, without paying again."


def eval_(
    cases: Cases,
    file: TeamFile = None,
    teams: Annotated[list[str] | None, Option("--team", "-t", help="A team. Give several to compare them.")] = None,
    models: Annotated[list[str] | None, Option("--model", help="A model. Give several to compare them.")] = None,
    only: Only = None,
    repeat: Repeat = 1,
    parallel: Parallel = None,
    usd: TotalUsd = None,
    tokens: TotalTokens = None,
    minutes: CaseMinutes = None,
    fresh: Fresh = False,
    as_json: Json = False,
) -> None:
    """Score teams or models on a set of cases."""
    from crew.learning import display
    from crew.learning.cases import cases_path, load_cases
    from crew.learning.evaluation import open_variants
    from crew.learning.scores import score
    from crew.learning.trials import run_trials
    from crew.teamfile.load import load_setup

    chosen = load_cases(path := cases_path(cases), only)
    setups = [
        load_setup(file, team).override(model=model, usd=usd, tokens=tokens, minutes=minutes)
        for team in teams or [""]
        for model in models or [""]
    ]
    with open_variants(setups, path, chosen, repeat, fresh, tell) as entered:
        # The variants take turns, so that an evaluation that is cut short still compares them.
        trials = list(chain(*zip(*(variant.trials for variant in entered), strict=True)))
        if known := sum(bool(trial.verdict) for trial in trials):
            tell(f"{known} of {len(trials)} results are from an earlier try. To start again, add --fresh.")
        cut_short = STOPPED
        try:
            with display.progress(trials, tell) as ended:
                run_trials(trials, parallel, ended)
        except KeyboardInterrupt:
            cut_short = INTERRUPTED
        overall, scores = score(trials), [score(variant.trials) for variant in entered]
    if as_json:
        named = [{"team": variant.group.setup.name, "model": variant.group.model} for variant in entered]
        totals = {key: value for key, value in asdict(overall).items() if key != "cases"}
        echo(json.dumps(totals | {"teams": [name | asdict(s) for name, s in zip(named, scores, strict=True)]}))
    else:
        echo(printable(display.comparison(entered, scores)))
    if failed := [trial for trial in trials if trial.verdict and not trial.passed]:
        tell(display.log_hint(failed[0]))
    if overall.unfinished:
        reasons = {trial.group: trial.stopped for trial in trials if trial.stopped}.values()
        tell("\n".join([*dict.fromkeys(reasons), f"{overall.unfinished} unfinished, and not counted. {_RESUME_HINT}"]))
        raise Exit(cut_short)


def improve(
    agent: Annotated[str, Argument(help="The agent whose prompt is to be rewritten.")],
    cases: Cases,
    file: TeamFile = None,
    team: TeamName = None,
    model: ModelName = None,
    only: Only = None,
    rounds: Annotated[int, Option(min=1, help="The most rewrites to try.")] = 4,
    repeat: Repeat = 1,
    parallel: Parallel = None,
    usd: TotalUsd = None,
    tokens: TotalTokens = None,
    minutes: CaseMinutes = None,
    fresh: Fresh = False,
    write: Annotated[bool, flag("--write", "Put a winning prompt into the team file without asking.")] = False,
) -> None:
    """Search for a better prompt, and test it on held-out cases."""
    from crew.learning import display
    from crew.learning.cases import cases_path, load_cases
    from crew.learning.feedback import find_agent
    from crew.learning.improving import searching
    from crew.learning.prompt_writing import write_prompt
    from crew.teamfile.load import load_setup

    setup = load_setup(file, team).override(model=model, usd=usd, tokens=tokens, minutes=minutes)
    agent, chosen = find_agent(setup, agent), load_cases(path := cases_path(cases), only)
    if write and not setup.file:
        raise CrewError("A built-in team has no file to write to. Make one first with `crew init`.")
    with searching(setup, agent, path, chosen, repeat, parallel, fresh, tell) as search:
        try:
            finding = search.find(rounds, lambda trial: tell(f"  {display.trial_line(trial)}"))
        except (Halt, KeyboardInterrupt) as stop:
            tell(f"{str(stop) or 'Interrupted.'}\n{_RESUME_HINT}")
            raise Exit(STOPPED if isinstance(stop, Halt) else INTERRUPTED) from None
        spent, budget = search.group.spending.total, search.group.spending.budget
    echo(printable(display.result_text(finding)))
    tell(f"Spent: ${spent.usd:.4f} of ${budget.usd:g}, {spent.tokens:,} tokens, {spent.calls} calls.")
    if not finding.wins:
        return
    if not setup.file:
        tell(f"To use it, make a team file with `crew init`, and give it to '{agent}' as its `prompt`.")
    elif write or (can_ask() and confirm(f"Write it to {setup.file}?", err=True)):
        write_prompt(setup.file, setup.name, agent, finding.new)
        tell(f"Wrote the prompt of '{agent}' to {setup.file}.")
    else:
        tell(f"Nothing was written. To write it at no further cost, add --write{' and drop --fresh' * fresh}.")
