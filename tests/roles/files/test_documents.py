import os
import sys
import time

import pytest

from crew.protocols.errors import CommandError
from crew.roles.files import documents
from crew.roles.isolation import isolated
from crew.runtime.stores import read_text
from tests.support.documents import archive, docx, pdf, xlsx
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio
HTML = '<html><head><meta charset="cp1252"><script>tracker()</script></head><body><h1>Café</h1></body></html>'
OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"


@pytest.mark.parametrize(
    ("name", "data", "text"),
    [
        ("a.PDF", pdf("One", ""), "[Page 1]\nOne\n\n[Page 2]\n[No text. It may be a scan.]"),
        ("a.docx", docx("Grüße", "a_b * 2"), "Grüße\n\na_b * 2"),
        ("a.xlsx", xlsx(A=[["007", "a,b"], [3, 0.1 + 0.2]], B=[]), '[Sheet: A]\n007,"a,b"\n3,0.3\n[Sheet: B]\n'),
        ("a.csv", "a;b\r\nÄ;1,5\r\n".encode("utf-16"), "a;b\nÄ;1,5\n"),
        ("exported.xls", b"a\tb\n", "a\tb\n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_read_file_reads_documents(tmp_path, name, data, text):
    assert await Bench(tmp_path, {name: data}).text("read_file", path=name) == text


async def test_html_is_source_unless_stripped(tmp_path):
    bench = Bench(tmp_path, {"a.html": HTML.encode("cp1252")})
    assert await bench.text("read_file", path="a.html") == HTML
    assert await bench.text("read_file", path="a.html", strip_html=True) == "# Café"


def test_memory_takes_the_text_of_documents(tmp_path):
    for name, data in {"a.html": HTML.encode("cp1252"), "a.docx": docx("Café")}.items():
        (tmp_path / name).write_bytes(data)
        assert read_text(tmp_path / name).removeprefix("# ") == "Café"


async def test_a_long_document_is_paged_and_converted_once(tmp_path, monkeypatch):
    bench = Bench(tmp_path, {"a.xlsx": xlsx(A=[[f"row {n}", n] for n in range(3000)])})
    assert "Go on with start_line=" in await bench.text("read_file", path="a.xlsx")
    monkeypatch.delattr(documents, "isolated")
    assert await bench.text("read_file", path="a.xlsx", start_line=3001) == "row 2999,2999\n"


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.pdf", pdf("One")[:60], "damaged"),
        ("a.pdf", pdf("One", locked=True), "password"),
        ("a.pdf", pdf(""), "OCR"),
        ("a.docx", docx("One")[:-30], "damaged"),
        ("a.xlsx", archive({"a": "b"}), "damaged"),
        ("a.docx", OLE + "EncryptedPackage".encode("utf-16-le"), "password"),
        ("a.doc", OLE, "Save it as"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_unreadable_document_says_why(tmp_path, name, data, message):
    with pytest.raises(CommandError, match=message):
        await Bench(tmp_path, {name: data}).call("read_file", path=name)


def test_an_archive_is_measured_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(documents, "MAX_UNPACKED", 10_000)
    with pytest.raises(CommandError, match="unpacks"):
        documents.convert("word", docx("a" * 10_000))


async def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mammoth", None)
    with pytest.raises(CommandError, match=r"pip install.*mammoth"):
        await documents.document_text("word", docx("One"))


async def test_a_parser_that_hangs_or_crashes_harms_nothing(tmp_path, monkeypatch):
    with pytest.raises(TimeoutError):
        await isolated(time.sleep, 60, returns=type(None), seconds=0.3)
    with pytest.raises(CommandError, match="damaged"):
        await isolated(os.abort, returns=type(None), seconds=30)
    (tmp_path / "msgspec.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    assert await isolated(len, "abc", returns=int, seconds=30) == 3
