"""What one command sees of the machine, in real paths, whichever kind of sandbox enforces it."""

import os
from dataclasses import dataclass
from pathlib import Path

from crew.protocols.errors import CrewError
from crew.sandbox.base import Confinement
from crew.sandbox.environment import CERTIFICATES, project_environment, search_path
from crew.sandbox.paths import Readable, agent_made, folders_between, head, links_to, outermost, real, within
from crew.sandbox.toolchains import Toolchains, add_base_of_venv, credentials_in, find_toolchains

_MAX_READ_ONLY = 100  # each is a mount, and mounts grow slower with their number


@dataclass(frozen=True)
class View:
    root: Path
    scratch: Path
    network: bool
    readable: list[Path]  # none is inside another
    links: dict[Path, Path]  # those outside the readable folders that lead into them
    read_only: list[Path]
    hidden_inside: list[Path]  # in the workspace
    hidden_outside: list[Path]  # in a readable folder

    @property
    def writable(self) -> list[Path]:
        return [self.root, self.scratch / "tmp"]

    @property
    def pinned(self) -> list[Path]:
        """The folders above protected or hidden paths. Renaming one would expose them, so it is not allowed."""
        parents = {each for path in self.read_only + self.hidden_inside for each in folders_between(self.root, path)}
        return sorted(folder for folder in parents if not within(folder, self.read_only))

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
    extra.add(*_repository_of_worktree(project))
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
    return View(
        root=root,
        scratch=scratch,
        network=confinement.network,
        readable=readable,
        links={link: text for link, text in links.items() if not within(link, [*readable, root])},
        read_only=[path for path in _read_only(confinement, root) if not within(path, inner)],
        hidden_inside=inner,
        hidden_outside=outer,
    )


def _read_only(confinement: Confinement, root: Path) -> list[Path]:
    """The shallowest paths, which cover the most. A link is followed only as far as the workspace goes."""
    shallowest = sorted(confinement.read_only, key=lambda path: len(path.parts))[:_MAX_READ_ONLY]
    targets = (real(root / path) for path in shallowest)
    return outermost([path for path in targets if within(path, [root]) and os.access(path, os.F_OK)])


def _repository_of_worktree(root: Path) -> list[Path]:
    """The repository that a git worktree belongs to. An agent can write `.git`, so the repository must point back."""
    record = real(root / head(root / ".git").removeprefix("gitdir:").strip())
    if record.parent.name != "worktrees" or agent_made(record, root):
        return []
    return [record.parent.parent] if real(record / head(record / "gitdir").strip()) == root / ".git" else []
