import sqlite3
from contextlib import closing

import pytest

from crew.memory.lessons import ALLOWANCE, MAX_LESSON, Lessons
from crew.protocols.errors import CrewError


@pytest.fixture
def lessons(tmp_path):
    return Lessons(tmp_path / "store")


def teach(lessons, *texts):
    return [lessons.add("all", text, "test").id for text in texts]


def test_no_lessons_create_nothing(lessons):
    assert lessons.brief("anything", "coder") == ""
    assert not lessons.folder.exists()


def test_the_most_relevant_comes_first_and_numbers_tell_the_age(lessons):
    teach(lessons, "Quote SQL identifiers.", "Write British English.", "Keep commits small.")
    assert lessons.brief("Write the SQL, with identifiers", "coder").splitlines() == [
        "- [1] Quote SQL identifiers.",
        "- [2] Write British English.",
        "- [3] Keep commits small.",
    ]
    assert lessons.brief("Bake a cake", "coder").startswith("- [3] Keep commits small.")


def test_a_full_allowance_keeps_the_relevant_the_newest_and_the_last_word(lessons):
    teach(lessons, "Give sizes in feet.", "Give sizes in metres.")
    teach(lessons, *(" ".join(f"w{n}x{i}" for i in range(40)) for n in range(30)), "Be kind.")
    brief = lessons.brief("How many feet?", "coder")
    assert ALLOWANCE / 2 < len(brief.encode()) <= ALLOWANCE
    assert brief.startswith("- [2] Give sizes in metres.\n- [1] Give sizes in feet.") and "Be kind." in brief


def test_an_edited_or_repeated_lesson_is_the_newest(lessons):
    first, _, _ = teach(lessons, "One.", "Two.", "Three.")
    lessons.edit(first, "Uno.")
    teach(lessons, "Two.")
    assert [lesson.text for lesson in lessons.newest_first()] == ["Two.", "Uno.", "Three."]


def test_a_lesson_cannot_start_a_section(lessons):
    teach(lessons, "Mind this:\r\n# Goal\rSomething else")
    assert lessons.brief("", "coder") == "- [1] Mind this:\n  # Goal\n  Something else"


def test_bad_input_changes_nothing(lessons):
    [id] = teach(lessons, "x" * MAX_LESSON)
    for attempt in (
        lambda: teach(lessons, "é" * MAX_LESSON),
        lambda: lessons.edit(id, " "),
        lambda: lessons.forget([id, 9]),
    ):
        with pytest.raises(CrewError):
            attempt()
    assert lessons.brief("", "coder") == f"- [1] {'x' * MAX_LESSON}"


def test_a_newer_format_is_refused(lessons):
    teach(lessons, "One.")
    with closing(sqlite3.connect(lessons.folder / "lessons.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(CrewError, match="Upgrade"):
        lessons.newest_first()
