"""Shows a Jupyter notebook as the text of its cells, and writes a change to that text back into the notebook."""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from crew.protocols.errors import CommandError
from crew.roles.files.text import TextFile, decode

OUTPUT_LINES = 12  # of each cell
OUTPUT_WIDTH = 200  # characters

_HEADING = re.compile(r"^# %% \[(code|markdown|raw)\](?: cell (\d{1,9}))? *$\n?", re.MULTILINE)
_OUTPUT = "#out| "
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_EMPTY = '{\n "cells": [],\n "metadata": {},\n "nbformat": 4,\n "nbformat_minor": 5\n}\n'

Json = dict[str, Any]


class Notebook(Struct, frozen=True):
    """Used like a `TextFile`. Cells are known by the numbers in their headings, and keep their outputs and metadata."""

    file: TextFile
    content: Json
    text: str

    def encode(self, text: str) -> bytes:
        if text == self.text:
            return self.file.encode(self.file.text)
        if not is_cells(text):
            raise CommandError(
                "Nothing was written: a notebook's text starts with a cell's heading, such as `# %% [code]`. "
                "Give its cells as read_file shows them, or its whole JSON."
            )
        unused = dict(enumerate(self.content["cells"], 1))
        cells = [self._cell(unused.pop(number, None), kind, source) for kind, number, source in _cells(text)]
        if cells == self.content["cells"]:
            raise CommandError("No cell's source would change. Outputs change only when the notebook is run.")
        indent = re.match(r"\{\n([ \t]+)", saved := self.file.text)
        dumped = json.dumps(self.content | {"cells": cells}, indent=indent[1] if indent else None, ensure_ascii=False)
        return self.file.encode(dumped + "\n" * saved.endswith("\n"))

    def _cell(self, old: Json | None, kind: str, source: str) -> Json:
        if old and old["cell_type"] == kind:
            return old if "".join(old["source"]) == source else old | {"source": source.splitlines(keepends=True)}
        cell: Json = {"cell_type": kind, "metadata": {}, "source": source.splitlines(keepends=True)}
        if kind == "code":
            cell |= {"execution_count": None, "outputs": []}
        if self.content.get("nbformat_minor", 0) >= 5:  # earlier formats forbid an id
            cell["id"] = uuid.uuid4().hex[:8]
        return dict(sorted(cell.items()))


def open_text(path: str, data: bytes, scrub: Callable[[str], str]) -> TextFile | Notebook:
    """A file as agents see it. A notebook that cannot be shown as cells without loss stays JSON."""
    file = decode(data)
    if not is_notebook(path):
        return file
    try:
        content = json.loads(file.text)
        cells = [(cell["cell_type"], n, "".join(cell["source"])) for n, cell in enumerate(content["cells"], 1)]
        text = "".join(
            f"# %% [{kind}] cell {number}\n{source}\n{_outputs(cell, scrub)}"
            for (kind, number, source), cell in zip(cells, content["cells"], strict=True)
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return file
    return Notebook(file, content, text) if cells and list(_cells(text)) == cells else file


def empty_notebook() -> Notebook:
    return Notebook(TextFile(_EMPTY), json.loads(_EMPTY), "")


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def is_cells(text: str) -> bool:
    return bool(_HEADING.match(text.lstrip("\n")))


def check_json(text: str) -> None:
    """Refuse JSON that would leave a notebook unusable."""
    try:
        json.loads(text)["cells"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise CommandError(
            "Nothing was written: that is not a valid notebook. Change its cells as read_file shows them."
        ) from None


def _cells(text: str) -> Iterator[tuple[str, int, str]]:
    """Each cell's kind, number and source. A new cell has the number 0."""
    parts = _HEADING.split(text)
    for kind, number, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        lines = body.removesuffix("\n").split("\n")
        yield kind, int(number or 0), "\n".join(line for line in lines if not line.startswith(_OUTPUT.rstrip()))


def _outputs(cell: Json, scrub: Callable[[str], str]) -> str:
    text = "\n".join(_output(output).rstrip("\n") for output in cell.get("outputs", ()))
    # Secrets are masked before anything is cut. Of a progress bar, only the last state is kept.
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in scrub(_COLOUR.sub("", text)).split("\n") if line]
    if len(lines) > OUTPUT_LINES:
        half = OUTPUT_LINES // 2
        lines[half:-half] = [f"[… {len(lines) - 2 * half} lines …]"]
    return "".join(f"{_OUTPUT}{line[:OUTPUT_WIDTH]}{'…' * (len(line) > OUTPUT_WIDTH)}\n" for line in lines)


def _output(output: Json) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    data = output.get("data", {})
    others = "".join(f"[{kind}] " for kind in data if kind != "text/plain")
    return others + "".join(output.get("text") or data.get("text/plain", ""))
