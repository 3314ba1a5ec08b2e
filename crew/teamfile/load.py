"""Loads a team file, or a team that is written in code, and returns a checked `Setup` for each team."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from crew.protocols.errors import CrewError
from crew.protocols.text import plain_name, suggest
from crew.teamfile.arguments import Arguments
from crew.teamfile.document import Document, read_document
from crew.teamfile.models import normalise_models
from crew.teamfile.program import NO_PROGRAM, Program
from crew.teamfile.reader import Reader
from crew.teamfile.setup import Setup
from crew.teamfile.team import normalise_team, warnings

BUILT_IN = Path(__file__).with_name("teams.yaml")


class TeamFile(Struct, frozen=True):
    path: Path | None  # None for the built-in teams
    setups: list[Setup]
    warnings: list[str]


def load_setup(file: Path | None, team: str | None, program: Program = NO_PROGRAM) -> Setup:
    """One team, or the first, of `file`, else of teams.yaml in the current folder, else of the built-in teams."""
    file = file or _file_in_cwd()
    return _load(read_document(file or BUILT_IN), file, team or "", program)[0]


def setup_in_code(team: Mapping[str, object], models: object, program: Program) -> Setup:
    """The team with these keys. It is named after its agents, and has no memory unless it names one."""
    agents, memory = team.get("agents"), team.get("memory")
    names = [name for name in agents if isinstance(name, str)] if isinstance(agents, Mapping | list | tuple) else []
    name = plain_name("+".join(names)[:60]) or "team"
    document = Arguments(name, {**team, "memory": memory or False}, models)
    if not agents:
        raise CrewError('crew.Team needs `agents`, as in agents={"support": {"prompt": "You answer customers."}}.')
    if memory is True:  # the store would go by the team's name, which another team of this program may have too
        raise CrewError('crew.Team(memory): Name the store, as in memory="support". Teams with one name share it.')
    return _load(document, None, name, program)[0].model_copy(update={"in_code": True})


def load_file(file: Path | None) -> TeamFile:
    """Every team of the file that `load_setup` would read."""
    file = file or _file_in_cwd()
    setups = _load(document := read_document(file or BUILT_IN), file, None, NO_PROGRAM)
    placed = [*document.warnings, *(warning for setup in setups for warning in warnings(setup))]
    found = sorted((document.line(where), text.strip()) for where, text in placed)
    return TeamFile(file, setups, [f"{document.path}:{line}: warning: {text}" for line, text in found])


def _file_in_cwd() -> Path | None:
    return next((path for path in (Path("teams.yaml"), Path("teams.yml")) if path.exists()), None)


def _load(document: Document, file: Path | None, team: str | None, program: Program) -> list[Setup]:
    """`team` is a name, "" for the first, or None for all."""
    reader = Reader(document)
    if (spec := reader.read()) is None:
        raise document.error()
    if not spec.teams:
        reader.fault(("teams",), "'teams' needs at least one team. `crew init` writes an example.")
    folder = file.parent.resolve() if file else Path.cwd()
    models = normalise_models(spec.models, folder, reader)
    names = [name for name in spec.teams if not team or name == plain_name(team)]
    setups = [
        Setup(name=name, file=file and folder / file.name, models=models, team=spec.teams[name], program=program)
        for name in (names if team is None else names[:1])
    ]
    for setup in setups:
        normalise_team(setup, folder, reader)
    if document.faults:
        raise document.error()
    if not setups:
        place = f"in {file}" if file else "among the built-in teams"
        raise CrewError(f"There is no team '{team}' {place}. {suggest(plain_name(team or ''), spec.teams)}")
    return setups
