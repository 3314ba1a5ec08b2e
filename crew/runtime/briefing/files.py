"""What a brief shows of the workspace."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from crew.memory.versions import Versions
from crew.protocols.errors import CommandError
from crew.protocols.ports import Workspace
from crew.protocols.secrets import Secrets
from crew.protocols.text import clip, fenced, file_names
from crew.roles.files.access import exists, read_text
from crew.roles.files.documents import kind_of
from crew.roles.files.text import TooLarge, decode
from crew.runtime.briefing.attached import Attached
from crew.runtime.briefing.instructions import project_instructions
from crew.workspace.diffs import diff_file
from crew.workspace.line_diff import CONTEXT

_MOST_LISTED = 80
_MOST_SHOWN = 8000  # characters


class Files:
    def __init__(self, workspace: Workspace, versions: Versions, secrets: Secrets) -> None:
        self._workspace, self._versions, self._secrets = workspace, versions, secrets
        self.attached = Attached(versions, secrets)

    def diff(self, path: str, before: str | None, after: str | None, context: int = CONTEXT) -> str:
        return self._secrets.scrub(diff_file(self._versions, path, before, after, context))

    def text(self, path: str) -> str:
        try:
            return clip(self._secrets.scrub(read_text(self._workspace, path)), _MOST_SHOWN)
        except CommandError as error:
            return f"({error})"

    def is_folder(self, path: str) -> bool:
        return (self._workspace.root / path).is_dir()

    def exists(self, path: str) -> bool:
        return exists(self._workspace, path)

    def instructions(self, room: int) -> dict[str, str]:
        """The workspace's AGENTS.md, as a section of a brief."""
        found = project_instructions(self._workspace, limit=min(room, _MOST_SHOWN))
        return {f"The project's instructions, from {found[0]}": self._secrets.scrub(found[1])} if found else {}

    def named_in(self, text: str) -> list[str]:
        """The files that a text names: by their path or, in a small workspace, by a name that only one has."""
        names = file_names(text)[:_MOST_LISTED]
        known = self._all() if not all(map(self.exists, names)) else []
        below = {name: [path for path in known if path.endswith(f"/{name}")] for name in names}
        return [found[0] if len(found) == 1 and not self.exists(name) else name for name, found in below.items()]

    def small_ones(self, paths: Iterable[str], room: int) -> tuple[str, dict[str, str]]:
        """The text of those that fit whole, which saves the agent a call to read them, and their versions."""
        shown, versions, room = [], {}, min(room, _MOST_SHOWN)
        for path in islice(dict.fromkeys(paths), _MOST_LISTED):
            with suppress(CommandError):
                try:
                    data, version = self._workspace.read(path, room)
                except TooLarge:
                    shown.append(f"{path}: too long to show here; read the part that you need.")
                    continue
                if not kind_of(path, data):
                    shown.append(f"{path}:\n{fenced(text := decode(data).text)}")
                    versions[self._workspace.locate(path)] = version
                    room -= len(text)
        return "\n".join(shown), versions

    def _all(self) -> list[str]:
        """Nothing for a large workspace."""
        with suppress(CommandError, OSError):
            if len(files := list(islice(self._workspace.walk("."), _MOST_LISTED + 1))) <= _MOST_LISTED:
                return files
        return []

    def listing(self) -> str:
        """All of them in a small workspace, and the top level of a large one."""
        try:
            if len(files := list(islice(self._workspace.walk("."), _MOST_LISTED + 1))) <= _MOST_LISTED:
                return "\n".join(files) or "None yet."
            entries = sorted(self._workspace.root.iterdir())
            top = (path for path in entries if path.name != ".git" and self.exists(path.name))
            names = [path.name + "/" * path.is_dir() for path in islice(top, _MOST_LISTED)]
        except (CommandError, OSError):
            return ""
        return "\n".join([*names, "(top level only)"])
