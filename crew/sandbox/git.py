"""Runs git outside the sandbox, with hooks, filters, monitors and fetching switched off.

An agent can write to the repository, so it must not be able to make git start a program.
"""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from crew.protocols.errors import CrewError
from crew.protocols.text import one_line
from crew.sandbox.paths import system_program

_SETTINGS = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "log.showSignature": "false",
    "submodule.recurse": "false",
    "core.commitGraph": "false",  # an agent can write one
    "core.fsync": "committed",  # by default, a power cut can take a new branch and its objects
    "core.fsyncMethod": "batch",
    # A private copy has every file, and an index in one piece.
    **dict.fromkeys(("core.sparseCheckout", "core.splitIndex", "core.ignoreStat", "index.sparse"), "false"),
}
_FIXED = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1"}
_KEPT = ("GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_")  # others, such as GIT_DIR, could name another repository


class GitFailed(CrewError):
    """Git could not start, or exited with an error."""


class GitMissing(GitFailed):
    """There is no git that is safe to run."""


@dataclass(frozen=True)
class Setting:
    scope: str  # system, global, local, worktree or command
    file: Path | None
    key: str
    value: str

    @property
    def of_repository(self) -> bool:
        return self.scope in ("local", "worktree")


@dataclass(frozen=True)
class Git:
    """Git in a folder. Call it with a command's words to get the output. It blocks, and raises `GitFailed`."""

    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    seconds: float = 600  # for each command

    def using(self, **variables: str | Path) -> "Git":
        return replace(self, variables={**self.variables, **{name: str(value) for name, value in variables.items()}})

    def __call__(self, *words: str | Path, given: str = "") -> str:
        return os.fsdecode(self.raw(*words, given=os.fsencode(given))).removesuffix("\n")

    def maybe(self, *words: str | Path, given: str = "") -> str:
        """The output, or nothing if git fails."""
        try:
            return self(*words, given=given)
        except GitFailed:
            return ""

    def paths(self, command: str, *words: str) -> list[str]:
        return self(command, "-z", *words).split("\0")[:-1]

    def raw(self, *words: str | Path, given: bytes = b"") -> bytes:
        return self._run(words, _SETTINGS | dict.fromkeys(self.filters, ""), given)

    @cached_property
    def settings(self) -> list[Setting]:
        """All that hold in the folder, the strongest last."""
        listed = self._run(("config", "--list", "--show-scope", "--show-origin", "-z"), {}, b"")
        fields, settings = os.fsdecode(listed).split("\0")[:-1], []
        for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            key, has_value, value = entry.partition("\n")
            file = self.folder / origin.removeprefix("file:") if origin.startswith("file:") else None
            settings.append(Setting(scope, file, key, value if has_value else "true"))
        return settings

    @property
    def filters(self) -> list[str]:
        """The settings of filters. An agent's `.gitattributes` could choose one, or it could run an agent's script."""
        return list(dict.fromkeys(it.key for it in self.settings if it.key.startswith("filter.")))

    def _run(self, words: tuple[str | Path, ...], settings: Mapping[str, str], given: bytes) -> bytes:
        if not (program := system_program("git")):
            raise GitMissing("git is not installed")
        if Path(program).is_relative_to(self.folder):
            raise GitMissing(f"{program} lies where agents can change it")
        if odd := [key for key in settings if "=" in key]:  # -c cannot name it
            raise GitFailed(f"Crew cannot switch off the git setting {odd[0]}. Rename that filter.")
        options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
        kept = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name.startswith(_KEPT)}
        try:
            ran = subprocess.run(
                [program, *options, *words],
                input=given,
                cwd=self.folder,
                env={**kept, **_FIXED, **self.variables},
                capture_output=True,
                timeout=self.seconds,
                check=False,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise GitFailed(f"git {words[0]} failed: {one_line(str(error), 400)}") from error
        if ran.returncode:
            raise GitFailed(f"git {words[0]} failed: {one_line(ran.stderr.decode(errors='replace'), 400)}")
        return ran.stdout

    def objects(self) -> list[Path]:
        """The repository's folder of objects, then those that it borrows from."""
        folders = [(self.folder / self("rev-parse", "--git-path", "objects")).resolve()]
        for folder in folders:
            if (listed := folder / "info/alternates").is_file():
                named = {(folder / os.fsdecode(line)).resolve() for line in listed.read_bytes().splitlines()}
                folders.extend(path for path in named if path.is_dir() and path not in folders)
        return folders

    def ignored(self) -> list[str]:
        """The ignored files, and the outermost folders that hold nothing else."""
        listed = self.paths("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        return [path.rstrip("/") for path in listed]

    def submodules(self) -> dict[str, str]:
        """The commit of each, by path."""
        entries = (entry.split("\t", 1) for entry in self.paths("ls-files", "--stage") if entry.startswith("160000"))
        return {path: facts.split()[1] for facts, path in entries}

    def branches(self) -> dict[str, str]:
        """The commit of each, by name."""
        lines = self("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads").split("\n")
        return dict(line.split(" ") for line in lines if line)
