"""Checks that a team makes sense, and normalises its names and paths."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

from crew.protocols.errors import CrewError
from crew.protocols.planning import PlanRefused, idle_schema, resolve_plan
from crew.protocols.records import ALL, HUMAN
from crew.protocols.tasks import TEAM_CHECK, WHOLE_GOAL, FixedTaskSpec
from crew.protocols.text import plain_name, suggest
from crew.roles.catalog import ROLES, group_of
from crew.sandbox.hosts import Host
from crew.teamfile.commands import Commands
from crew.teamfile.document import Where
from crew.teamfile.models import check_url, refuse_secrets
from crew.teamfile.reader import Reader
from crew.teamfile.schema import AgentSpec, SandboxSpec
from crew.teamfile.setup import Setup, beside, locate
from crew.workspace.protection import Globs

_OVERSEERS = ("manager", "critic", "reflector")
_ODD_SPACE = re.compile(r"[\u00a0\u2000-\u200b\u202f\u3000]")


def normalise_team(setup: Setup, folder: Path, reader: Reader) -> None:
    team, where = setup.team, ("teams", setup.name)
    commands = Commands(setup, folder, where, reader)
    for name, agent in team.agents.items():
        _normalise_agent(name, agent, setup, (*where, "agents", name), reader)
        if agent.commands is not None:
            agent.commands = commands.resolve_granted(agent.commands, (*where, "agents", name, "commands"))
        _check_globs(agent.writable or [], folder, (*where, "agents", name, "writable"), reader)
    team.approve = commands.resolve(team.approve, (*where, "approve"))
    team.protect = [glob.strip() for glob in team.protect]
    _check_globs(team.protect, folder, (*where, "protect"), reader)
    team.tests = [glob.strip() for glob in team.tests]
    _check_globs(team.tests, folder, (*where, "tests"), reader)
    if team.escalate:
        team.escalate = _agents_model(team.escalate, setup, (*where, "escalate"), reader)
    team.memory = team.memory is not False and store_of(setup, folder)
    team.knowledge = _knowledge(team.knowledge, folder, (*where, "knowledge"), reader)
    team.skills = _skills(team.skills, folder, (*where, "skills"), reader)
    entry = plain_name(team.embedder)
    team.embedder = entry if entry in setup.models else locate(team.embedder.strip(), folder)
    check_url(team.web.search_url, (*where, "web", "search_url"), reader)
    refuse_secrets(team.web, (*where, "web"), reader)
    _normalise_sandbox(team.sandbox, folder, (*where, "sandbox"), reader)
    if team.output is not None:
        _check_schema(team.output, (*where, "output"), reader)
    _check_roles(setup, where, reader)
    _check_plan(setup, (*where, "plan"), reader)


def _knowledge(given: list[str], folder: Path, where: Where, reader: Reader) -> list[str]:
    """As absolute paths. One that is missing beside others may have been removed, so a run only mentions it."""
    paths = [str(beside(text, folder)) for text in given if text.strip()]
    if paths and not any(map(os.path.exists, paths)):
        reader.fault(where, f"There is no file or folder {paths[0]}. 'knowledge' takes paths from {folder}, not globs.")
    return paths


def _skills(given: list[str], folder: Path, where: Where, reader: Reader) -> list[str]:
    """As absolute paths of folders. A SKILL.md stands for its folder."""
    paths = [path.parent if (path := beside(text, folder)).name == "SKILL.md" else path for text in given]
    for index, (text, path) in enumerate(zip(given, paths, strict=True)):
        if not text.strip() or path == Path("/") or path.is_relative_to("/proc") or path.is_relative_to("/dev"):
            reader.fault((*where, index), f"'skills' cannot take {text!r}. Name a folder, such as ~/.agents/skills.")
        elif not os.path.isdir(path):  # noqa: PTH112 - pathlib raises for a name that is too long
            reader.fault((*where, index), f"There is no folder {path}. 'skills' takes paths from {folder}, not globs.")
    return list(dict.fromkeys(map(str, paths)))


def _normalise_agent(name: str, agent: AgentSpec, setup: Setup, where: Where, reader: Reader) -> None:
    agent.role = plain_name(agent.role) or (name if name in ROLES else "")
    if name in (HUMAN, ALL):
        reader.fault(where, f"'{name}' is a reserved name. Give the agent another.")
    elif not agent.role and not agent.prompt.strip():
        reader.fault(where, f"'{name}' is no built-in role, so it needs a 'role' or a 'prompt'. {suggest(name, ROLES)}")
    if agent.role and agent.role not in ROLES:
        advice = f"{suggest(agent.role, ROLES)} A role of your own is a 'prompt'."
        reader.fault((*where, "role"), f"Unknown role '{agent.role}'. {advice}")
        agent.role = ""
    agent.model = _agents_model(agent.model, setup, (*where, "model"), reader)


def _agents_model(given: str, setup: Setup, where: Where, reader: Reader) -> str:
    """The entry of `models` that is meant, which must be one that can serve an agent."""
    entry = plain_name(given) or "default"
    if entry not in setup.models:
        reader.fault(where, f"Unknown model '{entry}'. {suggest(entry, setup.models)} Name an entry under 'models'.")
    elif (price := setup.models[entry].price) and (price.per_image, price.per_minute) != (None, None):
        reader.fault(where, f"'{entry}' is not priced by tokens, so it cannot serve an agent.")
    return entry


def _check_globs(globs: list[str], folder: Path, where: Where, reader: Reader) -> None:
    for index, glob in enumerate(globs):
        try:
            Globs(folder, [glob])
        except CrewError as error:
            reader.fault((*where, index), str(error))


def _normalise_sandbox(sandbox: SandboxSpec, folder: Path, where: Where, reader: Reader) -> None:
    for index, text in enumerate(sandbox.read):
        sandbox.read[index] = str(path := beside(text, folder))
        if not text.strip() or "\0" in text or path in (Path("/"), Path("/dev")) or path.is_relative_to("/proc"):
            reader.fault((*where, "read", index), f"'read' cannot take {text!r}. Name a folder, such as ~/.m2.")
    for text in () if isinstance(sandbox.network, bool) else sandbox.network:
        try:
            Host.parse(text)
        except ValueError:
            advice = 'Write HOST or HOST:PORT, such as pypi.org, "*.example.org" or localhost:8080.'
            reader.fault((*where, "network"), f"'{text}' is not a host. {advice}")
    for name, value in sandbox.env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or "\0" in value:
            advice = "A name has only letters, digits and _, and a value has no NUL character."
            reader.fault((*where, "env", name), f"'{name}' cannot be a variable. {advice}")
    refuse_secrets(SandboxSpec(env=sandbox.env), where, reader)
    sandbox.image = sandbox.image.strip()
    if sandbox.kind != "container":
        if sandbox.image:
            reader.fault((*where, "image"), "'image' is for the kind 'container'. Add `kind: container`.")
    elif not sandbox.image:
        reader.fault(where, "The kind 'container' needs an 'image', such as python:3.13-slim.")
    elif not re.fullmatch(r"[A-Za-z0-9][\w.:/@-]*", sandbox.image, re.ASCII):
        reader.fault((*where, "image"), "'image' must be the name of an image alone, such as python:3.13-slim.")


def _check_roles(setup: Setup, where: Where, reader: Reader) -> None:
    agents = setup.team.agents
    managers = [name for name, agent in agents.items() if agent.role == "manager"]
    for name in managers[1:]:
        reader.fault((*where, "agents", name), f"A team has one manager, and '{managers[0]}' is that already.")
    if len(workers := _workers(setup)) > 1 and not managers and not setup.team.plan:
        reader.fault(where, f"The team '{setup.name}' has several workers, so it needs a manager or a fixed 'plan'.")
    if not workers:
        advice = "Add a coder, a researcher, a tester or an agent with a 'prompt'."
        reader.fault((*where, "agents"), f"The team '{setup.name}' has nobody to do the work. {advice}")


def _workers(setup: Setup) -> list[str]:
    return [name for name, agent in setup.team.agents.items() if agent.role not in _OVERSEERS]


def implied_plan(setup: Setup) -> list[FixedTaskSpec]:
    """The plan of a team that has none written: with no manager, its one worker gets the goal and the team's check."""
    if any(agent.role == "manager" for agent in setup.team.agents.values()):
        return []
    task = {"id": "goal", "description": WHOLE_GOAL, "check": TEAM_CHECK}
    return [FixedTaskSpec.model_validate(task | {"agent": name}) for name in _workers(setup)]


