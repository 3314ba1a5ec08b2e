import pytest

from crew.protocols.errors import CommandError
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio

FILE = '''"""Shapes."""

import math

SIDES = 4


@cache
def area(r):
    """Of a circle.

    In square metres.
    """
    return math.pi * r


class Square:
    def size(self):
        return 0  # wrong

    def name(self):
        return "square"


class Line:
    def name(self): return "line"
'''


async def replaced(tmp_path, code, text=FILE):
    bench = Bench(tmp_path, {"a.py": text})
    try:
        await bench.text("replace_function", path="a.py", code=code)
    except CommandError:
        assert bench.files()["a.py"] == text
        raise
    return bench.files()["a.py"]


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        ("def area(r):\n    return math.pi * r * r", "pi * r\n", "pi * r * r\n"),
        ("def area(r): return 1", "math.pi * r\n", "1\n"),
        ("def area(r):\n    # Roughly.\n    return 3", "    return math.pi * r\n", "    # Roughly.\n    return 3\n"),
        ("import math\nSIDES = 4\n@other\ndef area(r):\n    return math.pi * r", "@cache", "@other"),
        ("def size(self):\n    return 1", "return 0  # wrong", "return 1"),
        ("    def size(self):\n        return '''a\n    b'''", "return 0  # wrong", "return '''a\n    b'''"),
        ("class Square:\n    def name(self):\n        return 'box'", '"square"', "'box'"),
        ("class Line:\n    def name(self):\n        return 'ray'", ' return "line"', "\n        return 'ray'"),
    ],
)
async def test_only_the_named_function_changes_and_it_keeps_its_docstring(tmp_path, code, old, new):
    assert await replaced(tmp_path, code) == FILE.replace(old, new)


async def test_what_the_function_needs_is_added(tmp_path):
    text = await replaced(
        tmp_path, "import os\nTWO = 2\ndef twice(x):\n    return x * TWO\ndef area(r):\n    return twice(r)"
    )
    assert "import math\nimport os\n" in text and "def twice(x):\n    return x * TWO\n\n\n@cache\ndef area" in text
    assert "TWO = 2\n" in text


async def test_line_endings_are_kept(tmp_path):
    assert (
        await replaced(tmp_path, "def f():\n    return 2", "def f():\r\n    return 1\r\n")
        == "def f():\r\n    return 2\r\n"
    )


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("def area(r:\n    pass", "not valid Python"),
        ("def aera(r):\n    pass", "Did you mean 'area'"),
        ("def name(self):\n    pass", "Square.name and Line.name"),
        ("def area( r ):\n    return math.pi*r", "has already"),
        ("def area(r):\n    pass\nprint(area(1))", "Leave out `print"),
        ("SIDES = 5\ndef area(r):\n    pass", "Leave out `SIDES"),
    ],
)
async def test_a_doubtful_replacement_changes_nothing(tmp_path, code, said):
    with pytest.raises(CommandError, match=said):
        await replaced(tmp_path, code)
