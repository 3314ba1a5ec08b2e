"""Check that this machine has the memory and the disk for a model."""

import contextlib
import shutil
from collections import Counter
from pathlib import Path

from crew.models.embedded.weights.finding import Unavailable
from crew.models.embedded.weights.progress import amount


def fits(size: int, on_mistralrs: bool = False) -> bool:
    """Whether the free memory holds weights of this size."""
    return _memory_for(size, on_mistralrs) <= free_memory()


def check_memory(size: int, on_mistralrs: bool = False) -> None:
    if (needed := _memory_for(size, on_mistralrs)) > (free := free_memory()):
        raise Unavailable(f"needs about {amount(needed)} of memory, and {amount(free)} is free")


def _memory_for(size: int, on_mistralrs: bool) -> int:
    # Both engines repack the weights for the processor, and keep conversations beside them.
    return (3 if on_mistralrs else 2) * size + 300_000_000


def free_memory() -> int:
    import psutil

    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # only a container with a limit has a number here
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free


def check_disk(sizes: dict[Path, int]) -> None:
    """`sizes` gives the bytes to be written in each folder. Folders on one disk share its space."""
    needed: Counter[int] = Counter()
    for folder, size in sizes.items():
        with contextlib.suppress(OSError):  # the write itself will say what is wrong with the folder
            existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
            disk, free = existing.stat().st_dev, shutil.disk_usage(existing).free
            needed[disk] += size
            if needed[disk] > free:
                raise Unavailable(
                    f"needs {amount(needed[disk])} of disk, and {amount(free)} is free in {existing} "
                    "(make room, or set HF_HOME to a folder on another disk)"
                )
