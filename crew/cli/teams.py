"""The commands that set a team up: `crew init`, `validate`, `schema`, `import` and `doctor`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from crew.cli.console import tell
from crew.cli.options import ModelName, TeamFile, TeamName, flag
from crew.protocols.errors import CrewError
from crew.protocols.text import printable

if TYPE_CHECKING:
    from crew.teamfile.setup import Setup


def init(file: Annotated[Path, Option("--file", "-f", help="The file to write.")] = Path("teams.yaml")) -> None:
    """Write a starter team file."""
    from importlib.resources import files

    starter = files("crew.teamfile").joinpath("starter.yaml").read_bytes()
    try:
        with file.open("xb") as stream:
            stream.write(starter)
    except FileExistsError:
        raise CrewError(f"{file} exists, and was left as it is. Edit it, or name another file with -f.") from None
    except OSError as error:
        raise CrewError(f"Cannot write {file}: {error.strerror}.") from None
    flag = "" if file == Path("teams.yaml") else f" -f {file}"
    print(f'Wrote {file}. Edit it, then: crew run{flag} "your goal"')


def validate(
    file: TeamFile = None,
    as_json: Annotated[bool, flag("--json", "Print the teams as they were understood.")] = False,
) -> None:
    """Check a team file without running it."""
    from crew.teamfile.load import load_file

    loaded = load_file(file)
    for warning in loaded.warnings:
        tell(warning)
    if as_json:
        models = {name: spec.model_dump(mode="json") for name, spec in loaded.setups[0].models.items()}
        teams = {setup.name: setup.team.model_dump(mode="json") for setup in loaded.setups}
        print(json.dumps({"version": 1, "models": models, "teams": teams}, indent=2))
        return
    print(f"{loaded.path} is valid." if loaded.path else "There is no teams.yaml here. These are the built-in teams.")
    for setup in loaded.setups:
        print(printable(_summary(setup)))


def _summary(setup: "Setup") -> str:
    team, budget = setup.team, setup.budget()
    models = dict.fromkeys(setup.models[agent.model].name or "chosen at the start" for agent in team.agents.values())
    rows = {
        "agents": ", ".join(n if a.role in (n, "") else f"{n} ({a.role})" for n, a in team.agents.items()),
        "model": ", ".join(models),
        "plan": f"{len(team.plan):,} fixed task{'s' * (len(team.plan) > 1)}" if team.plan else "",
        "inputs": ", ".join(name if value is not None else f"{name} (required)" for name, value in team.inputs.items()),
        "check": team.check,
        "budget": f"${budget.usd:g}, {budget.tokens:,} tokens, {budget.minutes:g} minutes",
    }
    return "\n".join([f"\n{setup.name}", *(f"  {label:<7} {text}" for label, text in rows.items() if text)])


def schema() -> None:
    """Print the JSON Schema of team files, for editors."""
    from crew.teamfile.editor import editor_schema

    print(json.dumps(editor_schema(), indent=2))


def import_(
    path: Annotated[Path, Argument(help="A CrewAI project or its config folder, or an ai_settings.yaml.")],
) -> None:
    """Print a team file for a CrewAI or Auto-GPT setup."""
    from crew.teamfile.importing.convert import convert

    text, notes = convert(path)
    echo(text.encode(), nl=False)  # UTF-8, whatever the terminal's encoding
    for note in notes:
        tell(note)


def doctor(file: TeamFile = None, team: TeamName = None, model: ModelName = None) -> None:
    """Test the model, the sandbox and the embedder, and say what to fix."""
    from crew.cli.health import diagnose
    from crew.teamfile.load import load_setup

    healthy = True
    for part, works, text in diagnose(load_setup(file, team).override(model=model), tell):
        echo(printable(f"{'✓' if works else '✗'} {part}: {text}"))
        healthy &= works
    raise Exit(0 if healthy else 1)
