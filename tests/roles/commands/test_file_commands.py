import re

import pytest

from crew.protocols.errors import CommandError
from crew.roles.commands import reading
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio


async def test_a_small_file_is_its_plain_text(tmp_path):
    bench = Bench(tmp_path, {"d/a.txt": "\ufeffone\r\ntwo\r\n"})
    result = await bench.call("read_file", path=str(bench.root / "d/a.txt"))
    assert (result.text, list(result.seen)) == ("one\ntwo\n", ["d/a.txt"])


async def test_the_pages_of_a_large_file_add_up_to_it(tmp_path):
    text = "".join(f"line {n}\n" for n in range(30_000)) + "x" * 50_000
    bench = Bench(tmp_path, {"big": text})
    read, args = "", {}
    while True:
        page = await bench.text("read_file", path="big", **args)
        assert len(page) < reading.PAGE + 100
        body, *note = re.split(r"\[Lines |\n\[Part of ", page)
        read += body
        if not note:
            break
        args = dict(re.findall(r"(\w+)=(\d+)", note[0]))
    assert read == text
    with pytest.raises(CommandError, match="ends at line 30001"):
        await bench.call("read_file", path="big", start_line=40_000)


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"start_line": 2, "end_line": 3}, "2|\n3|  c"),
        ({"end_line": 1}, "1|a"),
        ({"start_line": 4, "end_line": 99}, "4|d"),
        ({"start_line": 3, "end_line": -1}, "3|  c\n4|d"),
        ({"start_line": 3}, "  c\nd\n"),
    ],
)
async def test_a_range_of_lines_is_numbered(tmp_path, args, expected):
    assert await Bench(tmp_path, {"f": "a\n\n  c\nd\n"}).text("read_file", path="f", **args) == expected


async def test_a_long_range_comes_in_pages_and_a_backward_one_is_refused(tmp_path):
    bench = Bench(tmp_path, {"f": "x\n" * 9000})
    page = await bench.text("read_file", path="f", end_line=8000)
    assert page.endswith("\n3015|x\n[Lines 1-3015 of 9000. Go on with start_line=3016, end_line=8000.]")
    with pytest.raises(CommandError, match="end_line must be 50 or more"):
        await bench.call("read_file", path="f", start_line=50, end_line=10)


@pytest.mark.parametrize("typed", ["docs/CAFÉ.md", " Docs/café.md ", "Docs\\café.md"])
async def test_a_missing_file_suggests_the_near_one(tmp_path, typed):
    with pytest.raises(CommandError, match=r"Did you mean 'Docs/café\.md'"):
        await Bench(tmp_path, {"Docs/café.md": ""}).call("read_file", path=typed)


async def test_listing_respects_gitignore_and_sums_up_a_large_tree(tmp_path):
    many = {f"many/{n}": "" for n in range(reading.MAX_LISTED)}
    bench = Bench(tmp_path, {".gitignore": "*.log\nout/", "d/a": "", "d/a.log": "", "out/b": ""} | many)
    assert await bench.text("list_files", path="d") == "d/a"
    assert await bench.text("list_files", path="out") == "out/b"
    assert (await bench.text("list_files")).splitlines()[:-1] == ["d/ (1 files)", "many/ (200 files)", ".gitignore"]


async def test_search(tmp_path):
    files = {
        ".gitignore": "out",
        "out": "f(1",
        "a": "x\r\nf(1) f(2)\r\n\r\nf(3)",
        "c": "y\n" * 500,
    }
    bench = Bench(tmp_path, files | {"long": "-" * 9000 + "needle" + "-" * 9000})
    assert await bench.text("search_files", pattern=r"\(\d\)$") == "a:2: f(1) f(2)\na:4: f(3)"
    assert await bench.text("search_files", pattern="f(1") == "a:2: f(1) f(2)"
    assert await bench.text("search_files", pattern="((a{9999}){9999}){9999}") == "No matches."
    assert re.fullmatch("long:1: …-{100}needle-{94}…", await bench.text("search_files", pattern="needle"))
    *lines, note = (await bench.text("search_files", pattern="y")).splitlines()
    assert len(lines) == reading.MAX_MATCHES and note.startswith("[The first 100 of 500 matches.")