def _check_plan(setup: Setup, where: Where, reader: Reader) -> None:
    if not setup.team.plan:
        return
    for index, task in enumerate(setup.team.plan):
        if task.json_schema is not None:
            _check_schema(task.json_schema, (*where, index, "schema"), reader)
    trial = _with_dummy_inputs(setup)
    try:
        resolve_plan(trial.plan(), {agent.name: agent for agent in trial.agents()}, {}, lambda _: True)
    except PlanRefused as refusal:
        for index, reason in refusal.reasons:
            reader.fault((*where, index), reason)


def _check_schema(schema: dict[str, Any], where: Where, reader: Reader) -> None:
    from crew.roles.verification.json_schema import schema_fault

    if fault := schema_fault(schema):
        reader.fault(where, f"'{where[-1]}' cannot be used. {fault}")


def _with_dummy_inputs(setup: Setup) -> Setup:
    """Give each input that has no value yet its own name as its value, so that the team can be checked."""
    return setup.override(inputs={name: name for name, value in setup.team.inputs.items() if value is None})


def store_of(setup: Setup, folder: Path) -> str:
    """The name of the team's memory store, safe as a folder name and distinct for each file and team."""
    if isinstance(given := setup.team.memory, str) and given:
        return store_name(given)
    return _with_digest(setup.name, f"{setup.file or folder}\n{setup.name}")


