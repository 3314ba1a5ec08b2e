"""A run's environment variables, the secrets among them, and the files to hide from agents."""

import logging
import os
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path

from crew.memory.env_file import read_env_file, read_variables, secrets_in_file
from crew.memory.home import crew_home
from crew.protocols.errors import CrewError
from crew.protocols.secrets import Secrets, url_passwords
from crew.teamfile.mcp_json import secrets_in
from crew.teamfile.providers import PROVIDERS, split_name
from crew.teamfile.rules import rules_of
from crew.teamfile.schema import LOCAL, ModelSpec
from crew.teamfile.setup import Setup
from crew.teamfile.variables import VARIABLE
from crew.workspace.rules import Rules

_MOST_WARNINGS = 5


class Environment:
    """The process's variables, over those of the `.env` beside the team file (or in the current folder)."""

    def __init__(self, setup: Setup, also_hidden: Path | None = None) -> None:
        self._setup = setup
        self._also_hidden = (also_hidden.resolve(),) if also_hidden else ()
        self._folder = setup.folder
        self._file = read_env_file(self._folder / ".env")
        from_file = self._file.variables
        self._variables = from_file | dict(os.environ)
        self.secret_names = setup.secret_names(self._variables)
        sources = from_file, self._variables  # a value in the file is secret even if the process overrides it
        self.secrets = Secrets(source.get(name, "") for source in sources for name in self.secret_names)
        self.secrets.add(password for value in self._variables.values() for password in url_passwords(value))
        self.secrets.add(secrets_in_file(self._folder / ".env"))
        if setup.mcp_file:
            self.secrets.add(secrets_in(setup.mcp_file))

    @cached_property
    def variables(self) -> Mapping[str, str]:
        """Raises `CrewError` if the team needs one from a line that cannot be read. Warns of other such lines."""
        file = self._folder / ".env"
        for line in self._file.unread:
            if lost := sorted((line.words & self._needed).difference(self._variables)):
                raise CrewError(f"{file}, line {line.number} cannot be read, so {lost[0]} is not set. {line.advice}")
        for line in self._file.unread[:_MOST_WARNINGS]:
            _warn_once(f"{file}, line {line.number} cannot be read, and is skipped. {line.advice}")
        if not file.exists() and (misnamed := file.with_name(".env.txt")).exists():  # as Notepad saves it
            _warn_once(f"{misnamed} is not read. Rename it to .env.")
        return self._variables

    @cached_property
    def _own_keys(self) -> tuple[str, ...]:
        return self._setup.secret_names({})

    @cached_property
    def _needed(self) -> frozenset[str]:
        own = set(self._own_keys) - {entry.key_variable for entry in PROVIDERS.values()}
        read = (name for spec in self._setup.models.values() for name in self._read_for(spec))
        return frozenset({*own, *read, *VARIABLE.findall(self._setup.model_dump_json())})

    def _read_for(self, spec: ModelSpec) -> list[str]:
        """The variables that can decide an entry's model, address or key."""
        names = [spec.api_key_env, "" if spec.name else "CREW_MODEL"]
        model = VARIABLE.sub(lambda match: self._variables.get(match[1], ""), spec.name or "${CREW_MODEL}")
        if model.startswith(LOCAL) or (spec.base_url and not spec.provider):
            return names
        provider = spec.provider or split_name(model)[0] or ("anthropic" if spec.api == "messages" else None)
        entries = [PROVIDERS[provider or "openai"]]
        if not (provider or spec.api_key_env or entries[0].key_variable in self._variables):
            entries += [entry for entry in PROVIDERS.values() if entry.own_names]
        return [*names, *(name for entry in entries for name in (entry.key_variable, entry.url_variable))]

    def rules(self, workspace: Path) -> Rules:
        """What agents may not change or read in this workspace."""
        candidates = {path for folder in (self._folder, workspace) for path in folder.glob(".env*")}
        hidden = (crew_home(), *sorted({path.resolve() for path in candidates if self._holds_a_key(path)}))
        return rules_of(self._setup, workspace, hidden + self._also_hidden)

    def _holds_a_key(self, path: Path) -> bool:
        """An example file that only names a key is not hidden."""
        try:
            values = read_variables(path)
        except CrewError:
            return False
        keys = {self._variables.get(name) for name in self._own_keys} - {None, ""}
        named = path.name == ".env" and any(values.get(name) for name in self._own_keys)
        return named or not keys.isdisjoint(values.values())


@cache
def _warn_once(text: str) -> None:
    logging.getLogger(__name__).warning(text)
