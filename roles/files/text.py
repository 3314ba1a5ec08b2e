"""Decodes text files, and writes them back with their own encoding, byte-order mark and line ends."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass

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


class TooLarge(CommandError):
    """A file is larger than its reader takes."""


@dataclass(frozen=True, slots=True)
class TextFile:
    saved: str = ""  # with its own line ends
    encoding: str = "utf-8"
    bom: bytes = b""

    @property
    def text(self) -> str:
        return self.saved.replace("\r\n" if "\n" in self.saved else "\r", "\n")

    def encode(self, text: str) -> bytes:
        try:
            return self.bom + self._with_line_ends(text).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise CommandError(
                f"The file's encoding, {self.encoding}, has no {error.object[error.start]!r}. Use another character."
            ) from None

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
    bom = next((bom for bom in _BOMS if data.startswith(bom)), b"")
    encoding = _BOMS.get(bom, "utf-8")
    try:
        file = TextFile(data[len(bom) :].decode(encoding), encoding, bom)
    except UnicodeDecodeError:
        return _guess(data)
    return _guess(data) if "\0" in file.saved else file


def _guess(data: bytes) -> TextFile:
    from charset_normalizer import from_bytes

    encodings = ["utf_16_le", "utf_16_be"] if b"\0" in data else _LEGACY
    matches = from_bytes(data, cp_isolation=encodings, preemptive_behaviour=False)
    for match in sorted(matches, key=lambda match: (match.chaos, "cp1252" not in match.could_be_from_charset)):
        if "\0" not in str(match) and str(match).encode(match.encoding, "replace") == data:
            return TextFile(str(match), match.encoding)
    raise CommandError(f"This is a binary file ({len(data):,} bytes), not text.")
