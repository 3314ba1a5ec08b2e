"""Reads git's own file formats, so that looking at a repository starts no program."""

import hashlib
import os
import re
import struct

ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
POINTS_AT = "ref: "  # starts the value of a symbolic ref

_EXTENDED = 0x4000


def ref_value(data: bytes) -> str | None:
    """An object's id, or the ref that a symbolic one points at. None if it is neither."""
    text = os.fsdecode(data).strip()
    return text if ID.fullmatch(text) or re.fullmatch(rf"{POINTS_AT}refs/\S+", text) else None


def packed_refs(data: bytes) -> dict[str, str] | None:
    """None if the file is damaged."""
    lines = [os.fsdecode(line).partition(" ") for line in data.splitlines() if not line.startswith((b"#", b"^"))]
    return {name: id for id, _, name in lines} if data and all(ID.fullmatch(line[0]) for line in lines) else None


def without_packed_ref(data: bytes, name: str) -> bytes:
    return re.sub(rb"(?m)^\w+ %s\n(\^\w+\n)?" % re.escape(os.fsencode(name)), b"", data)


def stash_entries(log: bytes) -> dict[str, str]:
    """The author, time and message of each entry, by its commit, oldest first."""
    lines = (line.decode(errors="replace").split(" ", 2) for line in log.splitlines())
    return {line[1]: line[2] for line in lines if len(line) == 3 and ID.fullmatch(line[1])}


def stash_log(entries: dict[str, str]) -> bytes:
    pairs = zip(["", *entries], entries, strict=False)
    return "".join(f"{older or '0' * len(id)} {id} {entries[id]}\n" for older, id in pairs).encode()


def packed_ids(index: bytes, width: int) -> set[str]:
    """The objects that a pack's index lists. An id has `width` bytes."""
    if not index.startswith(b"\xfftOc"):
        return set()
    count = min(int.from_bytes(index[1028:1032]), len(index) // width)
    return {index[at : at + width].hex() for at in range(1032, 1032 + count * width, width)}


def index_width(index: bytes) -> int | None:
    """The bytes in an id, going by the index's checksum. None if the index is damaged."""
    if index.startswith(b"DIRC"):
        for width, name in ((20, "sha1"), (32, "sha256")):
            if index[-width:] in (bytes(width), hashlib.new(name, index[:-width], usedforsecurity=False).digest()):
                return width
    return None


def staged(index: bytes) -> str:
    """A digest of what an index stages. It leaves out the files' times, which even `git status` rewrites."""
    digest, width, at = hashlib.sha256(), index_width(index) or 20, 12
    try:
        version, count = struct.unpack_from(">II", index, 4)
        for _ in range(count):
            flags = at + 40 + width
            name = flags + (4 if int.from_bytes(index[flags : flags + 2]) & _EXTENDED else 2)
            end = index.index(0, name + 1)  # in version 4 a name starts with a number, which may be 0
            digest.update(index[at + 24 : at + 28] + index[at + 40 : end + 1])
            at = end + 1 if version == 4 else at + (end - at + 8) // 8 * 8
    except (ValueError, struct.error):
        digest.update(index)
    return digest.hexdigest()
