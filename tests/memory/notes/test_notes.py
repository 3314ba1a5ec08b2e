import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crew.memory.notes.memory import Memory
from crew.protocols.errors import CrewError, Halt
from tests.support.embedders import Words, missing

FACTS = ["Invoices use net thirty terms", "The physician arrives on Tuesdays", "Staging listens on port 8443"]


def texts(notes):
    return [note.text for note in notes]


@pytest.fixture
def memory(tmp_path):
    with Memory(tmp_path, Words()) as memory:
        yield memory


def test_a_hit_has_its_source_and_date(memory):
    before = datetime.now(UTC)
    ids = memory.add(FACTS, source="wiki")
    hit = memory.search("staging port")[0]
    assert (hit.id, hit.text, hit.source) == (ids[2], FACTS[2], "wiki")
    assert before <= hit.date <= datetime.now(UTC)
    assert texts(memory.list(2)) == [FACTS[2], FACTS[1]]


def test_duplicates_are_merged(memory):
    (first,) = memory.add("Café opens at nine")
    assert memory.add(["  CAFE\u0301 opens\r\nat nine.", "new", "New"]) == [first, first + 1, first + 1]


@pytest.mark.parametrize(
    "pair",
    [
        ("Port 8443", "Port 8444"),
        ("Offset -5", "Offset 5"),
        ("It takes 1.5 s", "It takes 15 s"),
        ("Size 10²", "Size 102"),
        ("It is safe", "It is not safe"),
        ("No, deploy today", "No deploy today"),
        ("a != b", "a = b"),
        ("Run ruff check .", "Run ruff check"),
    ],
)
def test_notes_that_say_different_things_stay_apart(memory, pair):
    assert len(set(memory.add(pair))) == 2


@pytest.mark.parametrize("bad", [" \n", "x" * 100_001], ids=["empty", "huge"])
def test_a_bad_note_refuses_the_whole_call(memory, bad):
    with pytest.raises(CrewError, match="A note"):
        memory.add(["good", bad])
    assert memory.list() == []


def test_any_text_is_a_note_and_a_query(memory):
    syntax = st.sampled_from(['"', "a AND", "NEAR(a b)", "terms:a*", "-a ^b", "\0", "\ud800", "\u0301"])

    @settings(max_examples=60)
    @given(st.lists(syntax | st.text(max_size=8), max_size=4).map(" ".join))
    def check(text):
        memory.add(f"note {text}")
        scores = [hit.score for hit in memory.search(text, k=5)]
        assert len(scores) <= 5
        assert scores == sorted(scores, reverse=True)

    check()


def test_a_passage_supports_its_notes(memory):
    passage = ["notes say battery life matters", "notes say battery cells are cheap", "notes say battery life is long"]
    memory.add([passage[0], "notes say life goes on", *passage[1:]], source="meeting")
    memory.add("notes say life goes by", source="elsewhere")
    found = texts(memory.search("battery life"))
    assert found.index("notes say life goes on") < found.index("notes say life goes by")


def test_unrelated_neighbours_do_not_displace_matches(memory):
    facts = [f"zebra fact{n}" if n % 6 == 0 else f"zebra{n} other{n} thing{n}" for n in range(36)]
    memory.add(facts)
    found = texts(memory.search("zebra fact12", k=6))
    assert found[0] == "zebra fact12"
    assert set(found) == set(facts[::6])


def test_words_too_common_to_rank_by_still_find_the_note_with_them_all(tmp_path):
    with Memory(tmp_path, missing()) as memory:
        memory.add(["red green", *(f"{colour} {n}" for colour in ("red", "green") for n in range(2100))])
        assert memory.search("green red")[0].text == "red green"


def test_opening_does_not_embed_again(tmp_path, memory):
    memory.add(FACTS)
    with Memory(tmp_path, embedder := Words()) as again:
        again.add(FACTS)
        assert again.search("physician")[0].text == FACTS[1]
    assert embedder.seen == ["physician"]


def test_without_an_embedder_it_says_so_once_and_embeds_later(tmp_path, caplog):
    with Memory(tmp_path, missing()) as memory:
        memory.add(FACTS)
        assert texts(memory.search("the invoice")) == FACTS[:1]
    assert ["keyword" in message and "switched off" in message for message in caplog.messages] == [True]
    with Memory(tmp_path, embedder := Words()) as memory:
        memory.search("invoice")
    assert embedder.seen == ["invoice", *FACTS]


def test_a_halt_loses_no_note(tmp_path):
    with Memory(tmp_path, Words(limit=0, failure=Halt("spent"))) as memory:
        with pytest.raises(Halt):
            memory.add(FACTS)
        assert len(memory.list()) == 3


def test_an_interrupted_change_of_embedder_goes_on_where_it_stopped(tmp_path, memory):
    notes = [f"note number{n}" for n in range(100)]
    memory.add(notes)
    with Memory(tmp_path, first := Words("other", limit=70)) as changed, pytest.raises(KeyboardInterrupt):
        changed.search("note")
    with Memory(tmp_path, second := Words("other")) as changed:
        assert changed.search(notes[99])[0].text == notes[99]
    assert first.seen[1:] + second.seen[1:] == notes


@pytest.mark.parametrize("embedder", [Words("other"), Words(size=64)], ids=["another name", "another size"])
def test_two_embedders_do_not_mix(tmp_path, memory, embedder):
    with Memory(tmp_path, embedder) as other:
        memory.add(FACTS[0])
        other.add(FACTS[1])
        for user in (memory, other):
            assert [user.search(fact)[0].score for fact in FACTS[:2]] == pytest.approx([1, 1], abs=0.01)


def test_processes_see_each_others_adds_and_forgets(tmp_path, memory):
    memory.add(FACTS)
    memory.search("staging")
    script = """
import sys
from crew.memory.notes.memory import Memory
from tests.support.embedders import Words
memory = Memory(sys.argv[1], Words())
memory.forget(3)
for n in range(30):
    memory.add([f"shared {n}", f"{sys.argv[2]} {n}"])
    memory.search("shared")
"""
    children = [subprocess.Popen([sys.executable, "-c", script, tmp_path, name]) for name in ("left", "right")]
    assert [child.wait() for child in children] == [0, 0]
    assert len(memory.list()) == 2 + 90
    assert memory.search("right 29")[0].text == "right 29"
    assert FACTS[2] not in texts(memory.search(FACTS[2]))


def test_a_forgotten_id_is_not_used_again(memory):
    ids = memory.add(FACTS)
    assert memory.forget([*ids, 99, 10**30]) == 3
    assert memory.search("staging") == []
    assert memory.add(FACTS[2]) == [4]


def test_a_newer_or_damaged_store_is_left_untouched(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "notes.db")) as db:
        db.execute("PRAGMA user_version = 99")
    for content, message in [(path.read_bytes(), "Upgrade"), (b"rubbish" * 99, "damaged")]:
        path.write_bytes(content)
        with pytest.raises(CrewError, match=message):
            Memory(tmp_path)
        assert path.read_bytes() == content
