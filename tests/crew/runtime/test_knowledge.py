import anyio
import pytest

from crew.protocols.errors import CrewError
from crew.runtime import knowledge
from crew.runtime.run_memory import RunMemory
from tests.support.documents import docx
from tests.support.embedders import Words
from tests.support.model_server import call
from tests.support.teams import DONE


@pytest.fixture
def docs(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "returns.md").write_text("Returns are taken for fourteen days.")
    (folder / "depot.md").write_text("Returns go to Lisbon.")
    (folder / ".private").write_text("Returns cost us dearly.")
    return folder


async def recalled(docs, embedder, notify=pytest.fail):
    memory = RunMemory(None, embedder, notify, knowledge=[str(docs)])
    try:
        await memory.update_knowledge()
        return "\n".join(await memory.recall("returns"))
    finally:
        await memory.aclose()


@pytest.mark.anyio
async def test_many_runs_at_once_read_and_embed_each_file_once(docs, monkeypatch):
    read, read_text, embedder, found = [], knowledge.read_text, Words(), []
    monkeypatch.setattr(knowledge, "read_text", lambda path: read.append(path.name) or read_text(path))

    async def start():
        found.append(await recalled(docs, embedder))

    async with anyio.create_task_group() as group:
        for _ in range(50):
            group.start_soon(start)
    assert all("fourteen" in text and "Lisbon" in text and "dearly" not in text for text in found)
    assert read == ["depot.md", "returns.md"] and embedder.seen.count("Returns are taken for fourteen days.") == 1


@pytest.mark.anyio
async def test_changed_files_are_replaced_and_removed_ones_forgotten(docs):
    assert "[docs/depot.md" in await recalled(docs, Words())
    (docs / "returns.md").write_text("Returns are taken for ninety days.")
    (docs / "depot.md").unlink()
    (docs / "form.docx").write_bytes(docx("Returns need a receipt."))
    (docs / "logo.png").write_bytes(b"\x89PNG\0\0\0\xff")
    text = await recalled(docs, Words(), (notices := []).append)
    assert "ninety" in text and "receipt" in text and "fourteen" not in text and "Lisbon" not in text
    assert len(notices) == 1 and "logo.png" in notices[0]


def test_a_team_with_no_memory_recalls_its_knowledge(project, server, docs):
    script = [call("recall", query="returns"), call("remember", text="A fact."), DONE]
    project.solo(script, knowledge="docs/", embedder="./none", model={"profile": "short"})
    assert project.run().status == "done"
    assert "recall" in server.requests[0].tools and "remember" not in server.requests[0].tools
    assert "fourteen" in server.requests[1].news and "keeps no memory" in server.requests[2].news


def test_a_misspelt_path_is_refused(project):
    project.solo(DONE, knowledge="dcos")
    with pytest.raises(CrewError, match=r"no file or folder .*dcos"):
        project.run()
