"""A run's environment variables, the secrets among them, and the files to hide from agents."""

import os
from collections.abc import Mapping
from pathlib import Path

from crew.memory.env_file import read_variables, secrets_in
from crew.memory.home import crew_home
from crew.protocols.errors import CrewError
from crew.protocols.secrets import Secrets, url_passwords
from crew.teamfile.rules import rules_of
from crew.teamfile.setup import Setup
from crew.workspace.rules import Rules


class Environment:
    """The process's variables, over those of the `.env` beside the team file (or in the current folder)."""

    def __init__(self, setup: Setup, also_hidden: Path | None = None) -> None:
        self._setup = setup
        self._also_hidden = (also_hidden.resolve(),) if also_hidden else ()
        self._folder = setup.folder
        from_file = read_variables(self._folder / ".env")
        self.variables: Mapping[str, str] = from_file | dict(os.environ)
        self.secret_names = setup.secret_names(self.variables)
        self._own_keys = setup.secret_names({})
        self.secrets = Secrets(source.get(name, "") for source in (from_file, os.environ) for name in self.secret_names)
        self.secrets.add(password for value in self.variables.values() for password in url_passwords(value))
        if from_file:
            self.secrets.add(secrets_in((self._folder / ".env").read_bytes()))

    def rules(self, workspace: Path) -> Rules:
        """What agents may not change or read in this workspace."""
        candidates = {path for folder in (self._folder, workspace) for path in folder.glob(".env*")}
        hidden = (crew_home(), *sorted({path.resolve() for path in candidates if self._holds_a_key(path)}))
        return rules_of(self._setup, hidden + self._also_hidden)

    def _holds_a_key(self, path: Path) -> bool:
        """An example file that only names a key is not hidden."""
        try:
            values = read_variables(path)
        except CrewError:
            return False
        keys = {self.variables.get(name) for name in self._own_keys} - {None, ""}
        named = path.name == ".env" and any(values.get(name) for name in self._own_keys)
        return named or not keys.isdisjoint(values.values())
