"""Finds the files of another framework, and writes the team file for them."""

import os
import re
from pathlib import Path

import yaml

from crew.protocols.errors import CrewError
from crew.teamfile.importing.autogpt import from_autogpt
from crew.teamfile.importing.crewai import from_crewai
from crew.teamfile.importing.draft import Draft

_PACKAGES = ("", "*/", "src/*/", "crews/*/", "*/crews/*/", "src/*/crews/*/")  # where a crew's code is kept
_FOLDERS = ("", *(f"{package}config/" for package in _PACKAGES))
_MAKES_CREW = re.compile(rb"\bCrew\s*\(")


def convert(path: Path) -> tuple[str, list[str]]:
    """The team file's text, and notes on what could not be carried over."""
    draft = _draft(path)
    models = {"models": draft.models} if draft.models else {}
    document = {"version": 1, **models, "teams": {draft.name: draft.team}}
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=116)
    return text, list(dict.fromkeys(draft.notes))


def _draft(path: Path) -> Draft:
    if path.suffix == ".py" and _makes_crew(path):
        return _crewai(path.parent, path)
    if not path.is_dir():
        in_project = path.stem.lower() in ("agents", "tasks") or path.suffix in (".py", ".toml")
        if not in_project or not path.exists():
            return from_autogpt(path)
        path = path.parent
    for folder in _FOLDERS:
        if agents := _only(_find(path, folder, "agents")):
            return _crewai(agents.parent, _script_near(agents.parent.resolve()))
    for package in _PACKAGES:
        if script := _only(_scripts(path, f"{package}*crew*.py")):
            return _crewai(script.parent, script)
    if found := _find(path, "", "ai_settings"):
        return from_autogpt(found[0])
    if script := _script_near(path.resolve()):
        return _crewai(script.parent, script)
    raise CrewError(
        f"{path} holds no agents.yaml or crew.py of CrewAI and no ai_settings.yaml of Auto-GPT. Give their folder."
    )


def _crewai(folder: Path, script: Path | None) -> Draft:
    def beside(stem: str) -> Path | None:
        return next(iter(_find(folder, "", stem) or _find(folder, "config/", stem)), None)

    return from_crewai(beside("agents"), beside("tasks"), script)


def _script_near(folder: Path) -> Path | None:
    """The file that makes the crew whose YAML files are in this folder."""
    places = [folder, folder.parent] if folder.name.lower().startswith("config") else [folder]
    for pattern in ("crew.py", "*crew*.py", "main.py", "*.py", "src/crew.py", "src/*/crew.py"):
        for place in places:
            if script := _only(_scripts(place, pattern)):
                return script
    return None


def _scripts(folder: Path, pattern: str) -> list[Path]:
    found = [file for file in sorted(folder.glob(pattern)) if not file.name.startswith("test") and _makes_crew(file)]
    return [file for file in found if file.name == "crew.py"] or found


def _makes_crew(file: Path) -> bool:
    return file.is_file() and os.access(file, os.R_OK) and bool(_MAKES_CREW.search(file.read_bytes()))


def _only(found: list[Path]) -> Path | None:
    if len(found) > 1:
        raise CrewError(f"There are several crews. Give one of these: {', '.join(map(str, found))}")
    return next(iter(found), None)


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
