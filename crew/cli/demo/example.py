"""A real run on a copy of the example project that ships with Crew."""

import shutil
from pathlib import Path

from crew.launch import launcher
from crew.launch.readiness import Say
from crew.memory.journal.runs import new_run
from crew.protocols.errors import CrewError
from crew.teamfile.load import load_setup

EXAMPLE = Path(__file__).with_name("fix-a-bug")


def start(model: str | None, say: Say) -> launcher.Launch:
    setup = load_setup(EXAMPLE / "teams.yaml", None).override(model=model)
    id = f"try-{new_run(None).id}"
    copy = Path("crew-work", id)
    try:
        shutil.copytree(EXAMPLE / "project", copy, copy_function=shutil.copyfile)
    except OSError as error:
        raise CrewError(f"The example cannot be copied to {copy} ({error}). Run this in another folder.") from error
    return launcher.start(setup, None, copy, id, say)
