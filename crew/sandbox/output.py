"""A command's output as a terminal would leave it, cut to its head and tail, in bounded memory."""

import codecs
import re
from collections.abc import Callable

OUTPUT_BYTES = 16_000
_ROWS = 200  # how far up the cursor can go
_COLUMNS = 16_000  # a longer line can no longer be redrawn
_FARTHEST_MOVE = 500
_CONTROL = re.compile(
    r"[\r\x08]|\x1b(?:\[(?P<numbers>[0-?]{0,60})[ -/]?(?P<action>[@-~])"
    r"|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][0-9A-Z]|[78=>])?"  # a title or link, and changes of mode
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,60}[ -/]?|\][^\x07\x1b\n]{0,2000}\x1b?|[()])?\Z")
_LONGEST_CONTROL = 2004


class Output:
    """Collects a stream. What was redrawn, such as a progress bar, takes up only the room of its last state."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._unfinished = ""  # the start of an escape sequence whose end is yet to come
        self._screen = _Screen(self._keep)
        self._kept = bytearray()
        self._cut = 0

    def add(self, chunk: bytes) -> None:
        text = self._unfinished + self._decoder.decode(chunk)
        end = found.start() if (found := _UNFINISHED.search(text, max(0, len(text) - _LONGEST_CONTROL))) else len(text)
        self._unfinished = text[end:]
        self._screen.feed(text[:end])

    def text(self) -> str:
        rest = self._screen.text() + self._unfinished.replace("\x1b", "")
        data = self._kept + rest.encode(errors="surrogateescape") + self._decoder.getstate()[0]
        if cut := self._cut + _cut_middle(data):
            data[OUTPUT_BYTES // 2 : OUTPUT_BYTES // 2] = f"\n[… {cut:,} bytes cut …]\n".encode()
        return data.decode(errors="replace")

    def _keep(self, text: str) -> None:
        self._kept += text.encode(errors="surrogateescape")
        self._cut += _cut_middle(self._kept)


def _cut_middle(data: bytearray) -> int:
    excess = max(0, len(data) - OUTPUT_BYTES)
    del data[OUTPUT_BYTES // 2 : OUTPUT_BYTES // 2 + excess]
    return excess


class _Screen:
    """The last lines, which the cursor can still reach. Earlier text goes to `scrolled_off`.

    Clearing the whole screen and jumping to a row are ignored, since they would lose real output.
    """

    def __init__(self, scrolled_off: Callable[[str], None]) -> None:
        self._scrolled_off = scrolled_off
        self._lines = [""]
        self._row = self._column = 0

    def text(self) -> str:
        return "\n".join(self._lines)

    def feed(self, text: str) -> None:
        text, start = text.replace("\r\n", "\n"), 0
        if any(mark in text for mark in "\r\x08\x1b"):  # much faster than the pattern on a flood of plain text
            for control in _CONTROL.finditer(text):
                self._write(text[start : control.start()])
                start = control.end()
                if control[0] == "\r":
                    self._column = 0
                elif control[0] == "\x08":
                    self._act("D", 1)
                elif control["action"] and (number := control["numbers"] or "0").isdigit():
                    self._act(control["action"], min(int(number), _FARTHEST_MOVE))
        self._write(text[start:])

    def _write(self, text: str) -> None:
        lines = self._lines
        first, *others = text.split("\n", len(lines) - self._row)
        self._overwrite(first)
        for part in others:
            self._row, self._column = self._row + 1, 0
            if self._row < len(lines):
                self._overwrite(part)
            else:
                self._append(part)
        if max(self._column, len(first)) > _COLUMNS:
            self._scrolled_off(self.text())
            self._lines, self._row, self._column = [""], 0, 0

    def _overwrite(self, text: str) -> None:
        if text:
            line, start = self._lines[self._row], self._column
            self._column += len(text)
            self._lines[self._row] = line[:start].ljust(start) + text + line[self._column :]

    def _append(self, text: str) -> None:
        lines = self._lines
        lines += text.rsplit("\n", _ROWS)
        # A long line goes at once, or the screen could hold many megabytes.
        gone = len(lines) - (1 if len(text) > _COLUMNS else _ROWS)
        if gone > 0:
            self._scrolled_off("\n".join(lines[:gone]) + "\n")
            del lines[:gone]
        self._row, self._column = len(lines) - 1, len(lines[-1])

    def _act(self, action: str, number: int) -> None:
        """Carry out a sequence that moves the cursor or erases. Others, such as colours, leave no trace."""
        steps, line = number or 1, self._lines[self._row]
        if action in "AF":
            self._row = max(0, self._row - steps)
        elif action in "BE":
            self._row = min(len(self._lines) - 1, self._row + steps)
        elif action == "C":
            self._column = min(_COLUMNS, self._column + steps)
        elif action == "D":
            self._column = max(0, self._column - steps)
        elif action == "G":
            self._column = steps - 1
        elif action == "K" and number:
            rest = line[self._column + 1 :] if number == 1 else ""
            self._lines[self._row] = rest and rest.rjust(len(line))
        elif action in "JK" and not number:
            self._lines[self._row : None if action == "J" else self._row + 1] = [line[: self._column]]
        if action in "EF":
            self._column = 0
