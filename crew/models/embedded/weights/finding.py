"""Find a model's files on this machine: at a path, in the hub's cache, or among those that Crew has converted."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from crew.models.embedded.weights import converted
from crew.models.embedded.weights.headers import count_parameters

TINY_PARAMETERS = 200_000_000
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(/.+\.gguf|(?<!\.gguf))")


class Unavailable(Exception):
    """A model cannot be used here. The message ends a sentence that starts with its name."""


class Offline(Unavailable):
    """The hub does not answer, so no other model can be downloaded either."""


@dataclass(frozen=True)
class Weights:
    path: Path  # a GGUF file for llama.cpp, or a folder of safetensors for mistralrs
    size: int  # in bytes
    tiny: bool = False  # too small to choose its own commands


def is_path(name: str) -> bool:
    return Path(name).exists() or not _HUB_NAME.fullmatch(name)


def find(name: str) -> Weights | None:
    """The model's weights, if they are all on this machine, and converted if they have been. It uses no network."""
    if is_path(name):
        source = _at(Path(name).expanduser().absolute())
    elif (source := _in_hub_cache(name)) is None:
        # The user may have deleted the safetensors, which are three times the size.
        return _at(file) if (file := converted.latest(name)) else None
    if source and source.path.is_dir():
        return _at(converted.path_for(name, source.path)) or source
    return source


def split(name: str) -> tuple[str, str]:
    """A name on the hub as its repository and its file, which may be empty."""
    owner, repo, *file = name.split("/")
    return f"{owner}/{repo}", "/".join(file)


def choose(files: Iterable[str]) -> list[str]:
    """The weights among a model's files: its safetensors, else its only GGUF file, else the usual 4-bit one."""
    names = sorted(files)
    if shards := [name for name in names if re.fullmatch(r"model[^/]*\.safetensors", name)]:
        return shards
    ggufs = [name for name in names if name.endswith(".gguf") and "mmproj" not in name]
    if not ggufs:
        raise Unavailable("has neither safetensors nor GGUF weights")
    if usual := ggufs if len(ggufs) == 1 else [name for name in ggufs if "q4_k_m" in name.lower()]:
        return usual[:1]
    raise Unavailable(f"has several GGUF files (add one to the name, such as /{ggufs[0]})")


def files_in(folder: Path) -> list[Path]:
    """The files that hold a folder's weights. After an interrupted download, some do not exist."""
    names = choose(each.name for each in folder.iterdir())
    if names[0].endswith(".safetensors") and (index := folder / "model.safetensors.index.json").exists():
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    return [folder / name for name in names]


def _in_hub_cache(name: str) -> Weights | None:
    from huggingface_hub import snapshot_download

    repo, file = split(name)
    try:
        return _at(Path(snapshot_download(repo, local_files_only=True, allow_patterns=[]), file))
    except (OSError, ValueError):  # not in the cache, or not a name that the hub would take
        return None


def _at(path: Path) -> Weights | None:
    try:
        files = files_in(path) if path.is_dir() else [path]
        size = sum(file.stat().st_size for file in files)
        if files[0].suffix == ".gguf":
            path = files[0]
        elif not ((path / "config.json").exists() and (path / "tokenizer.json").exists()):
            return None
    except (OSError, ValueError, LookupError, Unavailable):
        return None
    # A parameter takes four bytes at most, so a large model's header need not be read.
    return Weights(path, size, size < 4 * TINY_PARAMETERS and 0 < count_parameters(files) < TINY_PARAMETERS)
