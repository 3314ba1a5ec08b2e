"""Where Crew keeps its state."""

import os
from pathlib import Path

import platformdirs


def crew_home() -> Path:
    home = os.environ.get("CREW_HOME") or platformdirs.user_data_dir("crew", appauthor=False)
    return Path(home).expanduser().resolve()
