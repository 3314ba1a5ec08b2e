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
from crew.protocols.folders import TOOL_FOLDERS
from crew.workspace.tree import Tree, parents

# Git runs what these name, outside any sandbox. `commondir` would point it at another `config`.
_GIT = (".git/hooks", ".git/config", ".git/commondir")
# The same in nested repositories, submodules and worktrees. A branch may be named `config` too.
_NESTED_GIT = re.compile(
    r"(^|/)\.git/(?!.*\brefs/(heads|tags|remotes)/)"
    r"((modules/.+/)?(hooks(/.*)?|config|config\.worktree)|worktrees/[^/]+/config\.worktree|commondir)$"
)
_HOLDS_NESTED_GIT = re.compile(r"(^|/)\.git(/hooks(/.*)?|/worktrees(/[^/]+)?|/modules(/.*)?)?$")
_HOLDS_ONLY_DATA = re.compile(r"/(objects/([0-9a-f]{2}|pack)|refs/(heads|tags|remotes))$")
_ANY_NAME = "\0" * 9


def _normalized(path: str) -> str:
    """Normalise a path, so that all spellings of one file name compare equal."""
    path = unicodedata.normalize("NFC", path)
    return path.lower() if sys.platform == "darwin" else path


class Globs:
    """Patterns as in `.gitignore`, and as people type them: `./tests`, `tests\\unit`, or with the root in front."""

    def __init__(self, root: Path, patterns: Iterable[str]) -> None:
        self.patterns = [_tidy(root, pattern) for pattern in patterns if pattern.strip()]
        try:
            self._spec = GitIgnoreSpec.from_lines(map(_normalized, self.patterns))
        except (ValueError, re.error) as error:
            raise CrewError(f"{error}. Write patterns as in .gitignore, such as tests/**.") from None

    def match(self, path: str) -> bool:
        return self._spec.match_file(_normalized(path))


def _tidy(root: Path, pattern: str) -> str:
    sign, body = ("!", pattern.strip()[1:]) if pattern.strip().startswith("!") else ("", pattern.strip())
    body = re.sub(r"\\(?=\w|\*\*|\*\.)", "/", body)
    body = re.sub(rf"^({re.escape(str(root))}|\.)(/+|$)", "/", body)
    return sign + ("**" if body == "/" else body)


class Protection:
    """Tells whether a path is protected (`covers`) or hidden (`hides`)."""

    def __init__(self, tree: Tree, patterns: Sequence[str], own_files: Sequence[Path], hidden: Sequence[Path]) -> None:
        self._tree = tree
        self._hidden = tuple(f"{_normalized(path)}/" for path in tree.resolve_all(hidden))
        self._always = tuple(
            f"{_normalized(p)}/" for p in tree.resolve_all([*own_files, *(tree.root / p for p in _GIT)])
        )
        tidied = Globs(tree.root, patterns).patterns
        self._globs = Globs(tree.root, [spelling for pattern in tidied for spelling in self._spellings(pattern)])
        self._has_exceptions = any(pattern.startswith("!") for pattern in tidied)
        # The parent folders of protected files. Replacing one with a link would replace all the files in it.
        starts = [*self._always, *(f"{_normalized(_fixed_start(p))}/" for p in self._globs.patterns if p[0] != "!")]
        self._parents = {folder for start in starts for folder in parents(start)}
        self.covers = lru_cache(maxsize=200_000)(self._covers)

    def hides(self, path: str) -> bool:
        return bool(self._hidden) and f"{_normalized(path)}/".startswith(self._hidden)

    def _covers(self, path: str) -> bool:
        """Whether a file or a link at this path is protected."""
        return _normalized(path) in self._parents or self._matches(path)

    def covers_all_in(self, folder: str) -> bool:
        inside = f"{folder}/{_ANY_NAME}"
        if self._is_always_protected(folder) or _NESTED_GIT.search(inside):
            return True
        return not self._has_exceptions and self._matches(inside)

    def reaches(self, folder: str) -> bool:
        """Whether an ignored folder may hold protected files."""
        if _normalized(folder) in self._parents or self._is_always_protected(folder):
            return True
        if _HOLDS_NESTED_GIT.search(folder) and not _HOLDS_ONLY_DATA.search(folder):
            return True
        return bool(self._globs.patterns) and not self._belongs_to_tool(f"{folder}/")

    def _matches(self, path: str) -> bool:
        if ".git/" in (name := _normalized(path)) and _NESTED_GIT.search(name):
            return True
        return self._is_always_protected(path) or (self._globs.match(path) and not self._belongs_to_tool(path))

    def _is_always_protected(self, path: str) -> bool:
        return f"{_normalized(path)}/".startswith(self._always)

    def _belongs_to_tool(self, path: str) -> bool:
        """`tests` or `*.py` does not mean those in `.venv`, unless a pattern names that folder."""
        folder = next((folder for folder in parents(path) if folder.rpartition("/")[2] in TOOL_FOLDERS), None)
        if folder is None or self._globs.match(f"{folder}/"):
            return False
        return not any(_fixed_start(pattern).startswith(folder) for pattern in self._globs.patterns)

    def _spellings(self, pattern: str) -> list[str]:
        """The pattern, and if it leads through a link, the same pattern at the link's target."""
        start = _fixed_start(pattern)
        target = self._tree.resolve(start)
        if not target or target == start:
            return [pattern]
        return [pattern, f"/{glob.escape(target)}{pattern.lstrip('/').removeprefix(start)}"]


def _fixed_start(pattern: str) -> str:
    """The part of a pattern before the first name with a wildcard."""
    return "/".join(takewhile(lambda name: not re.search(r"[*?\[\\]", name), pattern.strip("/").split("/")))
