import time

import pytest

from crew.roles.commands.editing.syntax import MAX_CHECKED, find_fault
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("path", "text", "words"),
    [
        ("a.py", "a = 1\nb = (2\n", "Python now. Line 2: '(' was never closed."),
        ("a.py", "a = 1\nreturn 2\n", "Python now. Line 2: 'return' outside function."),
        ("a.json", '{\n"a": 2 3}', "JSON now. Line 2: Expecting ',' delimiter."),
        ("a.toml", "a = 1\nb = two\n", "TOML now. Line 2: Invalid value."),
        ("a.toml", "a = 1\nb = [2,\n", "TOML now. Line 2: Invalid value."),
        ("a.YML", "a: 1\nb: c: d\n", "YAML now. Line 2: mapping values are not allowed here."),
        ("a.yaml", "a: 1\nb: \x01\n", "YAML now. Line 2: special characters are not allowed."),
    ],
)
async def test_a_broken_file_is_written_and_the_fault_is_named(tmp_path, path, text, words):
    bench = Bench(tmp_path)
    assert await bench.text("write_file", path=path, text=text) == f"Wrote {path}. It is not valid {words}"
    assert bench.files() == {path: text}


async def test_an_edit_names_the_fault_that_it_brings(tmp_path):
    bench = Bench(tmp_path, {"a.py": "if a:\n    pass\n"})
    assert "not valid Python now. Line 1: expected ':'" in await bench.text("edit_file", path="a.py", old=":", new="")
    assert "valid" not in await bench.text("edit_file", path="a.py", old="if a", new="if a:")


async def test_a_fault_that_was_there_before_is_not_named(tmp_path):
    bench = Bench(tmp_path, {"a.json": '{\n"a": 1,\n// why\n"b": 2}'})
    assert "valid" not in await bench.text("edit_file", path="a.json", old="1,", new='1,\n"c": 3,')
    assert "valid" not in await bench.text("edit_file", path="a.json", old="why", new="because")
    assert "Line 3: Expecting ','" in await bench.text("edit_file", path="a.json", old="1,", new="1")


async def test_a_file_may_be_written_in_parts(tmp_path):
    bench = Bench(tmp_path)
    said = [await bench.text("append_file", path="a.py", text=part) for part in ("a = [\n", "1,\n", "]\n")]
    assert "fine if more follows" in said[0] and said[1:] == ["Appended to a.py."] * 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "raise SystemExit('\\d' is 1)"),
        ("a.py", "(" + " " * MAX_CHECKED),
        ("a.py", "a" + "+a" * 100_000),
        ("a.json", ""),
        ("a.json", "[" * 100_000),
        ("a.json", "1" * 10_000),
        ("a.yaml", "a: !Ref b\n---\n!!python/object/apply:sys.exit [1]"),
        ("a.yaml", "[" * 100_000),
        ("a.txt", "("),
    ],
    ids=range(9),
)
def test_nothing_runs_warns_or_takes_long(path, text):
    start = time.process_time()
    assert find_fault(path, text) is None
    assert time.process_time() - start < 3
