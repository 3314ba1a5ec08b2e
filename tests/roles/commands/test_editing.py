import random
import textwrap

import pytest

from crew.protocols.errors import CommandError
from crew.roles.commands.editing.replacing import replace
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio

CODE = "def f(a):\n    if a:\n        b = 1\n        return b\n    return 0\n"
TABS = CODE.replace("    ", "\t")


async def edit(tmp_path, text, old, new, path="f.txt", **args):
    bench = Bench(tmp_path, {path: text})
    said = await bench.text("edit_file", path=path, old=old, new=new, **args)
    return bench.files()[path], said


@pytest.mark.parametrize("text", [CODE, TABS, CODE.replace("1\n", "1  \n")])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("if a:\n    b = 1", "if a:\n    while a:\n        b = 2"),
        ("if a:\n  b = 1", "if a:\n  while a:\n    b = 2"),
        ("if a:\n\tb = 1 \n", "if a:\n\twhile a:\n\t\tb = 2\n"),
        ("\n        if a:\n            b = 1\n", "\n        if a:\n            while a:\n                b = 2\n"),
        ("if a: \n        b = 1", "if a: \n        while a:\n            b = 2"),
        ("    if a: \n        b = 1", "if a: \n        while a:\n            b = 2"),
        ("if a:\nb = 1", "if a:\nwhile a:\n    b = 2"),
        ("2|    if a: \n3|        b = 1", "2|    if a: \n3|        while a:\n            b = 2"),
    ],
)
async def test_new_lines_get_the_indentation_of_the_file(tmp_path, text, old, new):
    expected = CODE.replace("b = 1", "while a:\n            b = 2")
    edited, said = await edit(tmp_path, text, old, new)
    assert edited == (expected.replace("    ", "\t") if text == TABS else expected)
    assert said.startswith("Edited f.txt, fitting the indentation.")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("b = 1", "if a:\n    b = 2"),
        ("    b = 1", "    if a:\n        b = 2"),
        ("b = 1", "        if a:\n            b = 2"),
        ("        b = 1", "if a:\n            b = 2"),
        ("b = 1", "if a:\n            b = 2"),
    ],
)
async def test_an_exact_match_is_reindented_when_only_that_parses(tmp_path, old, new):
    edited, _ = await edit(tmp_path, CODE, old, new, "f.py")
    assert edited == CODE.replace("b = 1", "if a:\n            b = 2")


@pytest.mark.parametrize(
    ("old", "new"), [("return 0", "return 0\n\ndef g():\n    pass"), ("        b = 1", "b = 1"), ("1", "(\n2)")]
)
async def test_an_exact_match_is_otherwise_taken_to_the_letter(tmp_path, old, new):
    assert (await edit(tmp_path, CODE, old, new, "f.py"))[0] == CODE.replace(old, new)


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("a\n  b\n  c\nd\n", "b\nc\n", "", "a\nd\n"),
        ("a\n  b\n \n  c", "b\n\nc", "b\n\ne", "a\n  b\n\n  e"),
        ("x\nx\nx\n", "2|x", "2|y", "x\ny\nx\n"),
        ("1|a\na\n", "1|a", "1|b", "1|b\na\n"),
        ("a\r\n  b\r\n  c\r\n", "b\r\nc", "b\r\nd", "a\r\n  b\r\n  d\r\n"),
    ],
)
async def test_deletions_blank_lines_and_line_numbers(tmp_path, text, old, new, expected):
    assert (await edit(tmp_path, text, old, new))[0] == expected


@pytest.mark.parametrize(
    ("text", "old", "new", "words"),
    [
        ("  a\n  b\n\ta\n\tb\n", "a\nb", "c", "2 times, first at lines 1 and 3"),
        ("aaa", "aa", "c", "2 times"),
        (" a\n a\n a\n", "a\na", "c", "2 times"),
        ("x\nx\nz\n", "3|x", "y", "2 times"),
        ("a\nb\n", "1|a\n5|b", "c", "not in the file"),
        ("max = 1\n", "  x = 1", "c", "not in the file"),
        ("x = 1\n", "x  = 1", "c", "Nearest, line 1:\nx = 1"),
        ("x = 1\n", " \n ", "c", "Read the file again"),
        ("x = 1\n", "1|", "c", "Read the file again"),
        ("  a\n  b\n", "a \nb", "a\nb", "already reads like"),
    ],
)
async def test_a_doubtful_edit_changes_nothing(tmp_path, text, old, new, words):
    with pytest.raises(CommandError, match=words):
        await edit(tmp_path, text, old, new)
    assert (tmp_path / "work/f.txt").read_text() == text


async def test_replace_all_fits_each_place(tmp_path):
    edited, said = await edit(tmp_path, " a\n b\n   a\n   b\n", "a\nb", "a\nc", replace_all=True)
    assert edited == " a\n c\n   a\n   c\n" and "in 2 places" in said


async def test_a_miss_shows_the_best_match_of_the_whole_text(tmp_path):
    text = "".join(f"try:\n    load_{name}(path)\nexcept OSError:\n    pass\n" for name in ("ash", "birch", "cedar"))
    with pytest.raises(CommandError, match=r"lines 5-7:\ntry:\n    load_birch\(path\)\nexcept OSError:$"):
        await edit(tmp_path, text, "try:\n    load_birch(file)\nexcept OSError:", "x")


async def test_the_result_shows_the_changed_lines(tmp_path):
    _, said = await edit(tmp_path, CODE, CODE, CODE.replace("1", "2"))
    assert said == "Edited f.txt. Lines 2-4 now:\n    if a:\n        b = 2\n        return b"


@pytest.mark.parametrize(("text", "new"), [("-" * 9000 + "old" + "-" * 9000, "new"), ("old\n", "new\n" * 500)])
async def test_the_result_stays_short(tmp_path, text, new):
    _, said = await edit(tmp_path, text, "old", new)
    assert "new" in said and len(said) < 300


def test_any_edit_survives_a_change_of_indentation():
    dice = random.Random(12)

    def written(lines, unit):
        return "\n".join(unit * depth + words for depth, words in lines)

    def grown(depth, count):
        for _ in range(count):
            yield depth, f"word{dice.random()}"
            depth = max(depth + dice.choice((-1, 0, 1)), 1)

    for _ in range(2000):
        lines, unit = list(grown(1, 12)), dice.choice(("  ", "    ", "\t"))
        start = dice.randrange(10)
        end = dice.randint(start + 2, 12)
        old = lines[start:end]
        cut = dice.randrange(1, len(old))
        new = [*old[:cut], *grown(old[cut][0], dice.randint(1, 3)), *old[cut + dice.randint(0, 1) :]]
        both = "\n".join(written(part, "    " if unit == "\t" else unit) for part in (old, new))
        slip = dice.choice(("dedent", "indent", "first line"))
        both = {"dedent": textwrap.dedent(both), "indent": textwrap.indent(both, "    ")}.get(slip, both).split("\n")
        sent = ["\n".join(part) for part in (both[: len(old)], both[len(old) :])]
        if slip == "first line":
            sent = [part.lstrip() for part in sent]
        edited = replace(written(lines, unit), sent[0] + " ", sent[1], False, parses=lambda text: True)
        assert edited.text == written([*lines[:start], *new, *lines[end:]], unit), (slip, unit, sent)
