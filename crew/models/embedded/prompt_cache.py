"""Keep what llama.cpp has read of each conversation, so that a request reads only what was added to it.

The server holds one conversation's state at a time, and the others wait in files. The state after a system prompt
alone is kept in Crew's home, where later runs find it.
"""

import contextlib
import hashlib
import shutil
import zlib
from collections.abc import Awaitable, Callable
from importlib import metadata
from pathlib import Path

import aiohttp

from crew.memory.home import crew_home

CONVERSATION_BYTES = 2_000_000_000
SYSTEM_PROMPT_BYTES = 400_000_000


class PromptCache:
    def __init__(self, socket: Path, weights: Path) -> None:
        self._socket, self._folder = socket, socket.parent
        self._model = f"{weights} {weights.stat().st_mtime_ns} {metadata.version('xllamacpp')}"
        self._kept = crew_home() / "prompt-cache"
        self._current = ""

    async def switch_to(self, system: str, brief: str, read_system: Callable[[], Awaitable[object]]) -> None:
        """Give the server the most that is known of a conversation. `read_system` has it read the system prompt."""
        if (wanted := self._name(system, brief)) == self._current:
            return
        if self._current:
            await self._save(self._current)
            _trim(self._folder, CONVERSATION_BYTES)
        self._current = ""
        if not await self._restore(wanted) and not await self._restore_kept(self._name(system)):
            await read_system()
            await self._keep(self._name(system))
        self._current = wanted

    def _name(self, *texts: str) -> str:
        return f"{hashlib.sha256(ascii([self._model, *texts]).encode()).hexdigest()[:32]}.state"

    async def _save(self, name: str) -> bool:
        if not (saved := await self._ask("save", name)):
            (self._folder / name).unlink(missing_ok=True)
        return saved

    async def _restore(self, name: str) -> bool:
        restored = (self._folder / name).exists() and await self._ask("restore", name)
        (self._folder / name).unlink(missing_ok=True)
        return restored

    async def _restore_kept(self, name: str) -> bool:
        for file in self._kept.glob(f"*-{name}"):
            with contextlib.suppress(OSError):
                shutil.copyfile(file, self._folder / name)
                file.touch()
                if file != self._kept_as(name):  # a damaged state would crash the server
                    (self._folder / name).unlink()
                    file.unlink()
        return await self._restore(name)

    async def _keep(self, name: str) -> None:
        if await self._save(name):
            with contextlib.suppress(OSError):  # on a full disk, the next run reads the prompt again
                self._kept.mkdir(mode=0o700, parents=True, exist_ok=True)
                shutil.move(self._folder / name, self._kept_as(name))
                _trim(self._kept, SYSTEM_PROMPT_BYTES)

    def _kept_as(self, name: str) -> Path:
        """A kept state has its checksum in its name."""
        return self._kept / f"{zlib.crc32((self._folder / name).read_bytes()):x}-{name}"

    async def _ask(self, action: str, name: str) -> bool:
        """False if the server could not, as on a full disk. That costs only time."""
        connector, patient = aiohttp.UnixConnector(str(self._socket)), aiohttp.ClientTimeout()
        with contextlib.suppress(aiohttp.ClientError, OSError):
            async with (
                aiohttp.ClientSession(connector=connector, timeout=patient) as session,
                session.post(f"http://engine/slots/0?action={action}", json={"filename": name}) as response,
            ):
                return response.ok
        return False


def _trim(folder: Path, room: int) -> None:
    """Remove the states that were used longest ago, until the rest fit."""
    for file in sorted(folder.glob("*.state"), key=lambda file: -file.stat().st_mtime):
        if (room := room - file.stat().st_size) < 0:
            file.unlink(missing_ok=True)
