"""Finds and reads the skills of a run, without following a link out of the folders that agents may read."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from crew.protocols.errors import CommandError
from crew.protocols.folders import TOOL_FOLDERS
from crew.protocols.secrets import Secrets
from crew.protocols.text import one_line, plain_name, some_of
from crew.roles.files.text import decode
from crew.tools.skills.front_matter import split
from crew.workspace.tree import Tree, is_text

MOST_SKILLS = 200
_MOST_BYTES = 1_000_000
_MOST_FOLDERS = 2000
_DEPTH = 4
_MOST_NOTICES = 10
_NAME = re.compile(r"\w[\w .:-]{0,63}")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path  # with no link in it


class SkillFiles:
    """Reads files in the workspace and in the team's `skills` folders outside it, and nowhere else."""

    def __init__(self, workspace: Path, outside: Iterable[Path], hidden: Iterable[Path], secrets: Secrets) -> None:
        self._trees = [Tree(root) for root in (workspace, *outside)]
        self._hidden = [real(path) for path in hidden]
        self.secrets = secrets

    def shown(self, path: Path) -> str:
        """As a command in the workspace would name it."""
        root = self._trees[0].root
        return str(path.relative_to(root) if path.is_relative_to(root) else path)

    def is_inside(self, path: Path) -> bool:
        return self.shown(path) != str(path)

    def locate(self, path: Path) -> tuple[Tree, str]:
        if any(map(real(path).is_relative_to, self._hidden)) or not is_text(str(path)):
            raise CommandError("It is hidden from agents.")
        for tree in self._trees:
            if (found := tree.resolve(str(path))) is not None:
                return tree, found
        raise CommandError("A link leads out of the workspace. Copy it in, or list its real folder under `skills`.")

    def text(self, path: Path) -> str:
        tree, found = self.locate(path)
        try:
            data, _ = tree.read(found, _MOST_BYTES)
        except OSError as error:
            raise CommandError(f"It cannot be read: {error.strerror}.") from None
        if data is None:
            raise CommandError(f"It has more than {_MOST_BYTES:,} bytes.")
        return self.secrets.scrub(decode(data).text)


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises for a loop of links


def find_skills(folders: Sequence[Path], files: SkillFiles, notify: Callable[[str], None]) -> list[Skill]:
    """Of two skills with one name, the first is kept. `notify` hears of each that is left out."""
    skills: dict[str, Skill] = {}
    left_out: dict[str, str] = {}
    seen: set[Path] = set()

    def search(folder: Path, depth: int) -> None:
        try:
            files.locate(folder)
            if real(folder) in seen or len(seen) > _MOST_FOLDERS:  # one skill is often linked into both usual folders
                return
            seen.add(real(folder))
            entries = sorted(folder.iterdir())
            if file := next((entry for entry in entries if entry.name.lower() == "skill.md"), None):
                add(_read(file, files))
            elif depth < _DEPTH:
                for entry in entries:
                    if _is_listed(entry.name) and (entry.is_dir() or not entry.exists()):
                        search(entry, depth + 1)
        except (CommandError, OSError) as error:
            left_out[files.shown(folder)] = f"{error.strerror}." if isinstance(error, OSError) else str(error)

    def add(skill: Skill | None) -> None:
        if skill is None:
            return
        if first := skills.get(plain_name(skill.name)):
            if (first.description, first.body) != (skill.description, skill.body):
                raise CommandError(f"{files.shown(first.folder)} has the name '{skill.name}' too. Rename one.")
        elif len(skills) == MOST_SKILLS:
            raise CommandError(f"A run takes up to {MOST_SKILLS} skills.")
        else:
            skills[plain_name(skill.name)] = skill

    for each in folders:
        search(each, 0)
    names = {path: one_line(path.encode(errors="replace").decode(), 200) for path in left_out}
    for path in islice(left_out, _MOST_NOTICES):
        notify(f"The skill in {names[path]} is left out. {left_out[path]}")
    if others := list(names.values())[_MOST_NOTICES:]:
        notify(f"More skills are left out: {some_of(others)}.")
    if len(seen) > _MOST_FOLDERS:
        notify(f"The search for skills stopped after {_MOST_FOLDERS:,} folders. List narrower ones under `skills`.")
    return list(skills.values())


def _read(file: Path, files: SkillFiles) -> Skill | None:
    """None for a skill that only a person may start."""
    keys, body = split(files.text(file))
    if keys["disable-model-invocation"].lower() in ("true", "yes"):
        return None
    if not keys["description"]:
        raise CommandError("Its SKILL.md needs a 'description' that says when to use it.")
    if not (name := next(filter(_NAME.fullmatch, (keys["name"], file.parent.name)), None)):
        raise CommandError("Its SKILL.md needs a 'name' of up to 64 letters, digits and hyphens.")
    description = keys["description"].encode(errors="replace").decode()  # a YAML escape can give half a character
    return Skill(name, files.secrets.scrub(description), body, real(file.parent))


def files_of(skill: Skill) -> Iterator[str]:
    """The paths of a skill's other files, from its folder."""
    for folder, inner, names in os.walk(skill.folder):
        inner[:] = sorted(filter(_is_listed, inner))
        paths = (os.path.relpath(Path(folder, name), skill.folder) for name in sorted(filter(_is_listed, names)))
        yield from (path for path in paths if path.lower() != "skill.md")


def _is_listed(name: str) -> bool:
    return is_text(name) and not name.startswith(".") and name not in TOOL_FOLDERS
