"""A worker's cache of file contents for one run. It does not outlive the process."""

import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import anyio

from crew.memory.versions import Content, Entry, Kind, Versions


class ContentCache:
    """File contents by version. The worker's tasks share it, so each version is fetched once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "cache"
        self.folder.mkdir()
        self.fetching = anyio.Lock()

    def has(self, version: str) -> bool:
        return self._file(version).exists()

    def put(self, version: str, data: bytes) -> None:
        if not self.has(version):
            with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
                file.write(data)
            Path(file.name).replace(self._file(version))

    def data(self, version: str) -> bytes:
        return self._file(version).read_bytes()

    def _file(self, version: str) -> Path:
        return self.folder / version.partition("-")[0]


class CachedVersions(Versions):
    """One task's version store: contents go in the shared cache, and facts stay in memory."""

    def __init__(self, cache: ContentCache) -> None:
        super().__init__(cache.folder)
        self._cache = cache
        self._facts: defaultdict[Kind, dict[str, bytes]] = defaultdict(dict)

    def keep(self, content: Content) -> str:
        self._cache.put(version := content.version, content.data)
        return version

    def get(self, version: str) -> Content | None:
        if not self._cache.has(version):
            return None
        return Content(self._cache.data(version), int(version.partition("-")[2], 8))

    def baseline(self) -> dict[str, Entry]:
        return {}  # a task's copy starts empty, and is never resumed

    def earlier_snapshot(self, workspace: Path) -> dict[str, Entry]:
        return {}

    def save_snapshot(self, workspace: Path, entries: Mapping[str, Entry]) -> None:
        self.note("snapshot", {"": b""})

    def facts(self, kind: Kind) -> dict[str, bytes]:
        return dict(self._facts[kind])

    def note(self, kind: Kind, facts: Mapping[str, bytes | None]) -> None:
        for name, value in facts.items():
            if value is None:
                self._facts[kind].pop(name, None)
            else:
                self._facts[kind][name] = value
