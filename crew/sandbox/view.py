"""What one command sees of the machine, in real paths, whichever kind of sandbox enforces it."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from crew.protocols.errors import CrewError
from crew.sandbox.base import Confinement
from crew.sandbox.environment import CERTIFICATES, project_environment, search_path
from crew.sandbox.git_settings import git_settings
from crew.sandbox.paths import Readable, folders_between, links_to, outermost, real, within
from crew.sandbox.repository import Repository, repository_of
from crew.sandbox.toolchains import Toolchains, add_base_of_venv, credentials_in, find_toolchains

_MAX_READ_ONLY = 100  # each is a mount, and mounts grow slower with their number


@dataclass(frozen=True)
class View:
    root: Path
    scratch: Path
    network: bool  # whether it keeps the network that it starts in
    readable: list[Path]  # none is inside another
    links: dict[Path, Path]  # those outside the readable folders that lead into them
    read_only: list[Path]
    hidden_inside: list[Path]  # in the workspace
    hidden_outside: list[Path]  # in a readable folder
    above: Repository | None = None  # of which it sees only the subfolder that is its workspace

    @property
    def writable(self) -> list[Path]:
        return [self.root, self.scratch / "tmp"]

    @property
    def pinned(self) -> list[Path]:
        """The folders above protected or hidden paths. Renaming one would expose them, so it is not allowed."""
        parents = {each for path in self.read_only + self.hidden_inside for each in folders_between(self.root, path)}
        return sorted(folder for folder in parents if not within(folder, self.read_only))

    def stand_ins(self) -> dict[Path, Path]:
        """Readable files, each with the one to mount over it."""
        if (
            not self.above
            or not within(self.above.record, self.readable)
            or not (data := self.above.index_for(self.root))
        ):
            return {}
        original, copy = self.above.record / "index", self.scratch / "index"
        copy.write_bytes(data)
        shutil.copystat(original, copy)  # git compares files' times with the index's
        return {original: copy}

    def placeholder(self, path: Path) -> Path:
        """An empty file or folder to mount over a hidden one."""
        empty = self.scratch / ("no-folder" if path.is_dir() else "no-file")
        (empty.mkdir if path.is_dir() else empty.touch)(exist_ok=True)
        return empty


def view_of(confinement: Confinement, scratch: Path, with_tools: bool = True) -> View:
    """Work out what a command sees. `with_tools` is false for a container, which has its own."""
    root = real(confinement.root)
    project = real(confinement.original or root)
    toolchains = find_toolchains(search_path(), project) if with_tools else Toolchains(frozenset(), {}, frozenset())
    extra = Readable(project)
    if repository := repository_of(project, [real(path) for path in confinement.hidden]):
        extra.add(*repository.needed_in(project))
    if with_tools:
        extra.add(*git_settings(project).programs)
    if with_tools and (venv := project_environment(project)):
        add_base_of_venv(extra, venv)
    if with_tools and confinement.network:
        extra.add(*(Path(os.environ[name]) for name in CERTIFICATES if name in os.environ))
    asked = [target for target in map(extra.follow, confinement.read) if target]
    extra.paths.update(asked)

    hidden = (*map(real, confinement.hidden), *toolchains.secrets, *credentials_in(asked))
    secrets = {path for path in hidden if os.access(path, os.F_OK)}
    if root in secrets:
        raise CrewError(f"The workspace {root} holds Crew's own state, which commands may not read. Choose another.")
    tools = outermost(toolchains.paths | extra.paths)
    readable = [path for path in tools if not within(path, secrets) and os.access(path, os.F_OK)]
    readable = outermost([*readable, project]) if confinement.original else readable
    readable += [scratch / "bin"] if with_tools else []
    inner = outermost([path for path in secrets if within(path, [root])])
    outer = outermost([path for path in secrets if within(path, readable) and not within(path, [root])])

    links = toolchains.links | extra.links | links_to(confinement.root.absolute())
    partly_seen = repository and root == project and not within(repository.top, [root, *readable])
    return View(
        root=root,
        scratch=scratch,
        network=confinement.online or confinement.private_network is not None,
        readable=readable,
        links={link: text for link, text in links.items() if not within(link, [*readable, root])},
        read_only=[path for path in _read_only(confinement, root) if not within(path, inner)],
        hidden_inside=inner,
        hidden_outside=outer,
        above=repository if repository and partly_seen else None,
    )


def _read_only(confinement: Confinement, root: Path) -> list[Path]:
    """The shallowest paths, which cover the most. A link is followed only as far as the workspace goes."""
    shallowest = sorted(confinement.read_only, key=lambda path: len(path.parts))[:_MAX_READ_ONLY]
    targets = (real(root / path) for path in shallowest)
    return outermost([path for path in targets if within(path, [root]) and os.access(path, os.F_OK)])
