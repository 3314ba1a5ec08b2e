import zipfile
from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel

from crew.learning.batch.reading import read_rows
from crew.learning.batch.rows import rows_of
from crew.protocols.errors import CrewError

ROWS = [{"firm": "Müller, Söhne", "staff": "12", "since": "2020-01-31"}, {"firm": "Elm", "staff": "2.5", "since": ""}]
COMMAS = 'firm,staff,since\n"Müller, Söhne",12,2020-01-31\nElm,2.5,\n'
SEMICOLONS = "firm;staff;since;\r\n;;;\r\nMüller, Söhne;12;2020-01-31;\r\n\r\nElm; 2.5;;\r\n"
JSON = '{"firm": "Müller, Söhne", "staff": 12, "since": "2020-01-31"}\n\n{"firm": "Elm", "staff": 2.5, "since": null}'


def read(path, data=None):
    if data is not None:
        path.write_bytes(data)
    return [row.inputs for row in read_rows(path, print)]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", COMMAS.encode()),
        ("a.csv", SEMICOLONS.encode("utf-8-sig")),
        ("a.csv", SEMICOLONS.encode("cp1252")),
        ("a.csv", f"sep=:\n{SEMICOLONS.replace(';', ':')}".encode()),
        ("a.txt", SEMICOLONS.replace(";", "\t").encode("utf-16")),
        ("a.tsv", SEMICOLONS.replace(";", "\t").encode()),
        ("a.jsonl", JSON.encode("utf-8-sig")),
    ],
)
def test_every_way_to_save_the_rows_gives_the_same(tmp_path, name, data):
    assert read(tmp_path / name, data) == ROWS


def test_a_workbook_gives_its_numbers_and_dates_as_a_csv_file_would(tmp_path):
    def text(value):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>'

    rows = [
        text("firm") + text("staff") + text("since"),
        text("Müller, Söhne") + '<c><v>12</v></c><c s="1"><v>43861</v></c>',
        text("Elm") + "<c><v>2.5</v></c>",
    ]
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts = {
        "_rels/.rels": f'<Relationship Id="w" Type="{links}/officeDocument" Target="xl/workbook.xml"/>',
        "xl/workbook.xml": f'<workbook xmlns:r="{links}"><sheets><sheet name="A" r:id="a"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f'<Relationship Id="a" Type="{links}/worksheet" Target="worksheets/a.xml"/>',
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>',
        "xl/worksheets/a.xml": f"<worksheet><sheetData><row>{'</row><row>'.join(rows)}</row></sheetData></worksheet>",
    }
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        for name, xml in parts.items():
            book.writestr(name, f"<Relationships>{xml}</Relationships>" if name.endswith(".rels") else xml)
    assert read(tmp_path / "a.xlsx") == ROWS


def test_mappings_dataclasses_and_models_give_the_same():
    @dataclass
    class Plain:
        firm: str
        staff: float
        since: date | None

    class Model(BaseModel):
        firm: str
        staff: float
        since: date | None

    for kind in (dict, Plain, Model):
        given = [kind(firm="Müller, Söhne", staff=12, since=date(2020, 1, 31)), kind(firm="Elm", staff=2.5, since=None)]
        assert [row.inputs for row in rows_of(given)] == ROWS
    with pytest.raises(CrewError, match=r"rows\[1\] is a str"):
        list(rows_of([{}, "Elm"]))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", b"firm,Firm \n1,2\n", "line 1 has two columns called 'Firm'"),
        ("a.csv", b"firm,,city\n1,2,3\n", "no name for column 2"),
        ("a.csv", b'firm,city\n"a\nb",c\n\n1,2,3\n', "line 5 has 3 cell"),
        ("a.csv", b"firm,city\n1\n", "line 2 has 1 cell"),
        ("a.csv", b'firm,city\n1,2\n"3,4\n5,6\n', "line 3 cannot be read"),
        ("a.csv", bytes(range(256)), "not text"),
        ("a.xlsx", b"PK\x03\x04", "Cannot read"),
        ("a.jsonl", b'{"a": 1}\n{"a": \n', "line 2 is not JSON"),
        ("a.jsonl", b"[1]", "line 1 is not a JSON object"),
        ("a.jsonl", b'{"a": {"b": 1}, "a": 2}', "two columns called 'a'"),
        ("a.csv", None, "No such file"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, name, data, message):
    with pytest.raises(CrewError, match=message):
        read(tmp_path / name, data)