def store_name(given: str) -> str:
    name = plain_name(given)
    return name if re.fullmatch(r"\w[\w.-]{0,59}", name) else _with_digest(name, name)


def _with_digest(name: str, identity: str) -> str:
    digest = hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()[:10]
    return re.sub(r"\W+", "-", f"{name[:40]}-{digest}").lstrip("-")


def warnings(setup: Setup) -> list[tuple[Where, str]]:
    """Settings that are valid, but may not do what the user expects."""
    team, where = setup.team, ("teams", setup.name)
    agents = _with_dummy_inputs(setup).agents()
    found: list[tuple[Where, str]] = []
    for agent in agents:
        running = [name for name in agent.commands if group_of(name) == "executing" and name not in team.approve]
        if running and agent.writable is not None:
            text = f"'writable' does not bind {' or '.join(running)}, which '{agent.name}' can use."
            found.append(((*where, "agents", agent.name, "writable"), f"{text} Take that away, or use 'protect'."))
        if running and set(team.approve) & set(agent.commands):
            text = f"'{agent.name}' can get round 'approve' with {' or '.join(running)}."
            found.append(((*where, "approve"), f"{text} Take that away, or list it under 'approve' too."))
    if team.escalate and max([team.attempts, *(task.attempts or 1 for task in team.plan)]) == 1:
        found.append(((*where, "escalate"), "'escalate' serves only later attempts. Set 'attempts' to 2 or more."))
    granted = {name.partition("__")[0] for agent in agents for name in agent.commands}
    for server in team.mcp.keys() - granted:
        found.append(((*where, "mcp", server), f"No agent has '{server}' among its 'commands'."))
    checks: dict[Where, str] = {}
    for index, task in enumerate(team.plan):
        if "{" not in "".join(task.outputs) and (idle := idle_schema(task)):  # an input may name a .json file
            found.append(((*where, "plan", index, "schema"), idle))
        checks |= {(*where, "plan", index, "check"): task.check, (*where, "plan", index, "when"): task.when}
    for place, check in (checks | {(*where, "check"): team.check}).items():
        if _ODD_SPACE.search(check):
            text = "This check has a no-break or wide space, which a shell takes for part of a word."
            found.append((place, f"{text} Type ordinary spaces."))
    return found
