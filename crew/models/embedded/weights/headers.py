"""Read which tensors a safetensors or GGUF file holds, without loading any.

The libraries do not serve here: safetensors cannot give BF16 to numpy, and gguf's reader takes seconds on a vocabulary.
"""

import json
import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_LONGEST_HEADER = 100_000_000  # the limit of the safetensors format
_STRING, _ARRAY = 8, 9
_WIDTHS = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}  # of GGUF's other value types


@dataclass(frozen=True)
class StoredTensor:
    file: Path
    start: int  # in bytes, from the start of the file
    size: int
    dtype: str
    shape: tuple[int, ...]


def read_safetensors(file: Path) -> dict[str, StoredTensor]:
    """The file's tensors by name. Raises ValueError if it is damaged or cut short."""
    try:
        with file.open("rb") as stream:
            length = _number(stream, "<Q")
            header = json.loads(stream.read(min(length, _LONGEST_HEADER)))
        tensors = {}
        for name, entry in header.items():
            if name != "__metadata__":
                first, last = entry["data_offsets"]
                tensors[name] = StoredTensor(
                    file, 8 + length + first, last - first, entry["dtype"], tuple(entry["shape"])
                )
    except (struct.error, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{file.name} is not a safetensors file") from error
    if any(tensor.start + tensor.size > file.stat().st_size for tensor in tensors.values()):
        raise ValueError(f"{file.name} is cut short")
    return tensors


def count_parameters(files: list[Path]) -> int:
    """How many parameters a model has, or 0 if its files are damaged, which the engine will report."""
    try:
        if files[0].suffix == ".gguf":
            with files[0].open("rb") as stream:
                return _count_in_gguf(stream)
        tensors = [tensor for file in files for tensor in read_safetensors(file).values()]
        # Quantised checkpoints pack two parameters into each byte of an integer.
        return sum(math.prod(each.shape) if "F" in each.dtype else 2 * each.size for each in tensors)
    except (OSError, ValueError, LookupError, TypeError, OverflowError, struct.error):
        return 0


def _count_in_gguf(stream: BinaryIO) -> int:
    magic, _version, tensors, settings = struct.unpack("<4sIQQ", stream.read(24))
    if magic != b"GGUF":
        return 0
    for _ in range(settings):
        _skip(stream, _STRING)
        _skip(stream, _number(stream, "<I"))
    count = 0
    for _ in range(tensors):
        _skip(stream, _STRING)
        count += math.prod(_number(stream, "<Q") for _ in range(_number(stream, "<I")))
        stream.seek(12, 1)  # its type and offset
    return count


def _skip(stream: BinaryIO, kind: int, count: int = 1) -> None:
    if kind == _STRING:
        for _ in range(count):
            stream.seek(_number(stream, "<Q"), 1)
    elif kind == _ARRAY:
        for _ in range(count):
            _skip(stream, _number(stream, "<I"), _number(stream, "<Q"))
    else:
        stream.seek(_WIDTHS[kind] * count, 1)


def _number(stream: BinaryIO, form: str) -> int:
    return int(struct.unpack(form, stream.read(struct.calcsize(form)))[0])
