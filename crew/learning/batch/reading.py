"""Reads the rows of a CSV, TSV, Excel or JSON Lines file, one at a time."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from crew.launch.launcher import MAX_GOAL
from crew.launch.readiness import Say
from crew.learning.batch.rows import Row, as_text, column_names, row_of
from crew.protocols.errors import CommandError, CrewError
from crew.roles.extras import require_at_start
from crew.roles.files.documents import kind_of
from crew.roles.files.text import decode

Cells = Iterator[tuple[str, list[str]]]  # each line's place, and its cells
_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*', re.IGNORECASE)  # Excel's hint
_SAMPLE_LINES = 500


def read_rows(path: Path, say: Say) -> Iterator[Row]:
    """Raises `CrewError` at the first fault, with its line."""
    try:
        if path.exists() and not path.is_file():
            raise CrewError(f"{path} is not a file. Save the rows in one, so that the batch can be resumed.")
        with path.open("rb") as file:
            head = file.read(4096)
        if kind_of(path.name, head) == "sheets":
            yield from _table(_sheet(path, say))
            return
        with path.open(encoding=_encoding(path, head), newline="") as text:
            if text.read(1) != "\ufeff":
                text.seek(0)
            is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
            yield from _json_lines(path, text) if is_json else _table(_delimited(path, text))
    except OSError as error:
        raise CrewError(f"Cannot read {path}: {error.strerror or error}. Check its name and permissions.") from None
    except (CommandError, UnicodeDecodeError):
        raise CrewError(f"{path} is not text in one encoding. Save it as UTF-8 CSV, JSON Lines or .xlsx.") from None


def _encoding(path: Path, head: bytes) -> str:
    with path.open("rb") as file:
        if b"\0" in head or head.startswith((b"\xff\xfe", b"\xfe\xff")):  # UTF-16 cannot be cut at a byte
            return decode(file.read()).encoding
        return decode(b"".join(islice((line for line in file if not line.isascii()), _SAMPLE_LINES))).encoding


def _json_lines(path: Path, text: TextIO) -> Iterator[Row]:
    for number, line in enumerate(text, 1):
        if not (line := line.strip()):
            continue
        place, advice = f"{path}, line {number}", 'Write one object on each line, such as {"company": "Alder"}.'
        objects: list[list[tuple[str, object]]] = []  # as pairs, to see a repeated key; the outermost comes last

        def keep(pairs: list[tuple[str, object]], objects: list[list[tuple[str, object]]] = objects) -> object:
            objects.append(pairs)
            return dict(pairs)

        try:
            value = json.loads(line, object_pairs_hook=keep)
        except (ValueError, RecursionError) as error:
            raise CrewError(f"{place} is not JSON ({getattr(error, 'msg', error)}). {advice}") from None
        if not isinstance(value, dict):
            raise CrewError(f"{place} is not a JSON object. {advice}")
        if value:
            yield row_of(place, objects[-1])


def _delimited(path: Path, text: TextIO) -> Cells:
    csv.field_size_limit(max(csv.field_size_limit(), 10 * MAX_GOAL))
    skipped, first = next(((n, line) for n, line in enumerate(text) if line.strip()), (0, ""))
    if stated := _SEP_LINE.fullmatch(first.rstrip("\r\n")):
        delimiter, skipped, first = stated[1], skipped + 1, next(text, "")
    else:
        delimiter = _delimiter(first, "\t" if path.suffix.lower() in (".tsv", ".tab") else ",")
    reader = csv.reader(chain([first], text), delimiter=delimiter, skipinitialspace=True, strict=True)
    place = f"{path}, line {skipped + 1}"
    try:
        for cells in reader:
            yield place, cells
            place = f"{path}, line {skipped + reader.line_num + 1}"
    except csv.Error as error:
        advice = 'Close each quoted cell, and write a quote inside one as "".'
        raise CrewError(f"{place} cannot be read ({error}). {advice}") from None


def _delimiter(header: str, usual: str) -> str:
    """The one that the header has most of outside quotes. The cells below, being prose, would only mislead."""
    return max(usual + _DELIMITERS, key=re.sub(r'"[^"]*"', "", header).count)


def _sheet(path: Path, say: Say) -> Cells:
    """The first visible sheet that is not empty."""
    require_at_start("documents", "python_calamine")
    from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum, load_workbook

    try:
        with path.open("rb") as file:
            book = load_workbook(file)
        usable = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        names = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == usable]
        sheet = next((sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height), None)
    except CalamineError as error:
        raise CrewError(f"Cannot read {path} ({error}). Save it again with no password, or as CSV.") from None
    if sheet:
        if len(names) > 1:
            say(f"Reading the sheet '{sheet.name}' of {path}, and no other.")
        for number, cells in enumerate(sheet.iter_rows(), 1):
            yield f"{path}, row {number}", [as_text(cell) for cell in cells]


def _table(lines: Iterable[tuple[str, list[str]]]) -> Iterator[Row]:
    """Rows under a header. Blank lines and empty columns are left out."""
    filled = ((place, [_trimmed(cell) for cell in cells]) for place, cells in lines if "".join(cells).strip())
    top, header = next(filled, ("", []))
    names = column_names(top, header)
    width = max((n for n, name in enumerate(names, 1) if name), default=0)
    for place, cells in filled:
        if len(cells) < width or any(cells[len(names) :]):
            raise CrewError(
                f"{place} has {len(cells)} cell(s), and the header ({top}) has {width}. "
                "Put quotes around a cell that holds the delimiter, and remove any title above the header."
            )
        pairs = list(zip(names, cells, strict=False))
        if unnamed := next((n for n, (name, cell) in enumerate(pairs, 1) if cell and not name), 0):
            raise CrewError(
                f"The header ({top}) has no name for column {unnamed}, which has a value ({place}). "
                "Name the column or remove it, and remove any title above the header."
            )
        yield Row(place, {name: cell for name, cell in pairs if name})


def _trimmed(cell: str) -> str:
    """Spaces around a value are padding, but the indentation of several lines is meant."""
    return re.sub(r"\r\n?", "\n", cell) if len(cell.strip().splitlines()) > 1 else cell.strip()
