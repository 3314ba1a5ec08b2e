"""Finds the files of another framework, and writes the team file for them."""

from pathlib import Path

import yaml

from crew.protocols.errors import CrewError
from crew.teamfile.importing.autogpt import from_autogpt
from crew.teamfile.importing.crewai import from_crewai
from crew.teamfile.importing.draft import Draft

_FOLDERS = ("", "config/", "*/config/", "src/*/config/", "src/*/crews/*/config/")


def convert(path: Path) -> tuple[str, list[str]]:
    """The team file's text, and notes on what could not be carried over."""
    draft = _draft(path)
    models = {"models": draft.models} if draft.models else {}
    document = {"version": 1, **models, "teams": {draft.name: draft.team}}
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=116)
    return text, list(dict.fromkeys(draft.notes))


def _draft(path: Path) -> Draft:
    if not path.is_dir():
        if path.stem.lower() not in ("agents", "tasks") or not path.exists():
            return from_autogpt(path)
        path = path.parent
    for folder in _FOLDERS:
        found = _find(path, folder, "agents")
        if len(found) > 1:
            raise CrewError(f"There are several crews. Give one folder: {', '.join(str(f.parent) for f in found)}")
        if found:
            return from_crewai(found[0], next(iter(_find(found[0].parent, "", "tasks")), None))
    if found := _find(path, "", "ai_settings"):
        return from_autogpt(found[0])
    raise CrewError(f"{path} holds no agents.yaml of CrewAI and no ai_settings.yaml of Auto-GPT. Give their folder.")


def _find(path: Path, folder: str, stem: str) -> list[Path]:
    """One file to a folder, .yaml before .yml."""
    files = sorted(path.glob(f"{folder}*"), reverse=True)
    return sorted({f.parent: f for f in files if f.name.lower() in (f"{stem}.yaml", f"{stem}.yml")}.values())


class _Dumper(yaml.SafeDumper):
    """Long text as blocks, and lists of names on one line."""

    def represent_data(self, data: object) -> yaml.Node:
        if isinstance(data, str) and "\n" in data:
            return self.represent_scalar("tag:yaml.org,2002:str", data, style="|")
        if isinstance(data, list) and all(isinstance(item, str) for item in data):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        return super().represent_data(data)
