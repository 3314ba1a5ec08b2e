"""Decodes text files, and writes them back with their own encoding, byte-order mark, line ends and stray bytes."""

import codecs
import re
from collections import defaultdict, deque
from collections.abc import Sequence, Sized
from contextlib import suppress

from msgspec import Struct

from crew.protocols.errors import CommandError

_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, with which it starts
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# The encodings that editors save in. Given all that it knows, the library guesses wildly on short texts.
_LEGACY = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5"]
_CONTROLS = bytes([*range(7), *range(14, 27), *range(28, 32)])  # those that not even a terminal's log has
_STRAY = re.compile("[\0\udc80-\udcff]")  # NUL, and the bytes that `surrogateescape` could not decode
_UNKNOWN = "\ufffd"


class TooLarge(CommandError):
    """A file is larger than its reader takes."""


class TextFile(Struct, frozen=True):
    saved: str = ""  # with its own line ends and stray bytes
    encoding: str = "utf-8"
    bom: bytes = b""

    @property
    def text(self) -> str:
        """With `\\n` for each line end, and U+FFFD for each stray byte."""
        return _shown(self.saved).replace("\r\n" if "\n" in self.saved else "\r", "\n")

    def encode(self, text: str) -> bytes:
        text = self._with_line_ends(text.removeprefix("\ufeff") if self._has_one_bom() else text)
        try:
            return self.bom + self._with_strays(text).encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise CommandError(
                f"The file's encoding, {self.encoding}, has no {error.object[error.start]!r}. Use another character."
            ) from None

    def _has_one_bom(self) -> bool:
        return bool(self.bom) and not self.saved.startswith("\ufeff")

    def _with_strays(self, text: str) -> str:
        """Each U+FFFD that stood for a stray byte is that byte again."""
        if _UNKNOWN not in text or not _STRAY.search(self.saved):
            return text
        from rapidfuzz.distance import Levenshtein

        unmatched: dict[str, deque[str]] = defaultdict(deque)
        for line in self.saved.split("\n"):
            if _UNKNOWN in (shown := _shown(line)):
                unmatched[shown].append(line)
        lines, changed = text.split("\n"), []
        for index, line in enumerate(lines):
            if same := unmatched.get(line):
                lines[index] = same.popleft()
            elif _UNKNOWN in line:
                changed.append(index)
        old = "\n".join(line for same in unmatched.values() for line in same)
        new = "\n".join(lines[index] for index in changed)
        marks = _STRAY.findall(old)
        if len(marks) == new.count(_UNKNOWN) and _UNKNOWN not in old:
            new = "".join(piece + mark for piece, mark in zip(new.split(_UNKNOWN), [*marks, ""], strict=True))
        else:
            steps = Levenshtein.opcodes(_shown(old), new).as_list()
            new = "".join(old[a:b] if step == "equal" else new[c:d] for step, a, b, c, d in steps)
        for index, line in zip(changed, new.split("\n"), strict=False):
            lines[index] = line
        return "\n".join(lines)

    def _with_line_ends(self, text: str) -> str:
        """Lines before and after the change keep their own ends, and the others get the commonest."""
        ends = re.findall(r"\r?\n" if "\n" in self.saved else r"\r", self.saved)
        if set(ends) <= {"\n"}:
            return text
        usual = max(("\r\n", "\n", "\r"), key=ends.count)
        old, new = self.text.split("\n")[:-1], text.split("\n")
        last = new.pop()
        head = shared_start(old, new)
        tail = shared_start(old[head:][::-1], new[head:][::-1])
        changed = len(new) - head - tail
        new[head : head + changed] = [line.removesuffix("\r") for line in new[head : head + changed]]
        if len(new) != len(old):  # the end of the last changed line lies outside the change
            closing = ends[head : len(old) - tail][-1:] if changed else []
            ends[head : len(old) - tail] = [usual] * (changed - len(closing)) + closing
        return "".join(line + end for line, end in zip(new, ends, strict=True)) + last


def shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    """How many lines, or characters, both start with."""
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def decode(data: bytes) -> TextFile:
    """Raises `CommandError` for binary data. A few stray bytes do not make a text binary."""
    bom = next((bom for bom in _BOMS if data.startswith(bom)), b"")
    encoding, body = _BOMS.get(bom, "utf-8"), data[len(bom) :]
    with suppress(UnicodeDecodeError):
        if "\0" not in (saved := body.decode(encoding)) or (encoding != "utf-8" and _few(saved.count("\0"), saved)):
            return TextFile(saved, encoding, bom)
    if encoding != "utf-8" or not _few(len(data) - len(data.translate(None, _CONTROLS)), data):
        file = _guess(data, ["utf_16_le", "utf_16_be"] if b"\0" in data else _LEGACY)
    else:
        file = TextFile(body.decode(encoding, "surrogateescape"), encoding, bom)
        valid = body.decode(encoding, "ignore")
        strays = len(file.saved) - len(valid)
        if not bom and strays > len(valid) - len(valid.encode("ascii", "ignore")):  # more speaks against UTF-8 than for
            file = _guess(data, _LEGACY) or (file if _few(strays, data) else None)
    if file is None:
        raise CommandError(f"This is a binary file ({len(data):,} bytes), not text.")
    return file


def _shown(saved: str) -> str:
    return saved if saved.isascii() and "\0" not in saved else _STRAY.sub(_UNKNOWN, saved)


def _few(count: int, whole: Sized) -> bool:
    return count <= min(len(whole) / 8, 2 + len(whole) / 100)


def _guess(data: bytes, encodings: list[str]) -> TextFile | None:
    from charset_normalizer import from_bytes

    sample = data.replace(b"\0", b" ") if encodings is _LEGACY else data
    matches = from_bytes(sample, cp_isolation=encodings, preemptive_behaviour=False)
    for match in sorted(matches, key=lambda match: (match.chaos, "cp1252" not in match.could_be_from_charset)):
        if "\0" not in str(match) and str(match).encode(match.encoding, "replace") == sample:
            return TextFile(data.decode(match.encoding), match.encoding)
    return None
