import tracemalloc

import pytest

from crew.sandbox.output import OUTPUT_BYTES, Output


def shown(data, size):
    output = Output()
    for start in range(0, len(data), size):
        output.add(data[start : start + size])
    return output.text()


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"1%\r50%\r100%\ndone\n", "100%\ndone\n"),
        (b"loading\r", "loading"),
        (b"12345\rab\n", "ab345\n"),
        (b"a\r\nb\r\r\n\r\nc", "a\nb\n\nc"),
        (b"wait |\b/\b-\bok\n\b\bx", "wait ok\nx"),
        (b"a long line\r\x1b[Kshort\n", "short\n"),
        (b"a long line\x1b[2K\x1b[1Gshort\n", "short\n"),
        (b"top\na 1\nb 1\n\x1b[2Aa 2\nb 2\nend\n", "top\na 2\nb 2\nend\n"),
        (b"top\na\nb\n\x1b[2F\x1b[Jend\n", "top\nend\n"),
        (b"\x1b[?25l\x1b[1;31mn\xc3\xa9\x1b(B\x1b[m\n", "né\n"),
        (b"\x1b]8;;file:///a\x1b\\link\x1b]8;;\x07\n", "link\n"),
        (b"error\n\x1b[2J\x1b[Hnext\n", "error\nnext\n"),
        (b"a\xff\x1b\n\x1b]open\nb\xc3", "a\ufffd\n]open\nb\ufffd"),
        (b"\x1b[999999999Aa\x1b[999999999Bb", "ab"),
    ],
)
@pytest.mark.parametrize("size", [1, 3, 1000])
def test_output_is_what_a_terminal_would_leave(data, text, size):
    assert shown(data, size) == text


def test_bars_leave_room_for_the_lines_between_them():
    bar = b"".join(b"\rcopying %d" % n for n in range(3000)) + b"\n"
    assert shown(bar + b"skipped 42\n" + bar, 4096) == "copying 2999\nskipped 42\ncopying 2999\n"


def test_the_head_and_the_tail_of_many_lines_are_exact():
    data = b"".join(b"line %d\n" % n for n in range(9000))
    expected = f"{data[:8000].decode()}\n[… {len(data) - OUTPUT_BYTES:,} bytes cut …]\n{data[-8000:].decode()}"
    assert shown(data, 777) == shown(data, len(data)) == expected


@pytest.mark.parametrize(
    "chunk", [b"x" * 60_000, b"x" * 60_000 + b"\n", b"\n" * 60_000, b"\x1b]" + b"x" * 60_000], ids=range(4)
)
def test_a_flood_takes_little_memory(chunk):
    output = Output()
    tracemalloc.start()
    for _ in range(200):
        output.add(chunk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000 and "bytes cut" in output.text()
