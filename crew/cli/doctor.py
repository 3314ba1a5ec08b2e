"""`crew doctor`."""

from typer import Exit, echo

from crew.cli.console import tell
from crew.cli.options import ModelName, TeamFile, TeamName
from crew.protocols.text import printable


def doctor(file: TeamFile = None, team: TeamName = None, model: ModelName = None) -> None:
    """Test the model, the sandbox and the embedder, and say what to fix."""
    from crew.cli.health import diagnose
    from crew.teamfile.load import load_setup

    healthy = True
    for part, works, text in diagnose(load_setup(file, team).override(model=model), tell):
        echo(printable(f"{'✓' if works else '✗'} {part}: {text}"))
        healthy &= works
    raise Exit(0 if healthy else 1)
