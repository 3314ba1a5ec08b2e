"""The checks of `crew doctor`. Each really uses a part that the team needs."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import anyio

from crew.launch.readiness import Say, endpoints_of
from crew.memory.home import crew_home
from crew.models.endpoint import Endpoint
from crew.models.provider import Adapted, Fault
from crew.models.resolve import connect
from crew.protocols.conversation import Completion, Request
from crew.protocols.errors import CommandError, CrewError, Halt
from crew.roles.catalog import BUILTINS
from crew.runtime.stores import embedder_of
from crew.sandbox import Confinement, choose_sandbox
from crew.teamfile.environment import Environment
from crew.teamfile.setup import Setup

Finding = tuple[str, bool, str]  # the part, whether it works, and what was seen or what to do


def diagnose(setup: Setup, say: Say) -> Iterator[Finding]:
    yield "team", True, f"{setup.name}, from {setup.file or 'the built-in teams'}"
    yield _attempt("home", _try_home)
    yield _attempt("sandbox", lambda: _try_sandbox(setup))
    try:
        endpoints = endpoints_of(setup, Environment(setup), say)
    except CrewError as error:
        yield "model", False, str(error)
    else:
        for entry, endpoint in endpoints.items():
            yield _attempt(f"model {entry}", partial(_try_model, endpoint))
    if setup.team.memory:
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
    return f"{sandbox.name}, with {ran.output.strip()}"


def _try_model(endpoint: Endpoint) -> str:
    started = time.monotonic()
    completion = anyio.run(_ask, endpoint)
    seen = f"{endpoint.spec.name} answered in {time.monotonic() - started:.1f} s"
    if not completion.calls:
        raise CrewError(f"{seen}, but called no command. If it has no tool calling, set `tool_calls: json`.")
    price = "" if endpoint.pricing else " Its price is unknown: set `price` to limit dollars."
    return f"{seen} and called a command; its window is {endpoint.context_tokens:,} tokens.{price}"


async def _ask(endpoint: Endpoint) -> Completion:
    request = Request(
        "You act through commands.",
        ["Call task_complete with the summary 'ready'."],
        (BUILTINS["task_complete"].tool,),
        min(endpoint.max_output_tokens, 1024),
        {"X-Crew-Run": "doctor", "X-Crew-Agent": "doctor"},
    )
    provider = connect(endpoint)
    try:
        while True:
            try:
                return await provider.prepare(request).send(lambda kind, text: None)
            except Adapted:
                continue
    finally:
        await provider.aclose()


def _try_embedder(setup: Setup) -> str:
    embedder = embedder_of(setup)
    return f"{embedder.name}, with {embedder.embed(['A trial.']).shape[1]} dimensions"
