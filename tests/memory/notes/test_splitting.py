from hypothesis import given
from hypothesis import strategies as st

from crew.memory.notes.splitting import NOTE_BYTES, split_notes


@given(st.lists(st.tuples(st.sampled_from(["a", "word ", "Stop. ", "\r\n", "\n# H\n", "語"]), st.integers(1, 400))))
def test_pieces_are_small_and_nothing_is_lost(runs):
    text = "".join(part * times for part, times in runs)
    notes = split_notes(text)
    assert all(0 < len(note.encode()) <= NOTE_BYTES for note in notes)
    assert "".join("".join(notes).split()) == "".join(text.split())


def test_a_section_stays_whole_however_the_file_was_saved():
    sections = [f"# {title}\n\n" + "Some words. " * 50 + "End." for title in ("One", "Two")]
    assert split_notes("\ufeff" + "\n\n".join(sections).replace("\n", " \r\n")) == sections
