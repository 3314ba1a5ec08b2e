import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.protocols.errors import CommandError
from crew.roles.files.text import decode


@given(st.binary() | st.text("a\r\né").map(str.encode))
def test_whatever_is_read_as_text_is_written_back_unchanged(data):
    try:
        file = decode(data)
    except CommandError:
        return
    assert file.encode(file.text) == data


@given(st.lists(st.sampled_from(["\n", "\r\n"]), min_size=1), st.data())
def test_mixed_line_ends_survive_outside_an_edit(ends, data):
    lines = [f"<{n}>{end}" for n, end in enumerate(ends)]
    at = data.draw(st.integers(0, len(lines) - 1))
    file = decode("".join(lines).encode())
    edited = file.encode(file.text.replace(f"<{at}>", "new\nlines")).decode()
    assert edited.startswith("".join(lines[:at]) + "new")
    assert edited.endswith("lines" + ends[at] + "".join(lines[at + 1 :]))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("café", "cp1252"),
        ("Größe;Preis\nGroß;5 €\n", "cp1252"),
        ("# El niño está aquí\nx = 1\n", "cp1252"),
        ("Très bien, à bientôt.\n", "cp1252"),
        ("Привет, как дела? Это проверка.\n", "cp1251"),
        ("こんにちは、これはテストです。\n", "cp932"),
        ("plain words\n", "utf-16-le"),
    ],
)
def test_legacy_encodings_are_read(text, encoding):
    assert decode(text.encode(encoding)).text == text


def test_binary_data_and_a_character_that_does_not_fit_are_refused():
    with pytest.raises(CommandError, match="binary"):
        decode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01")
    with pytest.raises(CommandError, match="has no '请'"):
        decode("Le café est prêt.".encode("cp1252")).encode("请")
