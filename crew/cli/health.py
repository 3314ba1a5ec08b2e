"""The checks of `crew doctor`. Each really uses a part that the team needs."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import anyio

from crew.cli.model_trial import Finding, try_model
from crew.launch.readiness import Say, endpoints_of
from crew.memory.home import crew_home
from crew.models.provider import Fault
from crew.protocols.errors import CommandError, CrewError, Halt
from crew.runtime.stores import embedder_of
from crew.sandbox import Confinement, choose_sandbox
from crew.sandbox.landlock import Landlock
from crew.sandbox.trial import ALLOW_NAMESPACES
from crew.teamfile.environment import Environment
from crew.teamfile.setup import Setup


def diagnose(setup: Setup, say: Say) -> Iterator[Finding]:
    yield "team", True, f"{setup.name}, from {setup.file or 'the built-in teams'}"
    yield _attempt("home", _try_home)
    yield _attempt("sandbox", lambda: _try_sandbox(setup))
    try:
        endpoints = endpoints_of(setup, Environment(setup), say)
    except CrewError as error:
        yield "model", False, str(error)
    else:
        chatting = {setup.team.escalate, *(agent.model for agent in setup.team.agents.values())}
        for entry, endpoint in endpoints.items():
            if entry in chatting or entry != setup.team.embedder:
                try:
                    yield from anyio.run(try_model, endpoint)
                except (CrewError, Halt) as error:
                    yield f"model {entry}", False, str(error)
    if setup.team.memory or setup.team.knowledge:
        yield _attempt("embedder", lambda: _try_embedder(setup))


def _attempt(part: str, check: Callable[[], str]) -> Finding:
    try:
        return part, True, check()
    except (CrewError, CommandError, Halt, Fault) as error:
        return part, False, str(error)


def _try_home() -> str:
    try:
        crew_home().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=crew_home()).close()
    except OSError as error:
        raise CrewError(f"Cannot write in {crew_home()}: {error.strerror}. Set CREW_HOME to another folder.") from error
    return str(crew_home())


def _try_sandbox(setup: Setup) -> str:
    sandbox = choose_sandbox(setup.team.sandbox.choice)
    with tempfile.TemporaryDirectory() as folder:
        ran = anyio.run(sandbox.run, "python3 --version", Confinement(Path(folder).resolve()), 60)
    if ran.exit_code != 0:
        if setup.team.sandbox.image:  # the user chose its tools
            return f"{sandbox.name}, with no Python"
        raise CrewError(f"{sandbox.name} works, but Python does not run in it: {ran.output.strip()} Check your PATH.")
    seen = f"{sandbox.name}, with {ran.output.strip()}"
    if isinstance(sandbox, Landlock) and not sandbox.can_mount:
        return f"{seen}. With no user namespaces, it cannot hide keys in a workspace's `.env`. {ALLOW_NAMESPACES}"
    return seen


def _try_embedder(setup: Setup) -> str:
    embedder = embedder_of(setup)
    return f"{embedder.name}, with {embedder.embed(['A trial.']).shape[1]} dimensions"
