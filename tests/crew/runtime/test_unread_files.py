"""What a person is told of the `.env` files and the instructions that Crew could not read."""

import pytest

from crew.memory import env_file
from crew.protocols.secrets import Secrets
from crew.runtime.briefing.instructions import instruction_warnings, project_instructions
from crew.runtime.workspace_secrets import WorkspaceSecrets
from tests.support.teams import DONE, write
from tests.support.workspace import Bench

BINARY = bytes(range(256))


@pytest.mark.parametrize(("folders", "files", "told"), [(9, 2, False), (8, 2, True), (9, 1, True)])
def test_a_search_for_env_files_says_when_it_is_cut_short(tmp_path, monkeypatch, folders, files, told):
    monkeypatch.setattr(env_file, "MAX_FOLDERS", folders)
    monkeypatch.setattr(env_file, "MAX_FILES", files)
    (deep := tmp_path / "1/2/3/4/5/6/7/8").mkdir(parents=True)
    (tmp_path / ".env").write_text("A=1")
    (deep / ".env").write_text("API_KEY=far-down-9f8e7d6c5b4a")
    secrets = Secrets([])
    notices = WorkspaceSecrets(tmp_path, secrets).notices
    assert ["is not masked" in notice.text for notice in notices] == [True] * told
    assert ("9f8e7d6c5b4a" in secrets.scrub("far-down-9f8e7d6c5b4a")) == told


def test_unreadable_instructions_are_named_and_the_next_file_serves(tmp_path):
    bench = Bench(tmp_path, {"AGENTS.md": BINARY, "CLAUDE.md": "Indent by three."})
    assert project_instructions(bench.view()) == ("CLAUDE.md", "Indent by three.")
    (warning,) = instruction_warnings(bench.view())
    assert "not given AGENTS.md. This is a binary file" in warning.text


@pytest.mark.parametrize("path", ["AGENTS.md", "lib/AGENTS.md"])
def test_a_run_warns_once_of_unreadable_instructions(project, path):
    (project.work / "lib").mkdir()
    (project.work / path).write_bytes(BINARY)
    project.solo([write("lib/a"), write("lib/b"), DONE])
    result = project.run()
    assert result.status == "done" and [path in warning for warning in result.warnings] == [True]
