"""Stray bytes, names that look alike, long lines and notebooks."""

import json

import pytest

from crew.protocols.errors import CommandError
from crew.roles.files.access import exists
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("start", ["plain words\n", "déjà → vu\n"])
@pytest.mark.parametrize("stray", [b"\0", b"\xe9", b"\x81"])
async def test_a_stray_byte_hides_nothing_and_is_kept(tmp_path, start, stray):
    data = start.encode() + b"odd " + stray + b" byte\r\nERROR full\n"
    bench = Bench(tmp_path, {"f": data})
    text = await bench.text("read_file", path="f")
    assert text.startswith(start)
    assert await bench.text("search_files", pattern="ERROR") == "f:3: ERROR full"
    await bench.call("write_file", path="f", text=text + "more\n")
    line = text.split("\n")[1]
    await bench.call("edit_file", path="f", old=line, new=line.replace("odd", "strange"))
    assert (bench.root / "f").read_bytes() == data.replace(b"odd", b"strange") + b"more\n"


async def test_removing_one_stray_byte_keeps_the_other(tmp_path):
    bench = Bench(tmp_path, {"f": "ééé one ".encode() + b"\xfe two \xff three\n"})
    await bench.call("edit_file", path="f", old="one \ufffd ", new="")
    assert (bench.root / "f").read_bytes() == "ééé two ".encode() + b"\xff three\n"


async def test_a_search_says_what_it_left_out(tmp_path):
    bench = Bench(tmp_path, {"a.pdf": "%PDF-x"} | {f"b{n}": bytes(9) for n in range(7)})
    said = await bench.text("search_files", pattern="x", context=50)
    assert said.startswith("No matches.\n[context is 20 at most")
    assert "can read: a.pdf" in said and "binary: b0, b1, b2, b3, b4 and 2 more" in said


@pytest.mark.parametrize(("saved", "typed"), [("e\u0301", "é"), ("9\u202fAM", "9 AM"), ("Jo\u2019s", "Jo's")])
async def test_a_name_that_looks_the_same_is_the_same_file(tmp_path, saved, typed):
    bench, path = Bench(tmp_path, {f"{saved}/{saved}": "a"}), f"{typed}/{typed}"
    assert exists(bench.view(), path) and await bench.text("read_file", path=path) == "a"
    await bench.call("write_file", path=path, text="b")
    assert bench.files() == {f"{saved}/{saved}": "b"}
    assert ":1: b" in await bench.text("search_files", pattern="b", path=typed, glob=typed)
    await bench.call("move_file", path=path, to=f"{saved}/{typed}")
    assert bench.files() == {f"{saved}/{typed}": "b"}
    await bench.call("delete_file", path=path)
    assert bench.files() == {}


async def test_a_look_alike_name_is_no_way_round_protection_or_doubt(tmp_path):
    bench = Bench(tmp_path, dict.fromkeys(("a\u00a0b", "c\u00a0d", "c\u202fd"), ""), protect=("a\u00a0b",))
    with pytest.raises(CommandError, match="protected"):
        await bench.call("write_file", path="a b", text="x")
    with pytest.raises(CommandError, match="u202f"):
        await bench.call("write_file", path="c d", text="x")


@pytest.mark.parametrize("long", ["![](data:image/png;base64," + "Ab1/" * 900 + ")", "word " * 9000], ids=len)
async def test_a_long_line_is_shortened_and_not_lost(tmp_path, long):
    bench = Bench(tmp_path, {"f": f"top\n{long}\nend\n"})
    page = await bench.text("read_file", path="f")
    assert len(page) < 1200 and page.endswith("\nend\n")
    column = int(page.split("column=")[1].split()[0])
    assert (await bench.text("read_file", path="f", start_line=2, column=column)).startswith(long[column - 1 :][:3000])
    with pytest.raises(CommandError, match="would be lost"):
        await bench.call("write_file", path="f", text=page.replace("top", "new"))


async def test_a_notebook_is_read_searched_and_changed_as_cells(tmp_path):
    outputs = [{"data": {"image/png": "QUJD" * 9000}}, {"text": ["1%\r100%\n"]}]
    cell = {"cell_type": "code", "id": "a", "metadata": {"tags": ["t"]}, "outputs": outputs, "source": ['f("é")']}
    notebook = {"cells": [cell], "metadata": {"k": 1}, "nbformat": 4, "nbformat_minor": 5}
    bench = Bench(tmp_path, {"n.ipynb": json.dumps(notebook, indent=1)})
    view = await bench.text("read_file", path="n.ipynb")
    assert view == '# %% [code] cell 1\nf("é")\n#out| [image/png] \n#out| 100%\n'
    assert await bench.text("search_files", pattern="é|QUJD") == 'n.ipynb:2: f("é")'

    await bench.call("write_file", path="n.ipynb", text=view.replace("f(", "g("))
    await bench.call("edit_file", path="n.ipynb", old='g("é")', new='x = "1"\ng(x)')
    await bench.call("append_file", path="n.ipynb", text="# %% [markdown]\nDone\n")
    for command, args in [("write_file", {"text": "x = 1"}), ("edit_file", {"old": "100%", "new": "0%"})]:
        with pytest.raises(CommandError):
            await bench.call(command, path="n.ipynb", **args)
    saved = json.loads((bench.root / "n.ipynb").read_bytes())
    added = saved["cells"].pop()
    assert saved == notebook | {"cells": [cell | {"source": ['x = "1"\n', "g(x)"]}]}
    assert (added["cell_type"], added["source"], len(added["id"])) == ("markdown", ["Done"], 8)

    await bench.call("write_file", path="copy.ipynb", text=view)
    assert json.loads((bench.root / "copy.ipynb").read_bytes())["cells"][0]["source"] == ['f("é")']
