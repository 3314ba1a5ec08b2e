"""A write loses no text without saying so."""

import pytest

from crew.protocols.errors import CommandError
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio
CODE = "".join(f"def f{n}():\n    a = {n}\n    b = a\n    return b + {n}\n" for n in range(5))


async def having_read(folder, text=CODE, **part):
    bench = Bench(folder, {"f": text})
    await bench.call("read_file", path="f", **part)
    return bench


@pytest.mark.parametrize(
    "comment",
    [
        "# ... rest of the file unchanged ...",
        "// existing code here",
        "{/* … */}",
        "<!-- The other sections remain the same -->",
        "-- unchanged",
        "REM rest of the script",
        "[Remaining content omitted for brevity]",
        "x = 1  # ... le reste",
        "# 其余不变",
        "...existing code...",
    ],
)
async def test_a_placeholder_cannot_replace_text_but_can_be_added(tmp_path, comment):
    bench = await having_read(tmp_path)
    with pytest.raises(CommandError, match="would take the place of"):
        await bench.call("write_file", path="f", text=f"def f0():\n{comment}\n")
    with pytest.raises(CommandError, match="would take the place of"):
        await bench.call("edit_file", path="f", old=CODE[10:], new=comment)
    assert await bench.text("write_file", path="f", text=f"{CODE}{comment}\n") == "Wrote f."
    assert await bench.text("write_file", path="f", text=f"{comment}\n") == "Wrote f."


async def test_a_placeholder_cannot_replace_a_functions_body(tmp_path):
    bench = await having_read(tmp_path)
    with pytest.raises(CommandError, match="would take the place of"):
        await bench.call("replace_function", path="f", code="def f1():\n    # ... as before\n    return 0\n")
    assert "    a = 1" in await bench.text("replace_function", path="f", code="1|def f1():\n2|    ...\n")


@pytest.mark.parametrize("line", ["x: tuple[int, ...] = y", "  ...existing,", "{...props}", "# Returns it unchanged."])
async def test_code_that_resembles_a_placeholder_is_written(tmp_path, line):
    bench = await having_read(tmp_path)
    await bench.call("write_file", path="f", text=f"{line}\n")
    assert bench.files() == {"f": f"{line}\n"}


async def test_a_write_quotes_the_unread_lines_that_it_removed(tmp_path):
    bench = await having_read(tmp_path, "one\ntwo\nthree\n", end_line=2)
    said = await bench.text("write_file", path="f", text="1\n")
    assert "read only in part" in said and "crew undo" in said and said.endswith(":\nthree")
    assert await bench.text("write_file", path="f", text="2\n") == "Wrote f."
    assert "not read" in await bench.text("write_file", thread="b", path="f", text="3\n")
    bench.put("g", bytes(99))
    assert "binary file of 99 bytes" in await bench.text("write_file", path="g", text="x")


async def test_parts_add_up_to_a_whole_read(tmp_path):
    bench = await having_read(tmp_path, end_line=2)
    await bench.call("read_file", path="f", start_line=3)
    assert await bench.text("write_file", path="f", text="x\n") == "Wrote f."


@pytest.mark.parametrize(
    ("before", "command", "args", "after"),
    [
        ("a\nb", "append_file", {"text": "c"}, "a\nb\nc"),
        ("a\r\nb", "append_file", {"text": "\nc\n"}, "a\r\nb\r\nc\r\n"),
        ("a\nb", "edit_file", {"old": "b\n", "new": "b\nc\n"}, "a\nb\nc"),
        ("a\nb\n", "edit_file", {"old": "b\n", "new": "c"}, "a\nc\n"),
        ("a\nb\n", "edit_file", {"old": "b\n", "new": "b"}, "a\nb"),
        ("a\nb\n", "edit_file", {"old": "b", "new": "2|c"}, "a\nc\n"),
        ("a\nb\n", "write_file", {"text": "a\nc"}, "a\nc\n"),
        ("a\nb\n", "write_file", {"text": "1|a\nnew\n2|c\n"}, "a\nnew\nc\n"),
        ("1|a\n", "write_file", {"text": "1|a\n2|b\n"}, "1|a\n2|b\n"),
        ("\ufeffa\n", "write_file", {"text": "\ufeffb\n"}, "\ufeffb\n"),
    ],
)
async def test_newlines_and_line_numbers(tmp_path, before, command, args, after):
    bench = await having_read(tmp_path, before)
    await bench.call(command, path="f", **args)
    assert (bench.root / "f").read_bytes() == after.encode()


async def test_a_write_through_a_link_names_its_target(tmp_path):
    bench = await having_read(tmp_path)
    (bench.root / "link").symlink_to("f")
    assert await bench.text("write_file", path="link", text="x\n") == "Wrote link, a link to f."
    assert (bench.root / "link").is_symlink()
