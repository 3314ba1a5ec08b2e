"""`crew try` and `crew demo`: two first looks at Crew."""

import shutil
from pathlib import Path

from crew.cli.console import tell
from crew.cli.options import Json, ModelName, NoTui
from crew.protocols.errors import CrewError

EXAMPLE = Path(__file__).parent / "demo" / "fix-a-bug"
_UNWATCHED_SPEED = 40


def try_(model: ModelName = None, no_tui: NoTui = False, json: Json = False) -> None:
    """Have a manager, a coder and a critic fix a bug in a small example project.

    They work on a copy under ./crew-work. With no key set, the embedded model is downloaded and used.
    """
    from crew.cli.foreground import run_in_foreground
    from crew.launch.launcher import start
    from crew.memory.journal.runs import new_run
    from crew.teamfile.load import load_setup

    setup = load_setup(EXAMPLE / "teams.yaml", None).override(model=model)
    id = f"try-{new_run(None).id}"
    copy = Path("crew-work", id)
    try:
        shutil.copytree(EXAMPLE / "project", copy, copy_function=shutil.copyfile)
    except OSError as error:
        raise CrewError(f"The example cannot be copied to {copy} ({error}). Run this in another folder.") from error
    run_in_foreground(start(setup, None, copy, id, tell), json, no_tui)


def demo(no_tui: NoTui = False, json: Json = False) -> None:
    """Watch a replay of a team at work. It needs no key and no download.

    The replies are recorded: a model wrote them, and staged the slips.
    The commands and checks are real, and run in a new folder under ./crew-work.
    No money is spent.
    """
    from crew.cli.demo import start
    from crew.cli.foreground import run_in_foreground

    run_in_foreground(start(tell, _UNWATCHED_SPEED if json else 1), json, no_tui)
