"""Arguments that several subcommands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def flag(name: str, help: str) -> Any:
    """A boolean option with no `<bool>` beside it in the help, which would suggest that it takes a value."""
    return Option(name, help=help, metavar="")


RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, as `crew runs` lists it.")]
LatestRun = Annotated[str | None, Argument(metavar="[RUN]", help="A run's id. The latest by default.")]
Json = Annotated[bool, flag("--json", "Print JSON on stdout, and nothing else.")]
Print = Annotated[bool, flag("--print", "Print only the answer on stdout: the output as JSON, else the summary.")]
TeamFile = Annotated[Path | None, Option("--file", "-f", help="The team file. By default teams.yaml, if there is one.")]
TeamName = Annotated[str | None, Option("--team", "-t", help="The team. The file's first by default.")]
ModelName = Annotated[str | None, Option("--model", help="A model's name, or an entry of the team file.")]
NoTui = Annotated[bool, flag("--no-tui", "Print plain progress, even on a terminal.")]
Unattended = Annotated[
    bool, flag("--unattended", "Wait for nobody: questions go unanswered, and approvals are refused.")
]
Engine = Annotated[
    str | None, Option(metavar="local|dask", help="Where tasks run: in this process, or on Dask workers.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler. Without one, --engine dask starts a local cluster.")
]
