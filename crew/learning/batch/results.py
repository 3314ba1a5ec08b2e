"""Writes a batch's results, as JSON Lines or as CSV."""

import csv
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from crew.learning.batch.sheet import Line, Sheet
from crew.protocols.errors import CrewError
from crew.protocols.text import plain_name

_FIELDS = ("run", "status", "summary", "output", "usd", "reason")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-\d+([.,]\d+)?")


def check_target(out: Path, rows: Path) -> None:
    """Refuse now what could not be written at the end."""
    if out.suffix.lower() not in (".jsonl", ".csv"):
        raise CrewError(f"--out takes a file that ends in .jsonl or .csv, and {out} does not.")
    if out.exists() and rows.exists() and out.samefile(rows):
        raise CrewError(f"--out names the file of rows, {rows}, which would be lost. Choose another file.")
    if out.exists() and not out.is_file():
        raise CrewError(f"--out names {out}, which is not a file. Choose another.")
    with _draft(out):
        pass


def write_results(sheet: Sheet, out: Path) -> None:
    """Replace the file in one step, so that it is never seen half-written."""
    as_csv = out.suffix.lower() == ".csv"
    with _draft(out) as draft:
        # Excel takes a CSV file for UTF-8 only by its byte-order mark.
        with draft.open("w", encoding="utf-8-sig" if as_csv else "utf-8", newline="") as file:
            if as_csv:
                _write_csv(sheet, file)
            else:  # in ASCII, since some readers take U+2028 for the end of a line
                file.writelines(f"{json.dumps(_record(line))}\n" for line in sheet.lines())
            file.flush()
            os.fsync(file.fileno())
        if out.exists():
            draft.chmod(out.stat().st_mode)
        draft.replace(out.resolve())


@contextmanager
def _draft(out: Path) -> Iterator[Path]:
    draft = out.resolve().with_name(f".crew-{secrets.token_hex(4)}.tmp")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise CrewError(f"Cannot write {out}: {error.strerror}. Mend that, and give the same command again.") from None


def _record(line: Line) -> dict[str, Any]:
    latest = line.latest
    record = {
        "row": line.number,
        "inputs": line.inputs,
        "run": latest and latest.run,
        "status": line.status,
        "summary": latest.summary if latest else "",
        "output": latest and latest.output,
        "usd": round(line.usd, 9),
    }
    return record if line.status == "done" else record | {"reason": line.reason}


def _write_csv(sheet: Sheet, file: TextIO) -> None:
    """A column for each input, and beside `output` one for each of its fields."""
    inputs: dict[str, None] = {}
    outputs: dict[str, None] = {}
    for line in sheet.lines():
        inputs |= dict.fromkeys(line.inputs)
        outputs |= dict.fromkeys(_fields_of(line))
    added = [*_FIELDS, *(f"output.{name}" for name in outputs)]
    taken = {"row", *map(plain_name, added)}
    # All text is quoted, or a spreadsheet that splits at semicolons could find a formula inside a cell.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    header = (f"inputs.{name}" if plain_name(name) in taken else name for name in inputs)
    writer.writerow(map(_cell, ["row", *header, *added]))
    for line in sheet.lines():
        values = [*map(line.inputs.get, inputs), *map(_record(line).get, _FIELDS), *map(_fields_of(line).get, outputs)]
        writer.writerow(map(_cell, [line.number, *values]))


def _fields_of(line: Line) -> dict[str, object]:
    return line.latest.output if line.latest and isinstance(line.latest.output, dict) else {}


def _cell(value: object) -> str | float:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
