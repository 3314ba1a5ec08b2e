import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from crew.cli import notes as cli
from crew.memory.notes import store
from crew.memory.notes.memory import Memory
from tests.support.embedders import Words


def listed(memory):
    return {note.text: note.source for note in memory.list()}


def test_replacing_a_source_embeds_only_what_is_new_and_keeps_what_others_say(tmp_path):
    with Memory(tmp_path, embedder := Words()) as memory:
        same, *_ = memory.add(["same", "old", "shared", "set DEBUG"], "a")
        memory.add(["shared"], "b")
        assert memory.search("old")[0].text == "old"
        embedder.seen.clear()
        assert memory.replace(["same", "new", "set debug"], "a")[0] == same
        assert embedder.seen == ["new", "set debug"]
        assert listed(memory) == {"same": "a", "new": "a", "set debug": "a", "shared": "b"}
        assert "old" not in [hit.text for hit in memory.search("old")]
        memory.replace([], "a")
        assert listed(memory) == {"shared": "b"}


def test_the_notes_of_a_released_store_can_be_replaced(tmp_path):
    shutil.copy(Path(__file__).parents[2] / "formats/1/memory/kept/notes.db", tmp_path)
    with Memory(tmp_path, Words()) as memory:
        before = listed(memory)
        memory.replace([], source := memory.list()[0].source)
        assert listed(memory) == {text: other for text, other in before.items() if other != source}


@pytest.fixture
def add(tmp_path, monkeypatch):
    def add(folder, *items, embedder=None):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(cli, "_open", lambda *_: Memory(tmp_path / "store", embedder or Words()))
        result = CliRunner().invoke(cli.app, ["add", *items])
        with Memory(tmp_path / "store") as memory:
            return result, set(listed(memory))

    return add


def test_a_file_is_the_same_by_any_path_and_differs_from_its_namesake(tmp_path, add):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.md").write_text(f"Text {name}")
        add(tmp_path / name, "a.md", f"Typed in {name}")
    (tmp_path / "one/a.md").write_text("Changed")
    assert add(tmp_path, "two/../one")[1] == {"Changed", "Text two", "Typed in one", "Typed in two"}


def test_ctrl_c_while_storing_changes_nothing(tmp_path, add, monkeypatch):
    (tmp_path / "a.md").write_text("Old")
    add(tmp_path, "a.md")
    (tmp_path / "a.md").write_text("New")

    def interrupt(text):
        raise KeyboardInterrupt

    monkeypatch.setattr(store, "terms", interrupt)
    result, notes = add(tmp_path, "a.md")
    assert (result.exit_code, notes) == (130, {"Old"}) and "Nothing is half-stored" in result.stderr


def test_ctrl_c_while_embedding_keeps_every_note_and_no_work_is_repeated(tmp_path, add):
    texts = [f"note {n}" for n in range(80)]
    result, notes = add(tmp_path, *texts, embedder=(first := Words(limit=40)))
    assert (result.exit_code, notes) == (130, set(texts)) and "All the notes are stored" in result.stderr
    add(tmp_path, *texts, embedder=(second := Words()))
    assert first.seen and first.seen + second.seen == texts
