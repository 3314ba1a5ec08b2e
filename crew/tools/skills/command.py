"""`use_skill`, whose description lists a run's skills."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync

from crew.protocols.conversation import Tool
from crew.protocols.errors import CommandError
from crew.protocols.ports import AgentContext
from crew.protocols.records import Result
from crew.protocols.text import one_line, plain_name, suggest
from crew.roles.command import USE_SKILL, Recovery, SharedCommand, Signature
from crew.teamfile.environment import Environment
from crew.teamfile.rules import skill_folders_outside
from crew.teamfile.setup import Setup
from crew.tools.skills.finding import Skill, SkillFiles, files_of, find_skills, real

_ROOM, _SHORT_ROOM = 16_000, 2000  # characters, for the list of skills
_WIDTHS = (1024, 500, 250, 120, 60)  # of a description; the first is the format's own limit
_MOST_FILES = 40


class UseSkill(SharedCommand):
    name = USE_SKILL
    recovery: Recovery = "read"
    needs_team = True

    def __init__(self, skills: Sequence[Skill], files: SkillFiles) -> None:
        self._skills, self._files = {plain_name(skill.name): skill for skill in skills}, files
        self._signature = Signature(self.use_skill)
        self.tool, self.short_tool = self._listing(_ROOM), self._listing(_SHORT_ROOM)

    def _listing(self, room: int) -> Tool:
        """The tool, with descriptions as long as fit."""
        skills, tool = self._skills.values(), self._signature.tool
        lists = ("\n".join(f"- {s.name}: {one_line(s.description, width)}" for s in skills) for width in _WIDTHS)
        listed = next((text for text in lists if len(text) <= room), ", ".join(skill.name for skill in skills))
        return replace(tool, description=f"{tool.description} The skills:\n{listed}")

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        return self._signature.check(args)

    async def run(self, ctx: AgentContext, args: dict[str, Any]) -> Result:
        return Result(await run_sync(self.use_skill, args["name"], args["file"]))

    def use_skill(self, name: str, file: str = "") -> str:
        """Get a skill's instructions. Do so before work that fits one, and again if they were dropped or summarised.

        Args:
            file: One of the skill's files, to read that instead.
        """
        if not (skill := self._skills.get(plain_name(name))):
            known = [each.name for each in self._skills.values()]
            raise CommandError(f"There is no skill '{one_line(name)}'. {suggest(name, known)}")
        return self._file(skill, file) if file.strip() else self._instructions(skill)

    def _instructions(self, skill: Skill) -> str:
        folder = self._files.shown(skill.folder)
        head = f"The skill '{skill.name}' is in {folder}/, where its own paths start."
        if paths := list(islice(files_of(skill), _MOST_FILES + 1)):
            head += f" Its files: {', '.join(paths[:_MOST_FILES])}{' and more' * (len(paths) > _MOST_FILES)}."
            if not self._files.is_inside(skill.folder):
                head += " That folder is read-only and outside the workspace: to read a file, give use_skill `file`."
        return f"{head}\n\n{skill.body.replace('${CLAUDE_SKILL_DIR}', folder)}"

    def _file(self, skill: Skill, file: str) -> str:
        given = file.strip().removeprefix(f"{self._files.shown(skill.folder)}/")
        try:
            path = real(skill.folder / given)
            parts = path.relative_to(skill.folder).parts
        except ValueError:
            raise CommandError(f"{one_line(file)} is not in the folder of '{skill.name}'.") from None
        if any(part.startswith(".") for part in parts):  # such as .env
            raise CommandError(f"{one_line(file)} is hidden from agents.")
        return self._files.text(path)


def skill_commands(
    folders: Sequence[Path], setup: Setup, environment: Environment, workspace: Path, notify: Callable[[str], None]
) -> list[UseSkill]:
    """`use_skill`, or nothing if the folders have no skill."""
    outside, hidden = skill_folders_outside(setup, workspace), environment.rules(workspace).hidden
    files = SkillFiles(workspace, outside, hidden, environment.secrets)
    skills = find_skills(folders, files, notify)
    return [UseSkill(skills, files)] if skills else []
