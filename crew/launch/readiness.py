"""Checks that this machine has what a run needs, so that it fails before anything is spent."""

import os
import resource
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import anyio

from crew.models.endpoint import Endpoint
from crew.models.resolve import resolve, stand_in_for
from crew.protocols.errors import CrewError
from crew.roles.catalog import group_of
from crew.roles.files.documents import missing_extra_for
from crew.sandbox import choose_sandbox
from crew.teamfile.environment import Environment
from crew.teamfile.schema import LOCAL
from crew.teamfile.setup import Setup
from crew.tools import preflight
from crew.workspace.ignores import walk
from crew.workspace.protection import Globs
from crew.workspace.tree import Tree

Say = Callable[[str], None]
_SPARE_FILES = 256
_FILES_A_RUN = 32  # its stores, locks and connections, and a lock for each folder above its workspace
_FILES_LOOKED_AT = 2000
_OWN_CODE = (Path(__file__).resolve().parent, Path(anyio.__file__).resolve())  # and its libraries


def endpoints_of(setup: Setup, environment: Environment, say: Say) -> dict[str, Endpoint]:
    """The entries that this team uses, with embedded models downloaded."""
    endpoints: dict[str, Endpoint] = {}
    wanted = [setup.team.escalate, *(agent.model for agent in setup.team.agents.values())]
    if stand_in := setup.program.stand_in:
        endpoints = {entry: stand_in_for(entry, setup.models[entry], stand_in) for entry in wanted if entry}
    wanted += (
        [setup.team.embedder]
        if setup.team.embedder in setup.models and (setup.team.memory or setup.team.knowledge)
        else []
    )
    while wanted:
        if (entry := wanted.pop()) and entry not in endpoints:
            spec = setup.model(entry, environment.variables)
            endpoint = resolve(entry, spec, environment.variables)
            if endpoint.spec.name.startswith(LOCAL):
                from crew.models.embedded.weights import find, obtain

                name = obtain(endpoint.spec.name, say)
                tiny = bool((weights := find(name.removeprefix(LOCAL))) and weights.tiny)
                endpoint = replace(resolve(entry, spec.model_copy(update={"name": name}), {}), tiny=tiny)
            if endpoint.chosen_by_key:
                found = endpoint.spec
                say(f"Using {found.provider}:{found.name}, since {found.api_key_env} is set. --model chooses another.")
            endpoints[entry] = endpoint
            wanted.append(spec.fallback)
    return endpoints


def start_warnings(setup: Setup, environment: Environment, root: Path, checked: bool) -> list[str]:
    """Check the sandbox, workspace and tools. `checked` says whether any task has a check to run."""
    checked = checked or bool(setup.team.check or setup.team.sandbox.setup)
    return [
        *sandbox_warnings(setup, checked),
        *setting_warnings(setup, checked),
        *workspace_warnings(setup, environment, root, checked),
        *document_warnings(root),
        *open_file_warnings(setup),
        *preflight(setup, environment),
    ]


def price_warnings(endpoints: dict[str, Endpoint], usd_was_set: bool) -> list[str]:
    warnings = [
        f"No price is known for the model '{endpoint.spec.name}', so dollars cannot be limited, only tokens and "
        f"minutes. Set `price: {{input: …, output: …}}` (USD per million tokens) under models.{entry} in a team file."
        for entry, endpoint in endpoints.items()
        if endpoint.pricing is None
    ]
    if warnings and usd_was_set:
        raise CrewError(warnings[0])
    return warnings


def sandbox_warnings(setup: Setup, checked: bool) -> list[str]:
    """A missing sandbox is an error if a check or an image needs it. Otherwise agents just cannot run programs."""
    try:
        if _executes(setup, checked):
            choose_sandbox(setup.team.sandbox.choice)
    except CrewError as error:
        if checked or setup.team.sandbox.image:
            raise
        return [str(error)]
    return []


def workspace_warnings(setup: Setup, environment: Environment, root: Path, checked: bool) -> list[str]:
    """Try a command in the sandbox. A sandbox that works, but not in this workspace, is an error."""
    if _executes(setup, checked) and root.is_dir() and not sandbox_warnings(setup, checked):
        from crew.sandbox.trial import try_command

        rules = environment.rules(root)
        try:
            try_command(choose_sandbox(rules.sandbox), "true", rules.confinement(root))
        except CrewError as error:
            raise CrewError(f"Commands cannot run in {root}. {error}") from error
    for file in _OWN_CODE:
        if file.is_relative_to(root) and not Globs(root, setup.team.protect).match(file.relative_to(root).as_posix()):
            return [
                f"Crew runs from {file.parents[1]}, inside the workspace, so what agents write there would run "
                "unconfined the next time you start it. Install Crew elsewhere, or list that folder under `protect`."
            ]
    return []


def setting_warnings(setup: Setup, checked: bool) -> list[str]:
    """A list of hosts that this sandbox cannot keep to is an error."""
    settings = setup.team.sandbox
    if isinstance(settings.network, list) and _executes(setup, checked) and not sandbox_warnings(setup, checked):
        choose_sandbox(settings.choice).private_network(settings.network).close()
    missing = [path for path in settings.read if not os.access(path, os.F_OK)]
    return [f"`sandbox.read` names {path}, which does not exist on this machine." for path in missing]


def document_warnings(root: Path) -> list[str]:
    if not root.is_dir():
        return []
    files = walk(Tree(root), "", lambda path: False)
    return [fault] if (fault := missing_extra_for(islice(files, _FILES_LOOKED_AT))) else []


def _executes(setup: Setup, checked: bool) -> bool:
    return checked or any(group_of(command) == "executing" for agent in setup.agents() for command in agent.commands)


def open_file_warnings(setup: Setup) -> list[str]:
    """Each call in flight holds a connection, so the limit on open files is raised as far as the team needs."""
    wanted = 2 * sum(agent.count for agent in setup.team.agents.values()) + _SPARE_FILES
    if (allowed := allow_open_files(wanted)) < wanted // 2:
        return [
            f"This process may open only {allowed} files, too few for all agents to call at once. "
            f"Raise the limit (`ulimit -n {wanted}`), or lower `count`."
        ]
    return []


def allow_files_for_runs(count: int) -> None:
    """Raise the limit on open files for so many runs at once in this process."""
    allow_open_files(count * _FILES_A_RUN + _SPARE_FILES)


def allow_open_files(wanted: int) -> int:
    """Raise the process's limit towards `wanted`, and return the limit that results."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return wanted if soft < 0 else soft
