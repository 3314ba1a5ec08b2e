"""The user's git settings that commands get, since they cannot read the user's own files. Credentials are left out."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from crew.sandbox.git import Git, GitFailed, Setting
from crew.sandbox.paths import Readable
from crew.sandbox.repository import repository_of

_IDENTITY = re.compile(r"(user|author|committer)\.(name|email)")
# A list of what is allowed, since any tool can keep a token in git's settings.
_BEHAVIOUR = re.compile(
    r"core\.(autocrlf|eol|safecrlf|checkroundtripencoding|whitespace|quotepath|precomposeunicode|commentchar|abbrev)"
    r"|filter\..+\.(clean|smudge|process|required)|init\.defaultbranch|user\.useconfigonly|commit\.cleanup"
    r"|merge\.(ff|conflictstyle|renames|renormalize|autostash|.+\.(driver|name|recursive))|pull\.(ff|rebase)"
    r"|diff\.(algorithm|renames|.+\.(textconv|xfuncname|wordregex|binary))|status\.showuntrackedfiles"
    r"|push\.(default|autosetupremote)|fetch\.prune|(rebase|rerere|apply|i18n|alias)\.[\w-]+"
)
_MAY_HOLD_A_LOGIN = re.compile(
    r"^!|://\S*@|authorization|extraheader|credential\."
    r"|(bearer |pass:|(password|passphrase|token|secret)[= ])\W?[\w+/-]{6}",
    re.IGNORECASE,
)
# What needs a key or a terminal, with the value that switches it off.
_CANNOT_WORK = {
    r"(commit|tag|push)\.gpgsign|tag\.forcesignannotated|log\.showsignature": "false",
    r"(core|sequence)\.editor": "true",
    r"credential\.([^@]+\.)?helper|http\.([^@]+\.)?extraheader": "",
}
_DEFAULTS = {"safe.directory": "*", "core.editor": "true"}
_RULE_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}
_SCRIPT = re.compile(r"""(?:\S*(?:sh|python[\d.]*|perl|ruby|node) +)?(?:"(/[^"]+)"|'(/[^']+)'|(/\S+))""")
_MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class GitSettings:
    values: Mapping[str, str]  # stand in for the user's global settings
    overrides: Mapping[str, str]  # win over the repository's
    files: Mapping[str, bytes]  # the global `ignore` and `attributes`
    programs: Sequence[Path]  # that filters name by their path
    read_only: Path | None  # the git folder, if it lies outside the workspace

    def install(self, home: Path) -> None:
        """Write them where git looks in that home folder."""
        values = dict(self.values)
        if self.read_only:  # LFS stores a file even to compare it
            (home / ".gitconfig-lfs").write_bytes(_config_file({"lfs.storage": str(home / ".lfs")}))
            values[f"includeIf.gitdir:{self.read_only}.path"] = ".gitconfig-lfs"
        (home / ".gitconfig").write_bytes(_config_file(values))
        self.write_files(home / ".config/git")

    def write_files(self, folder: Path) -> None:
        for name, data in self.files.items():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)

    def all_with_files_in(self, folder: Path) -> dict[str, str]:
        """Every setting, for a command whose home folder cannot be prepared."""
        named = {key: str(folder / name) for key, name in _RULE_FILES.items() if name in self.files}
        return {**self.values, **named, **self.overrides}


@lru_cache(maxsize=16)
def git_settings(root: Path) -> GitSettings:
    """As git itself works them out in that folder, with every `include` and `includeIf`."""
    found: Sequence[Setting] = ()
    with suppress(GitFailed):
        found = Git(root, seconds=20).settings
    # Only a setting that no command could have written may open a file to commands.
    outside = Readable(root)
    own = {it.key: it.value for it in found if not it.of_repository and (not it.file or outside.follow(it.file))}
    values = {it.key: it.value for it in found if _is_passed_on(it)}
    withheld = (it.key.rpartition(".")[0] for it in found if it.key.startswith("filter.") and not _is_passed_on(it))
    values |= {f"{name}.required": "true" for name in withheld}  # or git would store the file unfiltered, in silence
    visible = [it.key for it in found if it.scope != "global"]
    overrides = {key: off for keys, off in _CANNOT_WORK.items() for key in visible if re.fullmatch(keys, key)}
    scripts = (_SCRIPT.match(value) for key, value in own.items() if key.startswith("filter.") and key in values)
    programs = [path for it in scripts if it and os.path.isfile(path := Path(it[it.lastindex or 0]))]  # noqa: PTH113
    repository = repository_of(root, ())
    files = dict(_rule_files(own, outside))
    return GitSettings(values | _DEFAULTS, overrides, files, programs, repository.record if repository else None)


def as_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """The environment variables that give git these settings, over those of any file."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))} if settings else {}
    for number, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _is_passed_on(setting: Setting) -> bool:
    harmless = _BEHAVIOUR.fullmatch(setting.key) and not _MAY_HOLD_A_LOGIN.search(setting.value)
    return bool(harmless or _IDENTITY.fullmatch(setting.key))


def _rule_files(settings: Mapping[str, str], outside: Readable) -> Iterator[tuple[str, bytes]]:
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git")
    for key, name in _RULE_FILES.items():
        with suppress(OSError, RuntimeError):  # the latter for a ~user who does not exist
            if (file := outside.follow(Path(settings.get(key, usual / name)).expanduser())) and file.is_file():
                with file.open("rb") as stream:
                    yield name, stream.read(_MAX_BYTES)


def _config_file(settings: Mapping[str, str]) -> bytes:
    lines = []
    for key, value in settings.items():
        group, _, name = key.rpartition(".")
        section, dot, subsection = group.partition(".")
        lines.append(f"[{section}{f' {_quoted(subsection)}' if dot else ''}]\n\t{name} = {_quoted(value)}\n")
    return os.fsencode("".join(lines))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'
