"""Where converted models are kept: a folder for each model, beside the hub's cache, which every project shares."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from crew.models.embedded.weights.progress import Say

_VERSION = 1  # raise it when a change to the conversion should replace the files that users have
_SOURCES = re.compile(r".*\.safetensors|(config|tokenizer|tokenizer_config)\.json|chat_template\.\w+")


def folder_for(name: str) -> Path:
    """`name` is a name on the hub, or a path."""
    from huggingface_hub import constants

    path = Path(name).expanduser()
    source = str(path.resolve()) if path.exists() else name
    return Path(constants.HF_ASSETS_CACHE, "crew", f"{Path(source).name[:80]}-{_digest(source)}")


def path_for(name: str, source: Path) -> Path:
    """The file that the folder `source` converts to. Its name changes whenever the weights or their settings do."""
    files = sorted(file for file in source.iterdir() if _SOURCES.fullmatch(file.name) and file.exists())
    return folder_for(name) / f"{_digest([_VERSION, *map(_identity, files)])}.gguf"


def latest(name: str) -> Path | None:
    return max(folder_for(name).glob("*.gguf"), key=lambda file: file.stat().st_mtime, default=None)


@contextlib.contextmanager
def lock(name: str, title: str, say: Say) -> Iterator[None]:
    """Let one run at a time download or convert a model, and clear away what a killed one left."""
    from filelock import FileLock, Timeout

    folder = folder_for(name)
    folder.mkdir(parents=True, exist_ok=True)
    held = FileLock(folder / "lock")
    wait = 0
    while not held.is_locked:
        try:
            held.acquire(timeout=wait)
        except Timeout:
            say(f"Waiting for another run, which is preparing {title}.")
            wait = 20
    try:
        _remove(folder, "*.partial")
        yield
    finally:
        held.release()


@contextlib.contextmanager
def writing(target: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `target` if the block succeeds. The caller holds the model's lock."""
    partial = target.with_suffix(".partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut could leave the name without the contents
        _remove(target.parent, "*.gguf")  # made from earlier weights
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _remove(folder: Path, pattern: str) -> None:
    for file in folder.glob(pattern):
        with contextlib.suppress(OSError):  # Windows keeps a file that a run has open
            file.unlink()


def _identity(file: Path) -> tuple[str, int, str | int]:
    real, status = file.resolve(), file.stat()
    # The hub's cache names a file by its hash, which outlasts a copy or a second download.
    return file.name, status.st_size, real.name if real.parent.name == "blobs" else status.st_mtime_ns


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
