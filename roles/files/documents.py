"""The text of PDF, Word, Excel and HTML files. Converters get bytes, so none can open a path or an address."""

import csv
import hashlib
import io
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time

from anyio.to_thread import run_sync

from crew.protocols.errors import CommandError
from crew.roles.extras import missing_extra, require
from crew.roles.isolation import isolated

SECONDS = 60
MAX_BYTES = 100_000_000
MAX_UNPACKED = 300_000_000
MAX_CHARACTERS = 20_000_000

_PDF, _ZIP, _OLE = b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_OFFICE = {"docx": "word", "docm": "word", "doc": "word"} | dict.fromkeys(
    ("xlsx", "xlsm", "xlsb", "xls", "ods"), "sheets"
)
_LIBRARIES = {
    "pdf": ("pypdfium2",),
    "word": ("mammoth", "markdownify"),
    "sheets": ("python_calamine",),
    "html": ("markdownify", "w3lib"),
}
_recent: dict[tuple[str, bytes], str] = {}  # so that each page of a long document does not convert it again


def kind_of(name: str, data: bytes) -> str:
    """The kind of a binary document, or nothing. A text file that is only named like one stays text."""
    if data.startswith(_PDF) or (name.lower().endswith(".pdf") and _PDF in data[:1024]):
        return "pdf"
    return _OFFICE.get(name.rpartition(".")[2].lower(), "") if data.startswith((_ZIP, _OLE)) else ""


def missing_extra_for(names: Iterable[str]) -> str:
    """How to install the `documents` extra, if one of these file names needs it and it is missing."""
    if not missing_extra("documents", *(module for modules in _LIBRARIES.values() for module in modules)):
        return ""  # without walking the workspace
    for name in names:
        kind = (_OFFICE | {"pdf": "pdf"}).get(name.rpartition(".")[2].lower())
        if kind and (fault := missing_extra("documents", *_LIBRARIES[kind])):
            return f"Agents cannot read {name}. {fault}"
    return ""


def is_html(name: str) -> bool:
    return name.lower().endswith((".html", ".htm", ".xhtml"))


async def document_text(kind: str, data: bytes) -> str:
    require("documents", *_LIBRARIES[kind])
    if len(data) > MAX_BYTES:
        raise CommandError(f"The document has more than {MAX_BYTES:,} bytes. Split it.")
    key = kind, await run_sync(lambda: hashlib.sha256(data).digest())
    try:
        text = _recent.pop(key, None) or await isolated(convert, kind, data, returns=str, seconds=SECONDS)
    except TimeoutError:
        raise CommandError(f"The document could not be read in {SECONDS} seconds. Split it.") from None
    _recent[key] = text
    while sum(map(len, _recent.values())) > MAX_CHARACTERS:
        del _recent[next(iter(_recent))]
    return text


def convert(kind: str, data: bytes) -> str:
    """Call this only in an isolated process."""
    from zipfile import ZipFile

    if data.startswith(_ZIP) and sum(each.file_size for each in ZipFile(io.BytesIO(data)).infolist()) > MAX_UNPACKED:
        raise CommandError(f"The document unpacks to more than {MAX_UNPACKED:,} bytes. Split it.")
    if data.startswith(_OLE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise CommandError("The document needs a password. Save a copy without one.")
    text = _CONVERTERS[kind](data)
    if len(text) > MAX_CHARACTERS:
        raise CommandError(f"The document has more than {MAX_CHARACTERS:,} characters. Split it.")
    return text


def decode_page(data: bytes, content_type: str = "") -> str:
    """As a browser does: by the byte-order mark, the header, the page's own declaration, or else a guess."""
    from w3lib.encoding import html_to_unicode

    return html_to_unicode(content_type, data)[1]


def _pdf(data: bytes) -> str:
    import pypdfium2

    try:
        pages = [page.get_textpage().get_text_bounded().strip() for page in pypdfium2.PdfDocument(data)]
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise CommandError("The PDF needs a password. Save a copy without one.") from None
        raise
    if not any(pages):
        raise CommandError("The PDF holds no text. If it is a scan, run OCR on it first.")
    text = "\n\n".join(f"[Page {n}]\n{page or '[No text. It may be a scan.]'}" for n, page in enumerate(pages, 1))
    return text.replace("\r\n", "\n").replace("\x02", "-")  # PDFium's mark for a hyphen at the end of a line


def _word(data: bytes) -> str:
    import mammoth

    if data.startswith(_OLE):
        raise CommandError("The old .doc format cannot be read. Save it as .docx or PDF.")
    without_data = mammoth.images.img_element(lambda image: {})
    html = mammoth.convert_to_html(io.BytesIO(data), convert_image=without_data, external_file_access=False).value
    return markdown_of(html)


def markdown_of(html: str, without: Sequence[str] = ("img",)) -> str:
    from markdownify import markdownify

    return markdownify(
        html,
        heading_style="atx",
        strip=list(without),
        table_infer_header=True,
        escape_asterisks=False,
        escape_underscores=False,
    ).strip()


def _sheets(data: bytes) -> str:
    from python_calamine import PasswordError, SheetTypeEnum, load_workbook

    try:
        book = load_workbook(io.BytesIO(data))
    except PasswordError:
        raise CommandError("The workbook needs a password. Save a copy without one.") from None
    text = io.StringIO()
    for sheet in book.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet:
            text.write(f"[Sheet: {sheet.name}]\n")
            rows = book.get_sheet_by_name(sheet.name).to_python()
            csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"  # Excel's precision
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)


_CONVERTERS: dict[str, Callable[[bytes], str]] = {
    "pdf": _pdf,
    "word": _word,
    "sheets": _sheets,
    "html": lambda data: markdown_of(decode_page(data)),
}
