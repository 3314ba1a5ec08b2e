"""A file of cases: goals, each with its starting files and the check that judges the result."""

import re
import unicodedata
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from pydantic import Field

from crew.launch.launcher import MAX_GOAL
from crew.protocols.errors import CrewError
from crew.protocols.lenient import Spec, Text
from crew.protocols.text import one_line, plain_name, suggest
from crew.teamfile.document import Items, Map, Where, read_document
from crew.teamfile.reader import Reader

SHIPPED = "starter"
_FORM = "A cases file is a list, and each item has a 'goal' and a 'check', as in: - {goal: …, check: …}"


class Case(Spec):
    name: Text = ""
    goal: Text
    check: Text
    files: dict[Text, Text | None] = Field(default={})
    hidden: dict[Text, Text | None] = Field(default={})  # written over a copy of the result; only the check sees them


def cases_path(given: str) -> Path:
    path = Path(given)
    return Path(__file__).with_name("starter.yaml") if given == SHIPPED and not path.is_file() else path


def load_cases(path: Path, only: str | None = None) -> list[Case]:
    """Read the cases, each with a unique name. `only` is a glob on the names."""
    cases = _CaseReader(read_document(path)).cases()
    if not (chosen := [case for case in cases if fnmatch(case.name, plain_name(only or "*"))]):
        nearest = suggest(only or "", [case.name for case in cases])
        raise CrewError(f"No case in {path} has a name that matches '{one_line(only or '')}'. {nearest}")
    return chosen


class _CaseReader(Reader):
    def cases(self) -> list[Case]:
        root = self.document.root
        if isinstance(root, Map) and list(map(plain_name, root)) == ["cases"]:
            (root,) = root.values()
        if not isinstance(root, Items | Map) or not any(root):
            raise CrewError(f"{self.document.path}:1: There are no cases. {_FORM}")
        cases: dict[str, Case] = {}
        for index, (item, line) in enumerate(self._items(root, ())):
            self.document.lines[where := ("cases", index)] = line
            if case := self._spec(item, Case, where):
                self._normalise(case, index + 1, where)
                if cases.setdefault(case.name, case) is not case:
                    self.document.fault((*where, "name"), f"Another case is called '{case.name}'. Rename one.")
        if self.document.faults:
            raise self.document.error()
        return list(cases.values())

    def _normalise(self, case: Case, number: int, where: Where) -> None:
        case.name = _slug(case.name) or _slug(f"{number} {case.goal}")
        for key, text in (("goal", case.goal), ("check", case.check)):
            if not 0 < len(text.strip()) <= MAX_GOAL:
                self.fault((*where, key), f"'{key}' takes 1 to {MAX_GOAL:,} characters.")
        case.files = dict(self._files(case.files, (*where, "files")))
        case.hidden = dict(self._files(case.hidden, (*where, "hidden")))

    def _files(self, files: dict[str, str | None], where: Where) -> Iterator[tuple[str, str | None]]:
        paths = {given: PurePosixPath(given.replace("\\", "/")) for given in files}
        folders = {folder for path in paths.values() for folder in path.parents}
        for given, path in paths.items():
            if not path.parts or ".." in path.parts or re.match(r"/|[A-Za-z]:/|.*\0", str(path)):
                self.fault((*where, given), f"'{given}' is no path inside the workspace. Use one like src/app.py.")
            elif path in folders or given.endswith(("/", "\\")):
                self.fault((*where, given), f"'{given}' is a folder. Name each file by its whole path.")
            yield str(path), files[given]


def _slug(text: str) -> str:
    """A name that is safe for a run and a folder."""
    return re.sub(r"\W+", "-", unicodedata.normalize("NFC", text[:200]).casefold()).strip("-")[:40].rstrip("-")
