"""Which paths agents may not change, and which they may not even see."""

import glob
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from pathspec import GitIgnoreSpec

from crew.protocols.errors import CrewError
from crew.workspace.ignores import TOOL_FOLDERS
from crew.workspace.tree import Tree, parents

# Git runs what these name, outside any sandbox. `commondir` would point it at another `config`.
_GIT = (".git/hooks", ".git/config", ".git/commondir")
_ANY_NAME = "\0" * 9


def _folded(path: str) -> str:
    """One spelling for all the names of a file."""
    path = unicodedata.normalize("NFC", path)
    return path.lower() if sys.platform == "darwin" else path


class Globs:
    """Patterns as in `.gitignore`, and as people type them: `./tests`, `tests\\unit`, or with the root in front."""

    def __init__(self, root: Path, patterns: Iterable[str]) -> None:
        self.patterns = [_tidy(root, pattern) for pattern in patterns if pattern.strip()]
        try:
            self._spec = GitIgnoreSpec.from_lines(map(_folded, self.patterns))
        except (ValueError, re.error) as error:
            raise CrewError(f"{error}. Write patterns as in .gitignore, such as tests/**.") from None

    def match(self, path: str) -> bool:
        return self._spec.match_file(_folded(path))


def _tidy(root: Path, pattern: str) -> str:
    sign, body = ("!", pattern.strip()[1:]) if pattern.strip().startswith("!") else ("", pattern.strip())
    body = re.sub(r"\\(?=\w|\*\*|\*\.)", "/", body)
    body = re.sub(rf"^({re.escape(str(root))}|\.)(/+|$)", "/", body)
    return sign + ("**" if body == "/" else body)


class Protection:
    def __init__(self, tree: Tree, patterns: Sequence[str], own_files: Sequence[Path], hidden: Sequence[Path]) -> None:
        self._tree = tree
        self._hidden = tuple(f"{_folded(path)}/" for path in self._inside(hidden))
        self._fixed = tuple(f"{_folded(p)}/" for p in self._inside([*own_files, *(tree.root / p for p in _GIT)]))
        tidied = Globs(tree.root, patterns).patterns
        self._globs = Globs(tree.root, [spelling for pattern in tidied for spelling in self._spellings(pattern)])
        self._has_exceptions = any(pattern.startswith("!") for pattern in tidied)
        # The folders on the way to protected files. A link in the place of one would stand in for them all.
        starts = [*self._fixed, *(f"{_folded(_fixed_start(p))}/" for p in self._globs.patterns if p[0] != "!")]
        self._ways = {folder for start in starts for folder in parents(start)}
        self.covers = lru_cache(maxsize=200_000)(self._covers)

    def hides(self, path: str) -> bool:
        return bool(self._hidden) and f"{_folded(path)}/".startswith(self._hidden)

    def _covers(self, path: str) -> bool:
        """Whether a file or a link at this path is protected."""
        return _folded(path) in self._ways or self._matches(path)

    def covers_all_in(self, folder: str) -> bool:
        return self._is_fixed(folder) or (not self._has_exceptions and self._matches(f"{folder}/{_ANY_NAME}"))

    def reaches(self, folder: str) -> bool:
        """Whether an ignored folder may hold protected files."""
        if _folded(folder) in self._ways or self._is_fixed(folder):
            return True
        return bool(self._globs.patterns) and not self._belongs_to_tool(f"{folder}/")

    def _matches(self, path: str) -> bool:
        return self._is_fixed(path) or (self._globs.match(path) and not self._belongs_to_tool(path))

    def _is_fixed(self, path: str) -> bool:
        return f"{_folded(path)}/".startswith(self._fixed)

    def _belongs_to_tool(self, path: str) -> bool:
        """`tests` or `*.py` does not mean those in `.venv`, unless a pattern names that folder."""
        folder = next((folder for folder in parents(path) if folder.rpartition("/")[2] in TOOL_FOLDERS), None)
        if folder is None or self._globs.match(f"{folder}/"):
            return False
        return not any(_fixed_start(pattern).startswith(folder) for pattern in self._globs.patterns)

    def _inside(self, paths: Iterable[Path]) -> set[str]:
        """Both a link and its target."""
        found = {self._tree.resolve(str(path), follow) for path in paths for follow in (True, False)}
        return {path for path in found if path}

    def _spellings(self, pattern: str) -> list[str]:
        """A pattern that leads through a link also holds where the link points."""
        start = _fixed_start(pattern)
        target = self._tree.resolve(start)
        if not target or target == start:
            return [pattern]
        return [pattern, f"/{glob.escape(target)}{pattern.lstrip('/').removeprefix(start)}"]


def _fixed_start(pattern: str) -> str:
    """The part of a pattern before the first name with a wildcard."""
    return "/".join(takewhile(lambda name: not re.search(r"[*?\[\\]", name), pattern.strip("/").split("/")))