@pytest.mark.parametrize(
    ("path", "glob", "expected"),
    [
        (".", "*.py", "a.py src/d/c.py"),
        (".", "src/**/*.py", "src/d/c.py"),
        ("src", "d/*.py", "src/d/c.py"),
        ("src", "*.{py,md}", "src/b.md src/d/c.py"),
        (".", "!*.py", "src/b.md"),
    ],
)
async def test_a_glob_chooses_the_files_to_search(tmp_path, path, glob, expected):
    bench = Bench(tmp_path, dict.fromkeys(("a.py", "src/b.md", "src/d/c.py"), "x"))
    found = await bench.text("search_files", pattern="x", path=path, glob=glob)
    assert found.splitlines() == [f"{file}:1: x" for file in expected.split()]


async def test_a_bad_glob_is_refused(tmp_path):
    with pytest.raises(CommandError, match="not a valid glob"):
        await Bench(tmp_path, {"f": "x"}).call("search_files", pattern="x", glob="a\\")


async def test_contexts_that_overlap_show_each_line_once(tmp_path):
    found = await Bench(tmp_path, {"f": "x\nx\na\nb\nc\nx\n"}).text("search_files", pattern="x", context=1)
    assert found == "f:1: x\nf:2: x\nf-3- a\nf-5- c\nf:6: x"


async def test_a_catastrophic_pattern_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "SEARCH_SECONDS", 0.2)
    assert "Stopped" in await Bench(tmp_path, {"a": "a" * 200 + "!"}).text("search_files", pattern="(a|aa)+$")


async def test_a_write_from_a_stale_read_is_refused(tmp_path):
    bench = Bench(tmp_path, {"f": "base"})
    await bench.call("read_file", path="f")
    await bench.call("write_file", thread="b", path="f", text="from b")
    await bench.call("append_file", path="f", text="!")
    with pytest.raises(CommandError, match="changed since you read it"):
        await bench.call("write_file", path="./f", text="from a")
    await bench.call("read_file", path="f")
    await bench.shell("echo own >> f")
    for text in ("once", "twice"):
        await bench.call("write_file", path="f", text=text)
    assert bench.files() == {"f": "twice"}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
async def test_a_file_keeps_its_form(tmp_path, encoding, end):
    def saved(text):
        return text.replace("\n", end).encode(encoding)

    bench = Bench(tmp_path, {"f": saved("Le café est prêt.\nun\ndeux\n")})
    await bench.call("edit_file", path="f", old="prêt.\nun", new="brûlé.\n1\n1½")
    await bench.call("append_file", path="f", text="trois\n")
    assert (bench.root / "f").read_bytes() == saved("Le café est brûlé.\n1\n1½\ndeux\ntrois\n")
    await bench.call("write_file", path="f", text="déjà\nvu\n")
    assert (bench.root / "f").read_bytes() == saved("déjà\nvu\n")


@pytest.mark.parametrize(
    ("old", "words"),
    [("x = 1", "2 times, first at lines 2 and 3"), ("def  f():\n  x", "lines 1-2:\ndef f"), ("", "empty")],
)
async def test_an_edit_needs_exactly_one_match(tmp_path, old, words):
    bench = Bench(tmp_path, {"f": "def f():\n\tx = 1\n\tx = 1\n"})
    with pytest.raises(CommandError, match=words):
        await bench.call("edit_file", path="f", old=old, new="y")
    assert bench.changes == []


async def test_modes_survive_and_a_move_overwrites_nothing(tmp_path):
    bench = Bench(tmp_path, {"run.sh": "a", "other": "o"})
    (bench.root / "run.sh").chmod(0o750)
    (bench.root / "link").symlink_to("other")
    await bench.call("write_file", path="run.sh", text="b")
    with pytest.raises(CommandError, match="exists already"):
        await bench.call("move_file", path="run.sh", to="other")
    await bench.call("move_file", path="run.sh", to="bin/")
    await bench.call("delete_file", path="link")
    assert bench.files() == {"bin/run.sh": "b", "other": "o"}
    assert (bench.root / "bin/run.sh").stat().st_mode & 0o777 == 0o750


async def test_a_python_path_stays_text_in_the_real_sandbox(tmp_path):
    name = "-c $(touch oops); it's.py"
    bench = Bench(tmp_path, {name: "print(6 * 7); raise SystemExit(3)"}, sandbox="auto")
    result = await bench.call("run_python", path=name)
    assert (result.text, result.ok, result.exit_code, bench.changes) == ("42\n[Exit code 3.]", False, 3, [])


@pytest.mark.parametrize("saved", ["cafe\u0301 noir", "café\u00a0noir"])
async def test_an_edit_matches_text_that_looks_the_same(tmp_path, saved):
    bench = Bench(tmp_path, {"f": f"1\u00a0{saved}."})
    await bench.call("edit_file", path="f", old="café noir", new="thé")
    assert (bench.root / "f").read_bytes().decode() == "1\u00a0thé."
