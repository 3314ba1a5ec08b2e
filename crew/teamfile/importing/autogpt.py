"""Auto-GPT's ai_settings.yaml, as one agent with one task."""

import math
from pathlib import Path

from crew.protocols.errors import CrewError
from crew.roles.catalog import ROLES
from crew.teamfile.importing.draft import RESERVED, Draft, listed, paragraphs, unique_name, words

_DIRECTIVES = ("constraints", "resources", "best_practices")


def from_autogpt(path: Path) -> Draft:
    draft = Draft("autogpt")
    settings = draft.read(path)
    if not isinstance(settings, dict) or not settings.keys() & {"ai_goals", "ai_role"}:
        raise CrewError(f"{path} has no ai_goals or ai_role. For CrewAI, give the folder that holds agents.yaml.")
    draft.drop(
        path.name, [k for k in settings if k not in ("ai_name", "ai_role", "ai_goals", "api_budget", *_DIRECTIVES)]
    )
    name = draft.name = unique_name(words(settings.get("ai_name")), (*RESERVED, *ROLES), "agent")
    prompt = paragraphs(
        ("Your name: ", settings.get("ai_name")),
        ("Your role: ", settings.get("ai_role")),
        *((f"Your {key.replace('_', ' ')}:\n", settings.get(key)) for key in _DIRECTIVES),
    )
    commands = list(dict.fromkeys([*ROLES["coder"].commands, *ROLES["researcher"].commands]))
    # The goals are in the task, so that a goal on the command line adds to them.
    task = paragraphs(
        ("Reach these goals:\n", listed(settings.get("ai_goals"))), ("", "Save what you produce as files.")
    )
    draft.team = {
        "goal": "Fulfil your role and reach your goals.",
        "agents": {name: {"prompt": prompt or "You work on your own.", "commands": commands}},
        "plan": [{"id": "goals", "agent": name, "description": task}],
    }
    try:
        usd = float(words(settings.get("api_budget")).removeprefix("$"))
    except ValueError:
        usd = 0
    if 0 < usd < math.inf:
        draft.team["budget"] = {"usd": usd}
    elif "api_budget" in settings:
        draft.notes.append("api_budget sets no limit, but every run has one. The default applies; --usd changes it.")
    return draft
