"""Variables kept in a `.env` file."""

import io
from pathlib import Path

from crew.protocols.errors import CrewError


def read_variables(path: Path) -> dict[str, str]:
    """The variables that have a value, or none if there is no such file."""
    if not path.is_file():
        return {}
    from charset_normalizer import from_bytes
    from dotenv import dotenv_values

    try:
        text = str(from_bytes(path.read_bytes()).best() or "")
    except OSError as error:
        raise CrewError(f"Cannot read {path}: {error}. Fix it, or move it away.") from error
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}
